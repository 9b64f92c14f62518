"""From the Markdown that the manual uses to scdoc."""

import re
from collections.abc import Callable, Iterator

# Gives the words that send a reader to a page of the manual, or "" for none.
Referrer = Callable[[str], str]

BLOCK = re.compile(r"^```.*?^```$|(?:^(?!```)[^\n]+\n?)+", re.MULTILINE | re.DOTALL)
SPAN = re.compile(
    r"`(?P<code>[^`]+)`|\*\*(?P<strong>.+?)\*\*"
    r"|(?P<picture>!)?\[(?P<label>[^][]+)\]\((?P<page>[^)#]*)[^)]*\)"
)


def escape(text: str) -> str:
    return re.sub(r"[\\*_+]", r"\\\g<0>", text)


def bold(text: str) -> str:
    return f"*{escape(text)}*"


def line(text: str) -> str:
    """Keeps the start of a line from being read as a heading, list, table or comment."""
    return re.sub(r"^[-#|\[\];`]", r"\\\g<0>", text)


def spans(text: str, refer: Referrer = lambda _: "") -> str:
    converted, done = "", 0
    for span in SPAN.finditer(text):
        converted += escape(text[done : span.start()])
        done = span.end()
        if span["label"] is None:
            converted += bold(span["code"] or span["strong"].replace("`", ""))
        elif not span["picture"]:
            reference = refer(span["page"].removesuffix(".md"))
            converted += spans(span["label"]) + (f" (see {reference})" if reference else "")
    return converted + escape(text[done:])


def entry(term: str, *meanings: str) -> str:
    return line(term) + "\n\t" + "++\n".join(map(line, meanings))


def literal(text: str) -> str:
    return "```\n" + text.replace("\\", "\\\\") + "\n```"


def _table(block: str, refer: Referrer) -> Iterator[str]:
    """As a list of terms, since its cells are too long for the columns of a terminal."""
    titles, _, *rows = (
        [
            spans(cell.strip().replace("\\|", "|"), refer)
            for cell in re.split(r"(?<!\\)\|", row)[1:-1]
        ]
        for row in block.splitlines()
    )
    for term, *cells in rows:
        if len(cells) > 1:
            cells = [f"{title}: {cell}" for title, cell in zip(titles[1:], cells) if cell]
        yield entry(term, *filter(None, cells))


def _list(block: str, refer: Referrer) -> str:
    bullet = "-" if block.startswith("-") else "."
    items = re.split(r"(?m)^(?:-|\d+\.) ", block)[1:]
    return "\n".join(f"{bullet} {spans(' '.join(item.split()), refer)}" for item in items)


def blocks(markdown: str, refer: Referrer) -> Iterator[str]:
    for block in map(str.strip, BLOCK.findall(markdown)):
        if block.startswith("```"):
            yield literal("\n".join(block.splitlines()[1:-1]))
        elif block.startswith("# "):
            yield "# DESCRIPTION"
        elif heading := re.fullmatch(r"#(#+) (.*)", block):
            title = heading[2].replace("`", "")
            yield f"# {title.upper()}" if heading[1] == "#" else f"## {title}"
        elif block.startswith("|"):
            yield from _table(block, refer)
        elif re.match(r"(-|\d+\.) ", block):
            yield _list(block, refer)
        else:
            yield line(spans(" ".join(block.split()), refer))
