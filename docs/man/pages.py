"""pages.py SCDOC HELP MANUAL OUT

Writes the man pages into OUT/man1, man5 and man7. Those of the commands come from HELP, the output
of `halter help --json`, and the others from the manual. MANUAL is where that will be installed.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from markup import blocks, bold, entry, escape, line, literal, spans

HERE = Path(__file__).resolve().parent
Json = dict[str, Any]


class Page(NamedTuple):
    name: str
    section: int
    summary: str

    @property
    def reference(self) -> str:
        return f"{bold(self.name)}({self.section})"


# The pages of the manual that are man pages too.
TOPICS = {
    "policies": Page("halter-policy", 5, "a file of options for halter's jobs"),
    "running": Page("halter-running", 7, "how a job of halter's starts and ends, and its result"),
    "limits": Page("halter-limits", 7, "what halter's limits hold, and how"),
    "rules": Page("halter-rules", 7, "the language of halter's rules"),
    "sandbox": Page("halter-sandbox", 7, "what a job can see and change in halter's sandbox"),
}


def command_page(command: Json) -> Page:
    summary = command["summary"].replace("`", "")
    return Page(f"halter-{command['name']}", 1, summary[0].lower() + summary[1:])


def option_term(option: Json) -> str:
    letter = f"{bold('-' + option['letter'])}, " if option["letter"] else ""
    value = f" _{escape(option['value'])}_" if option["value"] else ""
    return letter + bold(f"--{option['name']}") + value


def key_term(option: Json) -> str:
    return bold(option["name"]) + (f" = _{escape(option['value'])}_" if option["value"] else "")


def grouped(entries: Iterable[tuple[str | None, str]]) -> Iterator[str]:
    heading = None
    for group, text in entries:
        if group != heading:
            yield f"## {(heading := group)}"
        yield text


def terms(command: Json) -> Iterator[str]:
    yield from (f"_{word}_ {spans(meaning)}." for word, meaning in command["terms"].items())


class Manual:
    def __init__(self, described: Json, folder: str) -> None:
        self.overview = Page("halter", 1, described["summary"])
        self.commands = {command["name"]: command for command in described["commands"]}
        self.folder = folder

    def refer(self, page: str) -> str:
        return TOPICS[page].reference if page in TOPICS else f"_{self.folder}/{page}.md_"

    def command_body(self, command: Json) -> Iterator[str]:
        yield from ("# SYNOPSIS", f"{bold('halter ' + command['name'])} {escape(command['usage'])}")
        yield from ("# DESCRIPTION", line(spans(f"{command['summary']}. {command['details']}")))
        if options := command["options"]:
            yield "# OPTIONS"
            yield from grouped(
                (o["group"], entry(option_term(o), spans(o["help"]))) for o in options
            )
        yield from terms(command)
        yield from ("# EXAMPLE", literal(command["example"]))
        yield from ("# SEE ALSO", f"{self.overview.reference}, {self.refer(command['page'])}")

    def overview_body(self) -> Iterator[str]:
        before, after = re.split(r"(?m)^; COMMANDS$", (HERE / "halter.1.scd").read_text())
        yield from (before, "# COMMANDS")
        yield from grouped(
            (command["group"], entry(command_page(command).reference, spans(command["summary"])))
            for command in self.commands.values()
        )
        yield from (after, "# SEE ALSO", ", ".join(page.reference for page in TOPICS.values()))
        yield f"The whole manual is in _{self.folder}_."

    def topic_body(self, topic: str) -> Iterator[str]:
        markdown = (HERE.parent / f"{topic}.md").read_text()
        yield from blocks(markdown, lambda page: self.refer(page) if page else "")
        if topic == "policies":
            run = self.commands["run"]
            # An option with no group is a flag of the command's own, which no policy can have.
            keys = [option for option in run["options"] if option["group"]]
            yield "# KEYS"
            yield from grouped((o["group"], entry(key_term(o), spans(o["help"]))) for o in keys)
            yield from terms(run)
        yield from ("# SEE ALSO", self.overview.reference)

    def pages(self) -> Iterator[tuple[Page, Iterator[str]]]:
        yield self.overview, self.overview_body()
        yield from ((command_page(c), self.command_body(c)) for c in self.commands.values())
        yield from ((page, self.topic_body(topic)) for topic, page in TOPICS.items())


def main(scdoc: str, help_file: str, manual_folder: str, out: str) -> None:
    described = json.loads(Path(help_file).read_text())
    for stale in Path(out).glob("man[1-9]"):
        shutil.rmtree(stale)
    for page, body in Manual(described, manual_folder).pages():
        title = f'{page.name}({page.section}) "halter {described["version"]}"'
        source = "\n\n".join([title, "# NAME", f"{page.name} - {escape(page.summary)}", *body])
        path = Path(out, f"man{page.section}", f"{page.name}.{page.section}")
        path.parent.mkdir(exist_ok=True)
        made = subprocess.run(scdoc, input=f"{source}\n".encode(), stdout=subprocess.PIPE)
        if made.returncode != 0:
            sys.exit(f"scdoc could not make {path.name}")
        path.write_bytes(made.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
