"""Checks of what callers pass, shared by every verb."""

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import limits
from .errors import InputError

Floats = NDArray[np.float64]
Kind = TypeVar("Kind")


def instance(value: object, kind: type[Kind], name: str) -> Kind:
    if not isinstance(value, kind):
        raise InputError(f"{name} is a {type(value).__name__}; it must be a faultsim.{kind.__name__}")
    return value


def as_floats(values: ArrayLike, name: str, error: type[InputError] = InputError) -> Floats:
    """``values`` as float64, copied only if need be."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"found {array.dtype}")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as cause:
        raise error(f"{name} must be a rectangular array of real numbers ({cause})") from cause


def frozen(values: ArrayLike, name: str, error: type[InputError] = InputError) -> Floats:
    """A read-only float64 copy of ``values``."""
    array = np.array(as_floats(values, name, error), order="C")
    array.flags.writeable = False
    return array


def as_rows(values: ArrayLike, width: int, name: str = "x") -> Floats:
    """``values`` as a finite, contiguous (rows, width) array, read-only because it may be the caller's own."""
    shape = getattr(values, "shape", None)
    if shape:
        limits.ROWS.check(shape[0], name)
        limits.CELLS.check(math.prod(shape), name)
    array = as_floats(values, name)
    if array.size == 0:
        raise InputError(f"{name} is empty; give at least one row of {width} values")
    if array.ndim < 2:
        array = array.reshape((-1, 1) if width == 1 else (1, -1))
    if array[0].size != width:
        raise InputError(f"{name} has shape {np.shape(values)} but the network needs (rows, {width}); "
                         "give one row a sample, and leave out other columns")  # fmt: skip
    array = np.ascontiguousarray(array.reshape(len(array), width))
    if not np.isfinite(array).all():
        row, column = np.argwhere(~np.isfinite(array))[0]
        raise InputError(f"{name}[{row}, {column}] is {array[row, column]}; drop or fill the rows that are not finite")
    array.flags.writeable = False  # of this view alone
    return array


def as_labels(labels: ArrayLike, rows: int, classes: int) -> NDArray[np.int64]:
    """``labels`` as one class number a row, from class numbers or one-hot rows."""
    array = as_floats(labels, "labels")
    if classes > 1 and array.shape == (rows, classes):
        array = as_rows(array, classes, "labels").argmax(axis=1).astype(np.float64)
    if array.size != rows:
        raise InputError(f"there are {array.size} labels for {rows} inputs; give one label an input")
    array = array.ravel()
    wrong = ~np.isin(array, np.arange(classes))
    if wrong.any():
        raise InputError(f"label {array[wrong][0]:g} is not a class; number the classes from 0 to {classes - 1}")
    return array.astype(np.int64)


def column_names(table: object, width: int) -> tuple[str, ...] | None:
    """The names of a DataFrame's columns, unless they are only its default numbers."""
    names = list(getattr(table, "columns", ()))
    return tuple(map(str, names)) if len(names) == width and names != list(range(width)) else None


def count(value: Any, name: str, least: int = 1) -> int:
    """``value`` as a whole number of at least ``least``; 1e6 is one."""
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or value < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number, {least} or more")
    return int(value)


def finite(value: Any, name: str, least: float = -math.inf) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or float(value) < least:
        at_least = f", {least:g} or more" if least > -math.inf else ""
        raise InputError(f"{name} is {value!r}; it must be a finite number{at_least}")
    return float(value)


def probability(value: Any, name: str) -> float:
    if not 0 < finite(value, name) < 1:
        raise InputError(f"{name} is {value!r}; it must lie strictly between 0 and 1")
    return float(value)


def one_of(value: object, name: str, choices: Collection[object]) -> None:
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}")


def as_seed(value: Any) -> int:
    if count(value, "seed", least=0) >= 2**63:
        raise InputError(f"seed is {value!r}; it must be below 2**63")
    return int(value)
