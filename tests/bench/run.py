"""Runs the benchmarks that are named, or all: the `main` of each bench_NAME.py in this folder."""

import importlib
import sys
from pathlib import Path

from bench import measure


def main() -> int:
    known = sorted(p.stem.removeprefix("bench_") for p in Path(__file__).parent.glob("bench_*.py"))
    for name in sys.argv[1:]:
        if name not in known:
            print(f"dev: no benchmark '{name}'; there are {', '.join(known)}", file=sys.stderr)
            return 2
    for name in sys.argv[1:] or known:
        print(f"== {name}", flush=True)
        importlib.import_module(f"bench.bench_{name}").main()
    for what in measure.missed:
        print(f"missed its target: {what}")
    return 1 if measure.missed else 0


if __name__ == "__main__":
    sys.exit(main())
