"""How kernels are compiled. Every flag is set here, so that none is inherited from a caller."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: hardware faults live on NaN and infinity, and small differences on the order of operations.
_FLAGS = {"fastmath": False, "error_model": "numpy", "boundscheck": False, "nogil": True, "no_cfunc_wrapper": True}


@functools.cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, stale when any file here changes; its own misses a change to a callee's file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a recompilation, not the run
            super().save_overload(signature, compiled)


def _compile(function: Function, **flags: bool) -> Any:
    dispatcher = numba.njit(**_FLAGS, **flags)(function)
    template = dispatcher.get_call_template

    # Numba would otherwise compile a callee again for each constant that it is called with.
    def for_plain_types(args: Any, keywords: Any) -> Any:
        return template(tuple(map(numba.types.unliteral, args)), keywords)

    dispatcher.get_call_template = for_plain_types
    return dispatcher


def _cached(function: Function, **flags: bool) -> Function:
    dispatcher = _compile(function, **flags)
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _PackageCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """A kernel that Python calls. It is cached on disk, if any folder is writable."""
    return _cached(function, _nrt=True, forceinline=False)


def exported(function: Function) -> Function:
    """A kernel for the inner loop of a user's own. It cannot allocate, and counts no references to its arrays."""
    return _cached(function, _nrt=False, forceinline=True)


def routine(function: Function) -> Function:
    """A step that only kernels call. It cannot allocate."""
    return cast(Function, _compile(function, _nrt=False, forceinline=False, no_cpython_wrapper=True))


def inlined(function: Function) -> Function:
    """A routine that is always inlined, so that its vectors stay in registers."""
    return cast(Function, _compile(function, _nrt=False, forceinline=True, no_cpython_wrapper=True))
