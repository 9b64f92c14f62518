"""halter metrics, as Prometheus and its promtool see it."""

import contextlib
import json
import re
import socket
import urllib.error
import urllib.request
from pathlib import Path

import pytest

from harness import processes
from harness.halter import MIB

TOOLS = Path(__file__).resolve().parents[2] / "build/prometheus/usr/bin"
NAME = 'a "b" \\ {c}'


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
        return response.read().decode()


@pytest.fixture
def port(halter):
    server = halter.spawn("metrics", "--listen", "0")
    said = server.stderr.readline()
    yield re.fullmatch(r"halter: serving http://127\.0\.0\.1:(\d+)/metrics\n", said)[1]
    server.terminate()
    server.wait()


def check(text):
    checked = processes.call([TOOLS / "promtool", "check", "metrics"], text)
    assert (checked.returncode, checked.stdout, checked.stderr) == (0, "", "")


def test_promtool_accepts_the_metrics_of_no_job_and_of_several(halter):
    check(halter.output("metrics"))
    halter.run("", "false")
    (halter.state / "damaged0.db").write_text("not a database\n" * 100)
    running = halter.start(f"--name '{NAME}' --cpu 50% --trace none", "hog", "1")

    text = halter.output("metrics")
    running.terminate()

    check(text)
    for line in (
        'halter_jobs{state="running"} 1',
        'halter_finished_jobs{verdict="failed"} 1',
        "halter_unreadable_records 1",
        f'halter_job_cpu_limit_ratio{{id="{running.id}",name={json.dumps(NAME)}}} 0.5',
    ):
        assert line in text.splitlines()
    assert 'kind="exec"' not in text and 'kind="tool"} 0' in text


def test_a_real_prometheus_scrapes_a_live_job(halter, work, port):
    running = halter.start(f"--name '{NAME}'", "hog", "30")
    halter.wait_for_result(running.id, lambda result: (result["rss_bytes"] or 0) > 30 * MIB)
    target = {
        "job_name": "halter",
        "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
    }
    config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [target]}
    (work / "prometheus.yml").write_text(json.dumps(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    prometheus = processes.spawn(
        [TOOLS / "prometheus", *flags, "--web.listen-address=127.0.0.1:0"], **halter.spawn_options()
    )
    listening = (re.search(r'"Listening on" address=(\S+)', line) for line in prometheus.stderr)
    address = next(filter(None, listening))[1]

    def scraped():
        with contextlib.suppress(urllib.error.HTTPError):
            answer = fetch(f"http://{address}/api/v1/query?query=halter_job_rss_bytes")
            return json.loads(answer)["data"]["result"]

    [series] = processes.wait_for(scraped, "Prometheus to have scraped", 60)
    prometheus.kill()
    running.terminate()

    assert (series["metric"]["id"], series["metric"]["name"]) == (running.id, NAME)
    assert 30 * MIB < int(series["value"][1]) < 40 * MIB


def test_idle_and_mistaken_clients_do_not_stop_the_server(halter, port):
    url = f"http://127.0.0.1:{port}"

    with contextlib.ExitStack() as stack:
        for sent in [b"GET /metr", b"\0\xff\r\n\r\n", b"x" * 99999] + [b""] * 80:
            client = stack.enter_context(socket.create_connection(("127.0.0.1", port)))
            with contextlib.suppress(ConnectionError):
                client.sendall(sent)
        assert "halter_jobs{" in fetch(f"{url}/metrics")
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"{url}/other")
    assert "already in use" in halter.call("metrics", "--listen", port).stderr
    assert "--listen" in halter.call("metrics", "--listen", "everywhere").stderr


def test_a_request_that_does_not_end_is_refused_at_its_limit(port):
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"GET /metrics HTTP/1.1\r\nLong: ".ljust(16384, b"a"))

        assert client.makefile("rb").readline().startswith(b"HTTP/1.1 431 ")
