"""What --trace seccomp costs an ordinary user's job, and how often a signal fails a call."""

import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from bench.measure import CHECKOUT, HALTER, report, scratch_store

OPENS = 20_000
ROUNDS = 1000
NOBODY = 65534

# Each prints a line for every round that went wrong, while children end or a timer ticks.
SHELL_LOOP = f"for i in $(seq {ROUNDS}); do true & %s; done; wait"
REDIRECTS = SHELL_LOOP % "true <Makefile || echo"
GLOBS = SHELL_LOOP % 'set -- Make*; [ "$1" = Makefile ] || echo'
PYTHON = f"""
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for _ in range({ROUNDS}):
    try: %s
    except InterruptedError: print()
signal.setitimer(signal.ITIMER_REAL, 0)
"""
NODE = f"""
process.on('SIGUSR2', () => {{}});
const hail = child_process.spawn('sh', ['-c', 'echo; while kill -USR2 $PPID 2>&-; do :; done']);
hail.stdout.once('data', () => {{
  for (let i = 0; i < {ROUNDS}; i++)
    try {{ fs.writeFileSync('f', ''); fs.unlinkSync('f'); }} catch {{ console.log(); }}
  process.exit();
}});
"""
MAKEFILE = (
    f"all: $(shell seq {ROUNDS})\nMakefile: ;\n%:\n\t@true $(if $(file <Makefile),,$(info ))\n"
)
PROGRAMS = {
    "bash, globs beside background jobs": ["bash", "-c", GLOBS],
    "dash, redirections beside background jobs": ["dash", "-c", REDIRECTS],
    "dash, globs beside background jobs": ["dash", "-c", GLOBS],
    "make -j8": ["make", "-srj8"],
    "Node, files under a hail of signals": ["node", "-e", NODE],
    "Python, open under a 1 ms timer": [
        "/usr/bin/python3",
        "-c",
        PYTHON % "open('Makefile').close()",
    ],
    "Python, listdir under a 1 ms timer": ["/usr/bin/python3", "-c", PYTHON % "os.listdir()"],
}


def run(folder: Path, trace: str, *command: str) -> str:
    """As an ordinary user: root's supervisor has a higher priority, which would flatter it."""
    return subprocess.run(
        [
            folder / "halter",
            "run",
            "--trace",
            trace,
            "--cgroup-driver=none",
            "--quiet",
            "--",
            *command,
        ],
        cwd=folder,
        user=NOBODY if os.geteuid() == 0 else None,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def open_usec(folder: Path, trace: str) -> float:
    command = ["./ticking", "restart", "0", str(OPENS), "/etc/passwd"]
    return statistics.median(int(run(folder, trace, *command).split()[2]) / OPENS for _ in range(5))


def exec_usec(folder: Path, trace: str) -> float:
    started = time.perf_counter()
    run(folder, trace, "sh", "-c", f"for i in $(seq {ROUNDS}); do /bin/true; done")
    return (time.perf_counter() - started) * 1e6 / ROUNDS


def percent_of_signals_that_fail(folder: Path, handler: str, processes: int) -> float:
    script = f"./ticking {handler} 1000 {OPENS} /etc/passwd & " * processes + "wait"
    rows = [line.split() for line in run(folder, "seccomp", "sh", "-c", script).splitlines()]
    return 100 * sum(int(row[0]) for row in rows) / sum(int(row[1]) for row in rows)


def main() -> None:
    with scratch_store() as folder:
        for program in (HALTER, CHECKOUT / "build/programs/ticking"):
            shutil.copy(program, folder)
        (folder / "Makefile").write_text(MAKEFILE)
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
        for trace in ("none", "seccomp"):
            report(f"open and close, --trace {trace}", open_usec(folder, trace), "µs")
            report(f"a shell runs /bin/true, --trace {trace}", exec_usec(folder, trace), "µs")
        for handler, processes in (("restart", 4), ("interrupt", 1), ("interrupt", 4)):
            report(
                f"signals that fail an open ({handler}, {processes} in a loop)",
                percent_of_signals_that_fail(folder, handler, processes),
                "%",
                0 if handler == "restart" else None,
            )
        for what, command in PROGRAMS.items():
            report(what, run(folder, "seccomp", *command).count("\n"), f"failed of {ROUNDS}")
