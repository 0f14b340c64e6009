"""An image keeps what the warm-up compiles, so a kernel that it misses compiles at each start."""

import subprocess
import sys

PROGRAM = """
import gc, runpy
from numba.core.dispatcher import Dispatcher
from stream_nb import jit

runpy.run_module("stream_nb.service.warmup", run_name="__main__")
import stream_nb.service.service
for each in gc.get_objects():
    if isinstance(each, Dispatcher) and isinstance(each._cache, jit._Cache) and not each.signatures:
        print(each.__module__, each.__name__)
"""


def test_the_warm_up_reaches_every_kernel_of_the_service():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
