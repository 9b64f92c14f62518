"""Runs the demo in tmux, and draws the dashboard's screens as docs/dashboard.png."""

import re
import subprocess
import sys
import tempfile
import time
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont  # type: ignore[import]

ROOT = Path(__file__).resolve().parents[2]
FONTS = Path("/usr/share/fonts/truetype/dejavu")
CELL_WIDTH, CELL_HEIGHT, FONT_SIZE, MARGIN = 8, 17, 13, 8
COLUMNS, ROWS = 160, 44
PATIENCE_SECONDS = 120

Colour = tuple[int, int, int]
DARK: tuple[Colour, Colour] = ((216, 216, 216), (22, 24, 28))
BASIC = [(0, 0, 0), (205, 0, 0), (0, 205, 0), (205, 205, 0)]
BASIC += [(0, 0, 238), (205, 0, 205), (0, 205, 205), (229, 229, 229)]


@dataclass(frozen=True)
class Look:
    ink: Colour | None = None
    paper: Colour | None = None
    bold: bool = False
    dim: bool = False
    reverse: bool = False


def xterm_colour(number: int) -> Colour:
    if number < 16:
        return BASIC[number % 8]
    if number >= 232:
        grey = 8 + 10 * (number - 232)
        return grey, grey, grey
    red, green, blue = ((number - 16) // weight % 6 for weight in (36, 6, 1))
    return red and 55 + 40 * red, green and 55 + 40 * green, blue and 55 + 40 * blue


def restyle(look: Look, parameters: str) -> Look:
    codes = (int(code or 0) for code in parameters.split(";"))
    for code in codes:
        if code in (38, 48):
            next(codes)
            colour: Colour | None = xterm_colour(next(codes))
        else:
            colour = BASIC[code % 10] if code % 10 < 8 else None
        if 30 <= code <= 39:
            look = replace(look, ink=colour)
        elif 40 <= code <= 49:
            look = replace(look, paper=colour)
        elif code in (1, 2, 7):
            look = replace(look, **{{1: "bold", 2: "dim", 7: "reverse"}[code]: True})
        elif code == 0:
            look = Look()
    return look


def cells(screen: str) -> Iterator[tuple[int, int, int, str, Look]]:
    """The column, row, width, character and look of each cell of `capture-pane -e`."""
    look = Look()
    for row, line in enumerate(screen.split("\n")):
        column = 0
        for parameters, character in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if not character:
                look = restyle(look, parameters)
                continue
            width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
            yield column, row, width, character, look
            column += width


def render(screen: str, columns: int, theme: tuple[Colour, Colour] = DARK) -> Image.Image:
    size = columns * CELL_WIDTH + 2 * MARGIN, screen.count("\n") * CELL_HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, theme[1])
    draw = ImageDraw.Draw(image)
    fonts = [
        ImageFont.truetype(str(FONTS / f"DejaVuSansMono{weight}.ttf"), FONT_SIZE)
        for weight in ("", "-Bold")
    ]
    for column, row, width, character, look in cells(screen):
        ink, paper = look.ink or theme[0], look.paper or theme[1]
        if look.dim:
            red, green, blue = ((a + b) // 2 for a, b in zip(ink, paper))
            ink = red, green, blue
        if look.reverse:
            ink, paper = paper, ink
        left, top = MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT
        right, bottom = left + width * CELL_WIDTH - 1, top + CELL_HEIGHT - 1
        draw.rectangle((left, top, right, bottom), paper)
        # Terminals draw blocks themselves, so that they fill their cells exactly.
        if (eighths := "▁▂▃▄▅▆▇█".find(character) + 1) > 0:
            draw.rectangle((left, bottom + 1 - CELL_HEIGHT * eighths // 8, right, bottom), ink)
        else:
            draw.text((left, top), character, ink, fonts[look.bold])
    return image


def capture_demo(folder: str) -> str:
    def tmux(*arguments: str) -> str:
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", f"{folder}/tmux", *arguments]
        return subprocess.run(argv, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout

    def expect(pattern: str) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not re.search(pattern, screen := tmux("capture-pane", "-p")):
            if time.monotonic() > deadline:
                sys.exit(f"{pattern!r} never appeared on:\n{screen}")
            time.sleep(0.2)

    demo = f"TERM=tmux-256color LC_ALL=C.UTF-8 TZ=UTC TMPDIR=/tmp {ROOT}/tests/demo/run; echo over"
    tmux("new-session", "-d", "-x", str(COLUMNS), "-y", str(ROWS), f"{demo}; read _")
    try:
        expect("intruder")
        tmux("send-keys", "/", "leaky", "Enter", "Escape")
        expect(r"hog +running .* 4[1-9]s")
        screen = tmux("capture-pane", "-p", "-e", "-N")
        tmux("send-keys", "q")
        expect("over")
        return screen
    finally:
        tmux("kill-server")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        screen = capture_demo(folder)
    picture = render(screen, COLUMNS).quantize(64, Image.Quantize.FASTOCTREE)
    picture.save(ROOT / "docs/dashboard.png", optimize=True)


if __name__ == "__main__":
    main()
