"""Decorators that compile hot loops with Numba.

Kernels allocate nothing: their callers hand them every array. That lets Numba drop reference
counting, which would otherwise cost more than the loops themselves.
"""

import contextlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import xxhash
from numba.core import entrypoints
from numba.core.caching import FunctionCache

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"from (beam_tok[\w.]*) import (\([^)]*\)|.*)")
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):
    """A kernel cache that skips the set-up of Numba's compiler, which takes 0.3 s and is not needed to load our
    kernels.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            loaded = self._load_overload(signature, context)
            # Two processes that compile a kernel for different types at once may both write to the same cache file.
            return loaded if loaded and loaded.signature.args == tuple(signature) else None


def kernel[Function: Callable[..., Any]](function: Function, *, nogil: bool = True) -> Function:
    """Compile a function that Python calls. It runs without the GIL and is cached on disk."""
    # Numba names its cache files after the function, and does not notice edits to other files that the function uses.
    function.__qualname__ += f"_{source_digest(function.__module__)}"
    compiled = numba.njit(nogil=nogil, **_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # If no cache folder is writable, each process compiles for itself.
        compiled._cache = _QuickCache(function)
    return cast(Function, compiled)


def brief_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that keeps the GIL, because it is usually done before another thread could make use of it."""
    return kernel(function, nogil=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def skip_extensions() -> None:
    """Keep Numba from importing every installed package that extends it, which is slow. This affects the process."""
    entrypoints._already_initialized = True


def typed_for[Function: Callable[..., Any]](compiled: Function, *examples: Any) -> Function:
    """Compile a kernel for the types of `examples`, and return an entry point that does not check its arguments' types.

    Numba's usual check takes longer than encoding a short text.
    """
    return cast(Any, compiled).compile(tuple(map(numba.typeof, examples)))


@cache
def source_digest(module: str) -> str:
    """A hash of a module's source, and of all of our modules that it imports, directly or through others."""
    reached = [module]
    for name in reached:  # The list grows as imports are found.
        reached += [imported for imported in _read_module(name)[1] if imported not in reached]
    return xxhash.xxh3_64_hexdigest(b"".join(_read_module(name)[0] for name in reached))


@cache
def _read_module(module: str) -> tuple[bytes, list[str]]:
    """A module's source, and the names that it imports from this package. A name that is no module has no source."""
    path = _PACKAGE.parent.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = []
    for parent, names in _IMPORT.findall(source.decode()):
        is_package = _PACKAGE.parent.joinpath(*parent.split(".")).is_dir()
        imported += [f"{parent}.{name}" for name in re.findall(r"\w+", names)] if is_package else [parent]
    return source, list(dict.fromkeys(imported))
