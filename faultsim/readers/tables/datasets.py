"""Inputs, targets and labels that fit a network."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from ... import checks
from ...errors import InputError
from .binary import array_names
from .loading import read_table, reading
from .options import TableOptions
from .table import Columns, check_size, listing

if TYPE_CHECKING:  # Loading a table should not wait for Numba.
    from ...network import Network


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row a sample: the inputs ``x`` and, where they were asked for, target outputs and class numbers."""

    x: pd.DataFrame
    targets: pd.DataFrame | None = None
    labels: NDArray[np.int64] | None = None


def load_dataset(
    path: str | os.PathLike[str],
    net: Network,
    *,
    inputs: Columns | None = None,
    targets: Columns | None = None,
    labels: Columns | None = None,
    **options: Unpack[TableOptions],
) -> Dataset:
    """Load a file for ``net``. Columns are chosen, and ``options`` given, as in `load_table`.

    ``inputs`` defaults to every column of numbers that is not a target or a label. ``labels`` is one column of class
    numbers, or one-hot columns. In a .npz file of several arrays, the three name arrays instead.
    """
    roles = {"--inputs": inputs, "--targets": targets, "--labels": labels}
    chosen = {option: columns for option, columns in roles.items() if columns is not None}
    with reading(path) as file:
        if file.suffix.lower() == ".npz" and options.get("array") is None and len(array_names(file)) > 1:
            frames = _from_arrays(file, chosen, net)
        else:
            frames = _from_columns(file, chosen, net, options)
        x, classes = frames["--inputs"], frames.get("--labels")
        class_numbers = None if classes is None else checks.as_labels(classes, len(x), max(net.n_outputs, 2))
        return Dataset(x, frames.get("--targets"), class_numbers)


def _from_columns(
    file: Path, chosen: dict[str, Columns], net: Network, options: TableOptions
) -> dict[str, pd.DataFrame]:
    table = read_table(file, options)
    positions = {option: table.find(columns, option) for option, columns in chosen.items()}
    if "--inputs" not in positions:
        taken = {k for columns in positions.values() for k in columns}
        positions["--inputs"] = [k for k in table.number_columns() if k not in taken]
    for option, columns in positions.items():
        _check_width(len(columns), option, net, f"the columns {listing(table.names)}")
    return {option: table.numbers(columns, option) for option, columns in positions.items()}


def _from_arrays(file: Path, chosen: dict[str, Columns], net: Network) -> dict[str, pd.DataFrame]:
    names = array_names(file)
    arrays = {option: _one_name(columns) for option, columns in chosen.items()}
    unclaimed = [name for name in names if name not in arrays.values()]
    arrays.setdefault("--inputs", unclaimed[0] if len(unclaimed) == 1 else "")
    frames = {}
    for option, name in arrays.items():
        if name not in names:
            raise InputError(f"it holds the arrays {listing(names)}; name one of them with {option}")
        table = read_table(file, {"array": name})
        _check_width(len(table.names), option, net, f"the arrays {listing(names)}")
        frames[option] = table.numbers(table.number_columns(), option)
    if len({len(frame) for frame in frames.values()}) > 1:
        lengths = ", ".join(f"{arrays[option]!r} has {len(frame):,} rows" for option, frame in frames.items())
        raise InputError(f"{lengths}; choose arrays of the same samples")
    return frames


def _one_name(columns: Columns) -> str:
    return ",".join(map(str, columns)) if isinstance(columns, list | tuple) else str(columns)


def _check_width(width: int, option: str, net: Network, choices: str) -> None:
    fitting = {"--inputs": [net.n_inputs], "--targets": [net.n_outputs], "--labels": [1, net.n_outputs]}[option]
    if width not in fitting:
        others = ", or set some aside with --targets or --labels" if option == "--inputs" and width > fitting[0] else ""
        raise InputError(f"{option[2:]} have {width} column{'s' * (width != 1)} but the network needs {fitting[0]}; "
                         f"choose from {choices} with {option}{others}")  # fmt: skip


def random_inputs(net: Network, low: ArrayLike, high: ArrayLike, rows: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Inputs drawn uniformly between ``low`` and ``high``: each one number, or one for each input of ``net``."""
    rows = checks.count(rows, "rows")
    check_size(rows, net.n_inputs)
    lowest, highest = (_bound(values, name, net.n_inputs) for name, values in (("low", low), ("high", high)))
    with np.errstate(over="ignore", invalid="ignore"):
        wrong = ~np.isfinite(highest - lowest) | (lowest > highest)
    if wrong.any():
        k = wrong.argmax()
        raise InputError(f"input {k} ranges from {lowest[k]:g} to {highest[k]:g}; give a finite range, low end first")
    rng = np.random.default_rng(checks.count(seed, "seed", least=0))
    return pd.DataFrame(rng.uniform(lowest, highest, (rows, net.n_inputs)), copy=False)


def _bound(values: ArrayLike, name: str, inputs: int) -> checks.Floats:
    bound = checks.as_floats(values, name).ravel()
    if bound.size not in (1, inputs):
        raise InputError(f"{name} has {bound.size} values but the network has {inputs} inputs; give 1 or {inputs}")
    return np.broadcast_to(bound, inputs)
