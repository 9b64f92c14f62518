"""Runs the fuzz targets, for `./dev fuzz` and `./dev test`.

Each `fuzz_NAME.c` has a module `seeds/NAME.py`. Its SEEDS are the first inputs, its WORDS are the
dictionary, and RUNS is how many inputs `./dev test` tries.
"""

import importlib
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PROGRAMS = CHECKOUT / "build/sanitize/tests/fuzz"
RESULTS = CHECKOUT / "build/fuzz"
NAMES = sorted(path.stem.removeprefix("fuzz_") for path in Path(__file__).parent.glob("fuzz_*.c"))
DEFAULT_SECONDS = 60
INPUT_MAX_BYTES = 4096
# Comparisons are traced with their addresses, which differ from one run to the next.
REPEATABLY = ["-seed=1", "-use_cmp=0", "-use_memmem=0", "-reload=0"]


def as_bytes(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode()


def write_seeds(name: str, folder: Path) -> list[str]:
    """Returns the arguments that name what was written."""
    module = importlib.import_module(f"fuzz.seeds.{name}")
    seeds, words = folder / "seeds", folder / "words"
    seeds.mkdir()
    for number, seed in enumerate(module.SEEDS):
        (seeds / f"{number:03}").write_bytes(as_bytes(seed))
    spelled = ("".join(f"\\x{byte:02x}" for byte in as_bytes(word)) for word in module.WORDS)
    words.write_text("".join(f'"{word}"\n' for word in spelled))
    listing = ",".join(sorted(map(str, seeds.iterdir())))
    return [f"-dict={words}", f"-seed_inputs={listing}"]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(name: str, arguments: list[str]) -> bool:
    """Prints a line of figures, or the report of what was found. Returns whether nothing was."""
    RESULTS.mkdir(exist_ok=True)
    before = cpu_seconds()
    with tempfile.TemporaryDirectory() as folder:
        finished = subprocess.run(
            [f"{PROGRAMS}/fuzz_{name}", *write_seeds(name, Path(folder)), *arguments]
            + [f"-max_len={INPUT_MAX_BYTES}", "-timeout=60", "-close_fd_mask=2"]
            + [f"-artifact_prefix={RESULTS}/{name}-", "-print_funcs=0"],
            env=os.environ | {"TMPDIR": folder, "UBSAN_OPTIONS": "print_stacktrace=1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", finished.stdout, re.MULTILINE)
    if finished.returncode != 0 or not done:
        print(f"fuzz_{name} failed:\n" + re.sub(r"(?m)^#\d+\t.*\n", "", finished.stdout))
        return False
    print(f"fuzz_{name}: {done[1]} runs, {done[2]} edges, {cpu_seconds() - before:.1f} s of CPU")
    return True


def fuzz_briefly(name: str) -> bool:
    """The same inputs every time, so a failure comes from a change and not from chance."""
    runs = importlib.import_module(f"fuzz.seeds.{name}").RUNS
    return fuzz(name, [f"-runs={runs}", *REPEATABLY])


def fuzz_for(name: str, seconds: int) -> bool:
    """Goes on from the inputs that earlier runs have kept."""
    corpus = RESULTS / name
    corpus.mkdir(parents=True, exist_ok=True)
    return fuzz(name, [f"-max_total_time={seconds}", str(corpus)])


def main(words: list[str]) -> int:
    seconds = int(words.pop(0)) if words and words[0].isdecimal() else DEFAULT_SECONDS
    if seconds == 0 or not set(words) <= set(NAMES):
        print(f"Usage: ./dev fuzz [SECONDS] [{'|'.join(NAMES)}]...", file=sys.stderr)
        return 2
    return 0 if all([fuzz_for(name, seconds) for name in words or NAMES]) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
