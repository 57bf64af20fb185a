"""Delimited and aligned text. pandas reads a regular table at once; any other is first tidied row by row."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ... import limits
from ...errors import InputError
from .cells import Row, is_comment, refuse_doubtful_marks, shown_decimal
from .layout import HEAD_ROWS, Layout, find_layout
from .options import TableOptions
from .separators import BLANKS, find_separator, split_rows
from .table import Table, check_size, named

_MOST_HEAD_LINES = 10_000
_ENOUGH_HEAD_CHARACTERS = 200_000
_LEAST_HEAD_ROWS = 12


def read_text(path: Path, options: TableOptions) -> Table:
    encoding = options.get("encoding") or "utf-8-sig"
    head_lines = _head(_lines(path, encoding))
    separator = options.get("separator") or find_separator(head_lines, options.get("decimal"))
    head = list(split_rows(head_lines, separator))
    layout = find_layout(head, options.get("header"), aligned=separator == BLANKS)
    first_rows = list(layout.body(head[:-1] if len(head) > _LEAST_HEAD_ROWS else head))
    _refuse_cut_number(path, first_rows)

    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    usual = "," if separator == ";" else "."
    decimal = options.get("decimal") or shown_decimal(first_rows)
    if all(len(row.cells) == layout.fields for row in head if row.number == layout.first_row):
        cells = _read_regular(path, encoding, separator, decimal or usual, layout)
        if cells is not None:
            return named(cells, layout.names, decimal or usual)
    return read_rows(lambda: split_rows(_lines(path, encoding), separator), layout, decimal, usual)


def read_rows(rows: Callable[[], Iterable[Row]], layout: Layout, decimal: str | None, usual: str = ".") -> Table:
    """The table in ``rows()``, each of which is checked against the layout."""
    decimal = decimal or shown_decimal(layout.body(rows()))
    if not decimal:
        refuse_doubtful_marks(layout.body(rows()), usual)
        decimal = usual
    row_numbers = array("q")
    with io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="") as tidy:
        writer = csv.writer(tidy, delimiter=";")
        for row in layout.body(rows()):
            row_numbers.append(row.number)
            check_size(len(row_numbers), layout.fields)
            writer.writerow(row.cells)
        if not row_numbers:
            raise InputError("there are no rows of numbers below the header; check that the export finished")
        tidy.seek(0)
        cells = _parse(tidy.buffer, layout, sep=";", decimal=decimal)
    cells.index = pd.Index(np.asarray(row_numbers))
    return named(cells, layout.names, decimal)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with path.open(encoding=encoding, errors="replace") as file:
        for number, line in enumerate(iter(partial(file.readline, limits.LINE_LENGTH.most + 1), ""), start=1):
            if "\0" in line:
                raise InputError(f"row {number} is not {encoding.removesuffix('-sig')} text; save the table as "
                                 "CSV in UTF-8, or give its encoding, such as encoding='utf-16'")  # fmt: skip
            limits.LINE_LENGTH.check(len(line), "a line")
            yield line


def _head(lines: Iterable[str]) -> list[str]:
    """The lines that settle the layout: fewer of a wide table, and more under a long preamble."""
    head: list[str] = []
    rows = characters = 0
    for line in lines:
        head.append(line)
        if re.search(r"(?<![\w.])\d", line) and not is_comment([line.lstrip()]):
            rows += 1
        characters += len(line)
        enough = rows >= (_LEAST_HEAD_ROWS if characters > _ENOUGH_HEAD_CHARACTERS else HEAD_ROWS)
        if enough or len(head) >= _MOST_HEAD_LINES or characters > limits.LINE_LENGTH.most:
            break
    if not head:
        raise InputError("the file is empty; check that the export finished")
    return head


def _parse(source: Path | Any, layout: Layout, **dialect: Any) -> pd.DataFrame:
    # Only an empty cell is missing, so that a row of NaN is not taken for an empty row.
    frame: pd.DataFrame = pd.read_csv(
        source,
        names=range(layout.fields),
        na_values=[""],
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        compression=None,
        **dialect,
    )
    return frame


def _read_regular(path: Path, encoding: str, separator: str, decimal: str, layout: Layout) -> pd.DataFrame | None:
    """The cells, or None unless every row is whole and has plain numbers where the first rows do."""
    most_rows = min(limits.ROWS.most, limits.CELLS.most // layout.fields)
    try:
        cells = _parse(
            path.absolute(),
            layout,
            sep=r"\s+" if separator == BLANKS else separator,
            skipinitialspace=True,
            decimal=decimal,
            skiprows=layout.first_row - 1,
            nrows=most_rows + 1,
            encoding=encoding,
            encoding_errors="replace",
        )
    except pd.errors.ParserError:
        return None
    check_size(len(cells), layout.fields)
    dtypes = list(cells.dtypes)
    if not isinstance(cells.index, pd.RangeIndex) or any(dtypes[k].kind not in "iuf" for k in layout.numeric):
        return None
    cells.index += layout.first_row
    if cells[layout.width - 1].hasnans:
        cells = cells.dropna(how="all")
    return None if cells.empty or cells[layout.width - 1].hasnans else cells


def _refuse_cut_number(path: Path, first_rows: list[Row]) -> None:
    """Refuse a file of fixed-format numbers that ends, with no line end, in a shorter one."""

    def form(text: str) -> str:
        """The shape of a number's digits from its decimal mark on."""
        fraction = re.search(r"\.[0-9]*([eE][-+]?[0-9]*)?$", text[-64:])
        return re.sub("[0-9]", "0", fraction[0]).replace("-", "+") if fraction else ""

    forms = {form(row.cells[-1]) for row in first_rows[:-1]}
    if len(first_rows) < _LEAST_HEAD_ROWS or len(forms) > 1:
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        last = re.search(rb"[-+0-9.eE]*[0-9][-+0-9.eE]*\Z", file.read())
    whole = forms.pop()
    if last and (cut := form(last[0].decode())) != whole and whole.startswith(cut):
        raise InputError(f"the last row ends in {last[0].decode()!r}, which is shorter than the numbers above it; "
                         "copy the file again, or end the line if the number is whole")  # fmt: skip
