"""Outside programs that some tests need."""

import os
import shutil
from pathlib import Path

import pytest


def need_program(name):
    """The path of a program; the test is skipped where there is none."""
    # Debian keeps PostgreSQL's server programs off PATH.
    folders = [*os.get_exec_path(), *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        pytest.skip(f"the program {name} is not installed")
    return Path(found)
