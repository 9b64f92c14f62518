"""The kinds of sandbox, as parameters. The `isolation` fixture has the options for each."""

import pytest

every_tier = pytest.mark.parametrize("tier", ["namespace", "gvisor", "vm"])
