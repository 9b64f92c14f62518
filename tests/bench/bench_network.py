"""What the proxy of --allow-net costs, against the same client on the host's network."""

import socket
import statistics
import subprocess
import threading

from bench.measure import HALTER, report, scratch_store

CLIENT = """
import socket, sys, time
place, block = ("127.0.0.1", int(sys.argv[1])), bytes(1 << 20)
def send(blocks):
    with socket.create_connection(place) as client:
        for _ in range(blocks): client.sendall(block)
        client.shutdown(socket.SHUT_WR)
        client.recv(1)
for blocks, times in ((1024, 1), (0, 1000)):
    started = time.perf_counter()
    for _ in range(times): send(blocks)
    print(time.perf_counter() - started)
"""


def swallow(server: socket.socket) -> None:
    room = bytearray(1 << 20)
    while True:
        with server.accept()[0] as client:
            while client.recv_into(room):
                pass


def main() -> None:
    server = socket.create_server(("127.0.0.1", 0))
    port = str(server.getsockname()[1])
    threading.Thread(target=swallow, args=[server], daemon=True).start()
    with scratch_store():
        for option in (["--net", "host"], ["--allow-net", f"127.0.0.1:{port}"]):
            argv = [str(HALTER), "run", *option, "--", "/usr/bin/python3", "-c", CLIENT, port]
            runs = [subprocess.check_output(argv).split() for _ in range(5)]
            bulk, connections = (statistics.median(float(run[i]) for run in runs) for i in (0, 1))
            report(f"{option[0]}: sending 1 GiB", bulk, "s")
            report(f"{option[0]}: a connection, opened and closed", connections, "ms")
