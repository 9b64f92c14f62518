"""The dashboard on a terminal: opening it, reading its rows, and the mouse."""

import re

from harness import processes
from harness.terminal import Terminal

LEFT_BUTTON, WHEEL_UP, WHEEL_DOWN = 0, 64, 65


class Dashboard:
    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal
        self.press = terminal.press
        self.expect = terminal.expect

    def open(self, arguments: str, size: tuple[int, int] = (160, 50), variables: str = "") -> str:
        self.terminal.resize(*size)
        # This terminal type reports the mouse in the form that `mouse` sends.
        self.terminal.enter(f"TERM=xterm-256color {variables} halter {arguments}")
        return self.expect("q Quit")

    def type(self, text: str) -> None:
        self.press("-l", "--", text)

    def answer(self, key: str, text: str) -> None:
        """Fills in the line that the key opens."""
        self.type(f"{key}{text}\r")

    def confirm(self, key: str) -> None:
        """Says yes to the question that the key brings up."""
        self.type(key)
        self.expect("y Yes")
        self.type("y")

    def expect_gone(self, pattern: str) -> str:
        """Something else must be there, so that a screen that is only blank does not pass."""
        return self.expect(rf"(?s)\A(?!.*(?-s:{pattern})).*halter")

    def expect_selected(self, pattern: str) -> str:
        return self.expect(rf"(^|  )>.*{pattern}")

    def expect_order(self, *patterns: str) -> str:
        return self.expect(r".*\n(?:.*\n)*?.*".join(patterns))

    def mouse(self, pattern: str, button: int = LEFT_BUTTON) -> None:
        """Presses the button where the pattern first matches."""

        def find() -> tuple[int, int] | None:
            for row, line in enumerate(self.terminal.screen().split("\n")):
                if match := re.search(pattern, line):
                    return match.start() + 1, row + 1
            return None

        column, row = processes.wait_for(find, f"{pattern!r} on the screen")
        report = f"\x1b[<{button};{column};{row}"
        self.type(f"{report}M{report}m" if button == LEFT_BUTTON else f"{report}M")
