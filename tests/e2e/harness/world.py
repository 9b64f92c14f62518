"""A network of the tests' own, with names, addresses that look public, and no way out."""

import contextlib
import ctypes
import dataclasses
import functools
import http.server
import os
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import processes
from harness.halter import Halter

CLONE_NEWNET = 0x40000000

PUBLIC = "203.0.113.7"
PUBLIC6 = "2001:db8::7"
PRIVATE = "10.9.0.5"
OWN = "198.51.100.1"

FILES = {
    "hosts": f"""127.0.0.1 localhost sly.example.test
::1 localhost
{PUBLIC} example.test a.b.example.test mixed.example.test
203.0.113.8 other.test
{PUBLIC6} six.example.test
{PRIVATE} inner.example.test mixed.example.test
{OWN} self.example.test
::ffff:127.0.0.1 mapped.example.test
""",
    "resolv.conf": "nameserver 127.0.0.53\noptions timeout:30 attempts:1\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}

# A local route delivers here without making the address one of an interface's.
SET_UP = f"""set -e
for file in {" ".join(FILES)}; do mount --bind $file /etc/$file; done
test ! -d /run/nscd || mount -t tmpfs none /run/nscd
ip link set lo up
ip address add {OWN}/32 dev lo
ip route add local 203.0.113.0/24 dev lo
ip route add local 10.9.0.0/24 dev lo
ip -6 route add local 2001:db8::/64 dev lo
sysctl -qw net.ipv6.ip_nonlocal_bind=1
echo ready
exec cat"""


class Site(http.server.SimpleHTTPRequestHandler):
    """Serves a folder, keeps connections alive, and answers a POST with its body."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        body = b""
        while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        body += self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class World:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.site = folder / "site"
        self.site.mkdir(parents=True)
        (self.site / "hello").write_text("hello\n")
        for name, text in FILES.items():
            (folder / name).write_text(text)
        self.holder = processes.spawn(
            ["unshare", "--net", "--mount", "sh", "-c", SET_UP], cwd=folder
        )
        assert self.holder.stdout
        assert self.holder.stdout.readline() == "ready\n", self.holder.communicate()
        processes.services.add(self.holder.pid)

    def close(self) -> None:
        self.holder.communicate()
        processes.services.discard(self.holder.pid)

    def admit(self, halter: Halter) -> Halter:
        enter = ("nsenter", f"--target={self.holder.pid}", "--net", "--mount")
        prefix = (*enter, "env", f"--chdir={halter.work}", *halter.driver.prefix)
        halter.driver = dataclasses.replace(halter.driver, prefix=prefix)
        return halter

    def bind(self, kind: int, address: str, port: int) -> socket.socket:
        def make() -> socket.socket:
            with open(f"/proc/{self.holder.pid}/ns/net") as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            return socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)

        with ThreadPoolExecutor(1) as thread:
            made = thread.submit(make).result()
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address, port))
        return made

    @contextlib.contextmanager
    def serve(
        self, handle: Callable[[socket.socket], object], port: int, address: str = "::"
    ) -> Iterator[list[str]]:
        """Gives the addresses at which it has been reached so far."""
        reached: list[str] = []

        def attend(client: socket.socket) -> None:
            with client, contextlib.suppress(OSError):
                handle(client)

        def accept_all() -> None:
            with contextlib.suppress(OSError):
                while client := server.accept()[0]:
                    reached.append(client.getsockname()[0].removeprefix("::ffff:"))
                    threading.Thread(target=attend, args=[client], daemon=True).start()

        with self.bind(socket.SOCK_STREAM, address, port) as server:
            server.listen(4096)
            (acceptor := threading.Thread(target=accept_all)).start()
            try:
                yield reached
            finally:
                server.shutdown(socket.SHUT_RDWR)
                acceptor.join()

    def web(self, client: socket.socket) -> None:
        Site(client, ("", 0), None, directory=str(self.site))  # type: ignore[arg-type]

    @functools.cached_property
    def certificate(self) -> Path:
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
        )
        names = "-subj /CN=example.test -addext subjectAltName=DNS:example.test"
        processes.output("openssl", *request.split(), *names.split(), cwd=self.folder)
        return self.folder / "cert"

    def secure_web(self, client: socket.socket) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, self.folder / "key")
        with context.wrap_socket(client, server_side=True) as secured:
            self.web(secured)
