"""Compiles the tests for the guest, where doing so would take half a minute of each run.

The host and the guest have the same Python and pytest. If they did not, these files would be
ignored there, since their names hold both versions.
"""

import ast
import importlib.util
import marshal
import struct
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

from _pytest.assertion.rewrite import PYTEST_TAG, rewrite_asserts


def _pyc(source: Path, installed: PurePath, tree: ast.Module) -> bytes:
    status = source.stat()
    header = struct.pack("<LLL", 0, int(status.st_mtime), status.st_size)
    code = compile(tree, installed, "exec", dont_inherit=True)
    return importlib.util.MAGIC_NUMBER + header + marshal.dumps(code)


def compile_tests(folder: Path, destination: PurePath) -> Iterator[tuple[PurePath, bytes]]:
    """Yields the cache files that Python and pytest look for once `folder` is at `destination`."""
    for source in folder.rglob("*.py"):
        installed = destination / source.relative_to(folder)
        cache = installed.parent / "__pycache__"
        text = source.read_bytes()
        tree = ast.parse(text, source)
        plain_name = f"{source.stem}.{sys.implementation.cache_tag}.pyc"
        if not source.name.startswith("test_"):
            yield cache / plain_name, _pyc(source, installed, tree)
        rewrite_asserts(tree, text, str(installed))
        yield cache / f"{source.stem}.{PYTEST_TAG}.pyc", _pyc(source, installed, tree)
