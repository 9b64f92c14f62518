"""An interactive shell on a real terminal, in a tmux server of the test's own."""

import re

from harness import processes
from harness.halter import Halter

PROMPT = "prompt>"


class Terminal:
    def __init__(self, halter: Halter) -> None:
        self._halter = halter
        shell = halter.as_account("env", f"PS1={PROMPT} ", "bash", "--norc", "--noprofile")
        self._tmux("-f", "/dev/null", "new-session", "-d", "-x", "160", "-y", "50", *shell)
        self.expect(PROMPT)

    def _tmux(self, *arguments: str) -> str:
        socket = self._halter.folder / "tmux.sock"
        return processes.output("tmux", "-S", socket, *arguments, **self._halter.spawn_options())

    def enter(self, line: str) -> None:
        # tmux takes a trailing semicolon as the end of its own command.
        self._tmux("send-keys", "-l", f"{line} ", ";", "send-keys", "Enter")

    def press(self, *keys: str) -> None:
        self._tmux("send-keys", *keys)

    def paste(self, text: str) -> None:
        """With marks around it, if the program has asked for them."""
        self._tmux("set-buffer", "--", text, ";", "paste-buffer", "-p")

    def resize(self, columns: int, rows: int) -> None:
        self._tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def close(self) -> None:
        self._tmux("kill-server")

    def screen(self) -> str:
        lines = self._tmux("capture-pane", "-p", "-J").rstrip().splitlines()
        return "\n".join(line.rstrip() for line in lines)

    def styled_screen(self) -> str:
        """With the escape sequences of its colours and attributes."""
        return self._tmux("capture-pane", "-p", "-e")

    def modes(self) -> str:
        """What a full-screen program changes, and must change back."""
        return self._tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{mouse_any_flag}")

    def expect(self, pattern: str) -> str:
        """Returns the screen once it matches; ^ and $ match at each line."""
        for _ in processes.polls():
            if re.search(pattern, screen := self.screen(), re.MULTILINE):
                return screen
        raise AssertionError(f"{pattern!r} never appeared on:\n{screen}")

    def expect_prompt(self) -> str:
        return self.expect(rf"{PROMPT}\Z")
