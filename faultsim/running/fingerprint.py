"""Digests that tell one job from another, in any process.

Values that differ must get different digests, or a checkpoint would mix two experiments. So a user's function is known
by its code and all that the code refers to, never by its name; an installed library's by its name and version.
"""

import copyreg
import dataclasses
import dis
import enum
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from ..activations import Activation
from .errors import CheckpointError


def fingerprints(identity: Mapping[str, object]) -> dict[str, str]:
    """A digest of each part of ``identity``."""
    prints = {}
    for name, value in identity.items():
        try:
            prints[name] = _Digest(value).hex()
        except Exception as error:  # Objects refuse to be taken apart with errors of their own choosing.
            raise CheckpointError(f"a checkpoint cannot recognise this run's {name} ({error}); build it from arrays, "
                                  "numbers and plain functions, or leave out checkpoint") from error  # fmt: skip
    return prints


class _Digest:
    def __init__(self, value: object) -> None:
        self._hash = hashlib.sha256()
        self._definitions: dict[object, int] = {}
        self._add(value)

    def hex(self) -> str:
        return self._hash.hexdigest()

    def _add(self, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (bool, int, float, complex, str, bytes):
            self._hash.update(f"{value!a};".encode())
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            self._hash.update(f"array {value.dtype} {value.shape};".encode())
            self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif type(value) in (list, tuple):
            self._hash.update(f"sequence {len(value)};".encode())
            for item in value:
                self._add(item)
        else:
            self._hash.update(b"object;")
            self._add(self._contents(value))

    def _contents(self, value: Any) -> object:
        """``value`` in simpler terms."""
        if isinstance(value, FunctionType | type | ModuleType):
            if value in self._definitions:  # Definitions may refer to each other in a circle.
                return "again", self._definitions[value]
            self._definitions[value] = len(self._definitions)
            return _definition(value)
        if isinstance(value, Activation):
            return "activation", value.spelling
        if type(value) in (dict, MappingProxyType):
            return "mapping", list(value.items())
        if type(value) in (set, frozenset):
            return "set", sorted(_Digest(item).hex() for item in value)
        if isinstance(value, enum.Enum):
            return "member", type(value).__qualname__, value.name, value.value
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_varnames, value.co_flags
            return "code", value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments
        if dataclasses.is_dataclass(value) and _is_installed(type(value).__module__):
            return type(value), [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
        return _wrapped(value) or _distribution(value) or _reduced(value)


def _definition(value: FunctionType | type | ModuleType) -> object:
    if isinstance(value, ModuleType):
        return _library(value.__name__) if _is_installed(value.__name__) else ("module", _members(value))
    if isinstance(value, type):
        if _is_installed(value.__module__):
            return _library(value.__module__), value.__qualname__
        return "class", value.__qualname__, value.__bases__, _members(value)
    # Not __module__, which a decorator copies from the function that it wraps.
    home = value.__globals__.get("__name__", "__main__")
    state = value.__defaults__, value.__kwdefaults__, [cell.cell_contents for cell in value.__closure__ or ()]
    generated = value.__code__.co_filename.startswith("<")
    if generated or not _is_installed(home):
        return "function", value.__code__, state, vars(value), list(_references(value.__code__, value.__globals__))
    if "<" in value.__code__.co_qualname:  # A lambda or a closure: its name does not say which.
        return _library(home), value.__code__, state
    return _library(home), value.__code__.co_qualname


def _members(owner: type | ModuleType) -> list[tuple[str, object]]:
    """What a user's class or module defines, without the interpreter's own bookkeeping."""
    return [
        (name, member)
        for name, member in vars(owner).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    ]


def _references(code: CodeType, namespace: dict[str, object]) -> Iterator[tuple[str, object]]:
    """The global values and the modules that ``code`` uses."""
    for instruction in dis.get_instructions(code):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and name in namespace:
            yield name, namespace[name]
        elif instruction.opname == "IMPORT_NAME" and not _is_installed(name):
            raise TypeError(f"{code.co_name} imports {name or 'a module'} as it runs")
        elif isinstance(name, CodeType):
            yield from _references(name, namespace)


def _wrapped(value: Any) -> object:
    """The functions behind a descriptor, a cache or a Numba dispatcher."""
    if isinstance(value, property):
        return "property", value.fget
    if isinstance(value, functools.cached_property):
        return "property", value.func
    if isinstance(value, staticmethod | classmethod):
        return type(value), value.__func__
    if type(value).__module__.startswith(("functools", "numba.")) and hasattr(value, "__wrapped__"):
        return type(value), value.__wrapped__, getattr(value, "targetoptions", None)
    return None


def _distribution(value: Any) -> object:
    """A SciPy distribution without its random state, which differs in every process and which no job uses."""
    if (stats := sys.modules.get("scipy.stats")) is None:
        return None
    if isinstance(value, stats.distributions.rv_frozen):
        return "frozen", value.dist, value.args, sorted(value.kwds.items())
    if isinstance(value, stats.rv_continuous | stats.rv_discrete):
        # What SciPy itself makes a copy from when it freezes one.
        return type(value), value._updated_ctor_param() | {"seed": None}
    return None


def _reduced(value: Any) -> object:
    """What pickle would rebuild ``value`` from."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if not isinstance(recipe, str):
        return type(value), [list(step) if isinstance(step, Iterator) else step for step in recipe]
    home = getattr(value, "__module__", None) or type(value).__module__
    if not _is_installed(home) or not recipe.replace(".", "_").isidentifier():
        raise TypeError(f"{recipe} is known only by its name")
    return _library(home), recipe


def _library(module: str) -> tuple[str, str]:
    package = module.partition(".")[0]
    return module, "" if package in sys.stdlib_module_names else str(getattr(sys.modules[package], "__version__", ""))


@functools.cache
def _is_installed(module: str) -> bool:
    """Whether ``module`` is part of Python, faultsim or an installed package, which nobody edits between runs."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or package == "faultsim":
        return True
    if package in sys.modules:
        origin = getattr(sys.modules[package], "__file__", None)
    else:
        origin = getattr(package and importlib.util.find_spec(package), "origin", None)
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return package != "__main__" and origin is not None and any(map(Path(origin).is_relative_to, folders))
