"""A table as its file holds it, and the checked numbers of the columns that are used."""

import numbers
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ... import limits
from ...errors import InputError
from .cells import is_number, is_value, to_number

Columns = str | int | Iterable[str | int]

_LISTED_COLUMNS = 20
_ROWS_UNDER_A_NOTE = 10
_TELLING_CELLS = 1000


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame
    """Indexed by the row numbers that messages give. Without a header the columns are 0, 1, 2..."""
    decimal: str = "."

    @cached_property
    def names(self) -> list[Hashable]:
        return list(self.cells.columns)

    def find(self, columns: Columns, option: str) -> list[int]:
        """The positions of ``columns``: names, or numbers from 0, in a list or one comma-separated string."""
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(str(name), []).append(position)
        if isinstance(columns, str):
            columns = [columns] if columns in positions else columns.split(",")
        wanted = list(columns) if isinstance(columns, Iterable) else [columns]
        if not wanted:
            raise InputError(f"{option} is empty; choose from {listing(self.names)}")
        return [self._position(column, positions, option) for column in wanted]

    def _position(self, column: str | int, positions: dict[str, list[int]], option: str) -> int:
        name = str(column).strip()
        found = positions.get(name)
        if not found and name in map(str, range(len(self.names))):
            return int(name)
        found = found or [k for k, other in enumerate(self.names) if str(other).casefold() == name.casefold()]
        if not found:
            raise InputError(f"there is no column {name!r} for {option}; choose from {listing(self.names)}")
        if len(found) > 1:
            raise InputError(f"columns {listing(found)} are all named {name!r}; give {option} one of those numbers")
        return found[0]

    def number_columns(self) -> list[int]:
        """The columns that are used unless others are chosen: all but those of text, and notes in the first row."""
        plain = self.cells.head(2).notna().all().to_numpy() & [dtype.kind in "biuf" for dtype in self.cells.dtypes]
        return [k for k in range(len(self.names)) if plain[k] or _holds_values(self.cells.iloc[:, k])]

    def numbers(self, positions: list[int], option: str) -> pd.DataFrame:
        """These columns as finite float64. A refusal names ``option`` as the way to choose others."""
        if not positions:
            raise InputError(
                f"none of the columns {listing(self.names)} holds numbers; check that it is the right file"
            )
        chosen = self.cells if positions == list(range(len(self.names))) else self.cells.iloc[:, positions]
        if all(dtype.kind in "biuf" for dtype in chosen.dtypes):
            frame = chosen.astype(np.float64)
        else:
            frame = pd.concat([self._as_floats(column) for _, column in chosen.items()], axis=1)
        finite: Any = np.isfinite(frame)
        if not finite.all(axis=None):
            row, column = np.unravel_index(finite.to_numpy().argmin(), finite.shape)
            raise self._bad_cell(int(row), positions[column], option)
        return frame.reset_index(drop=True)

    def _as_floats(self, column: "pd.Series[float]") -> "pd.Series[float]":
        if column.dtype.kind in "biuf":
            return column.astype(np.float64)
        values = [
            float(cell) if isinstance(cell, numbers.Real) else to_number(str(cell).strip(), self.decimal)
            for cell in column.tolist()
        ]
        return pd.Series(values, index=column.index, name=column.name)

    def _bad_cell(self, row: int, column: int, option: str) -> InputError:
        cell = self.cells.iloc[:, column].iloc[row]
        text = str(cell).strip()[:40]
        remedy = f"correct the cell, delete the row, or choose other columns with {option}"
        if pd.isna(cell) is True:
            fault = "the cell is empty or NaN"
        elif isinstance(cell, str) and is_number(text) and np.isnan(to_number(text, self.decimal)):
            fault = f"{text!r} is not a number when the decimal mark is {self.decimal!r}"
            remedy = "use one mark throughout, or give decimal="
        else:
            fault = f"{text!r} is not a finite number"
            if row == 0 and self.names == list(range(len(self.names))) and not is_value(text):
                remedy = f"give header=True if the row holds names, or else {remedy}"
            elif option == "--labels" and not _holds_values(self.cells.iloc[:, column]):
                fault = f"{text!r} is a name, and the network's outputs have none"
                remedy = "number the classes from 0 in the order of the outputs (in scikit-learn, that of classes_)"
        return InputError(f"row {self.cells.index[row]}, column {self.names[column]!r}: {fault}; {remedy}")


def _holds_values(column: "pd.Series[float]") -> bool:
    """Whether a column was meant to be a number a row. A stray NA among words does not make it so."""
    filled = column.dropna()
    is_note = len(column) >= _ROWS_UNDER_A_NOTE and len(filled) == 1 and filled.index[0] == column.index[0]
    if is_note or column.dtype.kind in "mM":
        return False
    if column.dtype.kind != "O":
        return True
    cells = [str(cell).strip() for cell in filled.head(_TELLING_CELLS).tolist()]
    if all(is_value(cell) or cell.lower() in ("true", "false") for cell in cells):
        return True
    return any(map(is_number, cells))


def named(cells: pd.DataFrame, names: list[str] | None, decimal: str) -> Table:
    """The table under its ``names``, without pandas' index or the empty columns that have no name."""
    _refuse_summary(cells)
    labels = names or [""] * cells.shape[1]
    starts_filled = cells.iloc[0].notna().to_numpy()
    kept = [k for k, label in enumerate(labels) if label or starts_filled[k] or cells.iloc[:, k].notna().any()]
    if names and len(kept) > 1:
        index = [k for k in kept if re.fullmatch(r"Unnamed: 0(\.\d+)?", names[k]) or (k == kept[0] and not names[k])]
        if index and pd.isna(cells.iloc[-1, index[0]]):
            raise InputError(f"row {cells.index[-1]}, column {index[0]}: the index is empty; "
                             "delete the row if it holds totals, or else fill the cell")  # fmt: skip
        # A column of fractions that lacks its name is more likely data than an index.
        index = [k for k in index if cells[k].dtype.kind != "f" or (cells[k] == cells[k].round()).all()]
        kept = [k for k in kept if k not in index]
    if len(kept) < len(labels):
        cells = cells.iloc[:, kept]
    titles = [labels[k] or str(position) for position, k in enumerate(kept)]
    numbered = not names or titles == [str(k) for k in range(len(kept))]
    cells.columns = pd.RangeIndex(len(kept)) if numbered else pd.Index(titles)
    return Table(cells, decimal)


def _refuse_summary(cells: pd.DataFrame) -> None:
    """A row of totals has numbers in every column that is used, so nothing else would notice it."""
    for column in (k for k, dtype in enumerate(cells.dtypes) if dtype.kind == "O"):
        labels = cells.iloc[:, column]
        last = str(labels.iloc[-1]).strip()
        is_summary = re.fullmatch(r"(grand )?totals?:?|(sum|mean|average):?", last, re.IGNORECASE)
        if is_summary and (labels == labels.iloc[-1]).sum() == 1 < len(labels):
            raise InputError(f"row {cells.index[-1]}, column {column}: {last!r} marks a summary, not a sample; "
                             "delete the row, or rename it if it is a sample")  # fmt: skip


def listing(names: Iterable[object]) -> str:
    shown = [repr(name) for name in names]
    if len(shown) > _LISTED_COLUMNS:
        shown[_LISTED_COLUMNS - 2 : -2] = ["..."]
    return ", ".join(shown)


def check_size(rows: int, columns: int) -> None:
    limits.ROWS.check(rows, "the table")
    limits.COLUMNS.check(columns, "the table")
    limits.CELLS.check(rows * columns, "the table")
