"""The real Claude Code and Codex, installed in a test's home, in a network with no way out.

There the names of the model APIs lead to a stand-in, whose certificate the agents are told to
trust. So they run with their own default addresses, and have to get there through halter's proxy.
"""

import ctypes
import dataclasses
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import processes
from harness.halter import Finished, Halter
from harness.models import Call, Model

MODULES = Path(__file__).resolve().parents[3] / "build/node/node_modules"
HOSTS = ("api.anthropic.com", "platform.claude.com", "api.openai.com", "chatgpt.com")
# On the namespace's loopback device, but not a loopback address, which would get past the proxy.
ADDRESS = "192.168.77.1"
KEY = "dummy-key-that-opens-nothing"


def link_tree(source: Path, target: Path) -> None:
    """The programs are of 300 MB each, so they are copied only between file systems."""
    target.parent.mkdir(parents=True, exist_ok=True)
    how = "-al" if source.stat().st_dev == target.parent.stat().st_dev else "-a"
    processes.output("cp", how, source, target)


def prepare(folder: Path) -> None:
    """What all the tests share."""
    for scope in ("@anthropic-ai", "@openai"):
        link_tree(MODULES / scope, folder / scope)
    (folder / "hosts").write_text(f"127.0.0.1 localhost\n{ADDRESS} {' '.join(HOSTS)}\n")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc".split()
    root = "-subj /CN=root -keyout root.key -out root.pem"
    server = (
        "-subj /CN=model -keyout model.key -out model.pem -CA root.pem -CAkey root.key"
        " -addext basicConstraints=CA:FALSE"
        f" -addext subjectAltName={','.join(f'DNS:{host}' for host in HOSTS)}"
    )
    for certificate in (root, server):
        processes.output(*request, *certificate.split(), cwd=folder)


def listen_in(pid: int, address: tuple[str, int]) -> socket.socket:
    """A socket stays in the namespace of the thread that made it."""

    def listen() -> socket.socket:
        with open(f"/proc/{pid}/ns/net") as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0) != 0:
                raise OSError(ctypes.get_errno(), "cannot join the test's network")
        return socket.create_server(address)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(listen).result()


class Agent:
    """From here on, all that `halter` starts is in the closed network."""

    name: str
    batch: tuple[str, ...]

    def __init__(self, halter: Halter, shared: Path) -> None:
        self.halter = halter
        self.home = halter.folder
        self.options = f"--policy {self.name} --allow-net {ADDRESS}:443"
        holder = self._close_network(shared)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(shared / "model.pem", shared / "model.key")
        self.model = Model(listen_in(holder, (ADDRESS, 443)), tls)
        programs = self.install(shared)
        halter.environment["PATH"] = f"{programs}:{halter.environment['PATH']}"
        halter.shell("git init -q; git config user.name test; git config user.email t@example.com")

    def _close_network(self, shared: Path) -> int:
        script = (
            f"ip link set lo up && ip address add {ADDRESS}/32 dev lo"
            f" && mount --bind {shared}/hosts /etc/hosts && echo closed && exec cat"
        )
        holder = processes.spawn(["unshare", "--net", "--mount", "sh", "-c", script])
        assert holder.stdout and holder.stdout.readline() == "closed\n"
        enter = (
            "nsenter",
            f"--target={holder.pid}",
            "--net",
            "--mount",
            f"--wdns={self.halter.work}",
        )
        driver = self.halter.driver
        self.halter.driver = dataclasses.replace(driver, prefix=(*enter, *driver.prefix))
        return holder.pid

    def install(self, shared: Path) -> Path:
        """Returns the folder for PATH."""
        raise NotImplementedError

    def shell_call(self, command: str) -> Call:
        raise NotImplementedError

    def create_call(self, name: str, line: str) -> Call:
        """By the agent's own tool for editing."""
        raise NotImplementedError

    def run(self, options: str, *script: Call) -> Finished:
        self.model.script = list(script)
        return self.halter.run(f"{self.options} {options}", *self.batch)


class Claude(Agent):
    name = "claude"
    batch = ("claude", "--dangerously-skip-permissions", "--print", "Go")

    def install(self, shared: Path) -> Path:
        """As its own installer does."""
        [package, *_] = sorted(shared.glob("@anthropic-ai/claude-code-linux-*"))
        program = self.home / ".local/share/claude/versions/pinned"
        link_tree(package / "claude", program)
        (self.home / ".local/bin").mkdir()
        (self.home / ".local/bin/claude").symlink_to(program)
        self.halter.environment |= {
            "ANTHROPIC_API_KEY": KEY,
            "NODE_EXTRA_CA_CERTS": str(shared / "root.pem"),
        }
        return self.home / ".local/bin"

    def shell_call(self, command: str) -> Call:
        return "Bash", {"command": command}

    def create_call(self, name: str, line: str) -> Call:
        return "Write", {"file_path": str(self.halter.work / name), "content": f"{line}\n"}


class Codex(Agent):
    name = "codex"
    batch = ("codex", "exec", "--sandbox", "workspace-write", "Go")

    def install(self, shared: Path) -> Path:
        """As `npm install --global` does, with a prefix in the home."""
        prefix = self.home / ".npm-global"
        link_tree(shared / "@openai", prefix / "lib/node_modules/@openai")
        (prefix / "bin").mkdir()
        (prefix / "bin/codex").symlink_to("../lib/node_modules/@openai/codex/bin/codex.js")
        self.halter.environment |= {
            "CODEX_API_KEY": KEY,
            "CODEX_CA_CERTIFICATE": str(shared / "root.pem"),
        }
        return prefix / "bin"

    def _call(self, tool: str, argument: object) -> Call:
        return "exec", {"input": f"text(await tools.{tool}({json.dumps(argument)}))"}

    def shell_call(self, command: str) -> Call:
        return self._call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 25000})

    def create_call(self, name: str, line: str) -> Call:
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{line}\n*** End Patch"
        return self._call("apply_patch", patch)
