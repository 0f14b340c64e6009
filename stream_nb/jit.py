"""The decorators for all kernels: compiled by numba, without the GIL, cached on disk.

Kernels allocate nothing; their callers pass in C-contiguous, writable arrays to fill. That
spares them reference counts, and gives each kernel one signature to compile.
"""

import contextlib
import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
import platformdirs
from numba.core import caching
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Int16s = NDArray[np.int16]
Int32s = NDArray[np.int32]
Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

# Casts for kernels. An unsigned index spares the test for a negative one, and unsigned
# arithmetic may overflow. To a type checker both are plain integers.
unsigned = cast(Callable[[int], int], np.uint64)
signed = cast(Callable[[int], int], np.int64)

log = logging.getLogger(__name__)

# A child that was forked while another thread compiled would wait for that thread for ever.
os.register_at_fork(
    before=global_compiler_lock.acquire,
    after_in_parent=global_compiler_lock.release,
    after_in_child=global_compiler_lock.release,
)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(nogil=True, _nrt=False, error_model="numpy", no_cfunc_wrapper=True)(
        function
    )
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(_nrt=False, error_model="numpy", **options)(function))


def as_array(data: bytes | bytearray | memoryview) -> Bytes:
    """Bytes in the form that kernels take."""
    return np.frombuffer(data if isinstance(data, bytearray) else bytearray(data), np.uint8)


@functools.cache
def _cache_folder() -> Path:
    """A folder keyed by all that kernels are made of: numba alone misses a changed callee."""
    sources = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"stream_nb.jit" in source or path.stem == "limits":
            sources.update(source)
    root = os.environ.get("STREAM_NB_CACHE") or platformdirs.user_cache_path("stream-nb")
    return Path(root, "kernels", sources.hexdigest()[:16])


@functools.cache
def _announce() -> None:
    log.info("compiling kernels; this happens once and can take half a minute")


class _Locator(caching.InTreeCacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(_cache_folder())

    def get_source_stamp(self) -> str:
        return _cache_folder().name

    @classmethod
    def from_function(cls, function: Any, file: str) -> _Locator:
        # The stock method refuses a read-only folder, which is what a container image has.
        return cls(function, file)


class _CacheFiles(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheFiles

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(OSError):
            if compiled := super().load_overload(signature, context):
                return compiled
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)
