"""Delimited and aligned text. pandas reads a regular table at once; any other is first tidied row by row."""

import csv
import io
import re
from array import array
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from ... import limits
from ...errors import InputError
from .cells import Row, is_comment, refuse_doubtful_marks, shown_decimal, to_number
from .layout import HEAD_ROWS, Layout, find_layout
from .options import TableOptions
from .separators import BLANKS, find_separator, split_rows
from .table import Table, check_size, named

_MOST_HEAD_LINES = 10_000
_ENOUGH_HEAD_CHARACTERS = 200_000
_LEAST_HEAD_ROWS = 12
_ROWS_OF_A_FORMAT = 10

# Before 3.1, pandas ends a number at a NUL byte, and drops the extra cells of a row that starts one of its chunks.
_LAX_PANDAS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)


def read_text(path: Path, options: TableOptions) -> Table:
    encoding = options.get("encoding") or "utf-8-sig"
    head_lines = _head(_lines(path, encoding))
    separator = options.get("separator") or find_separator(head_lines, options.get("decimal"))
    head = list(split_rows(head_lines, separator))
    layout = find_layout(head, options.get("header"), head_lines if separator == BLANKS else ())
    first_rows = list(layout.body(head[:-1]))  # The last may stop inside a quoted cell.
    _refuse_too_many_lines(path, layout)
    _refuse_cut_number(path, first_rows)

    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    usual = "," if separator == ";" else "."
    decimal = options.get("decimal") or shown_decimal(first_rows)
    if first_rows:
        cells = _read_regular(path, encoding, separator, decimal or usual, layout, first_rows[0])
        if cells is not None:
            return named(cells, layout.names, decimal or usual)
    return read_rows(partial(_rows, path, encoding, separator), layout, decimal, usual)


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
        cells = _parse(tidy.buffer, layout, sep=";", decimal=decimal, low_memory=False)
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


def _rows(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    """Every row. An empty line is added at the end: only a quotation mark left open can swallow it."""
    last = Row(0, [])
    for last in split_rows(chain(_lines(path, encoding), ["\n"]), separator):
        yield last
    if last.cells:
        raise InputError(f"row {last.number}, column {len(last.cells) - 1}: a quotation mark is never closed; close it")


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


def _parse(source: Path | BinaryIO, layout: Layout, **dialect: Any) -> pd.DataFrame:
    # Only an empty cell is missing, so that a row of NaN is not taken for an empty row.
    frame: pd.DataFrame = pd.read_csv(
        source,
        names=range(layout.fields),
        na_values=[""],
        keep_default_na=False,
        skip_blank_lines=False,
        compression=None,
        **dialect,
    )
    return frame


def _read_regular(
    path: Path, encoding: str, separator: str, decimal: str, layout: Layout, first: Row
) -> pd.DataFrame | None:
    """The cells, or None unless every row is whole and has plain numbers where the first rows do."""
    if _LAX_PANDAS and _count(path, b"\0"):
        return None
    types: dict[int, type] = dict.fromkeys(range(layout.width), str) | dict.fromkeys(layout.numeric, float)
    try:
        # Each of nrows, usecols, comment and low_memory=False would keep pandas from reading on several threads.
        cells = _parse(
            path.absolute(),
            layout,
            sep=r"\s+" if separator == BLANKS else separator,
            decimal=decimal,
            dtype=dict.fromkeys(range(layout.fields), float) | types,
            skiprows=first.number - 1,
            encoding=encoding,
            encoding_errors="replace",
            low_memory=not _LAX_PANDAS,
        )
    except ValueError:
        return None
    check_size(len(cells), layout.fields)
    if cells.empty or not isinstance(cells.index, pd.RangeIndex):
        return None
    # pandas counts the lines of an untidy preamble in its own way.
    expected = [to_number(first.cells[k], decimal) for k in layout.numeric]
    if not np.allclose(cells.iloc[0].to_numpy()[layout.numeric].astype(float), expected, rtol=1e-12, atol=0):
        return None
    cells.index += first.number
    last = layout.width - 1
    if last and cells[last].hasnans:
        cells = cells.dropna(how="all")
    return None if cells[last].hasnans else cells


def _refuse_too_many_lines(path: Path, layout: Layout) -> None:
    """Count the lines of a file so large that reading it might take far more memory than the limits allow."""
    most_rows = min(limits.ROWS.most, limits.CELLS.most // layout.fields)
    if path.stat().st_size > 4 * most_rows:
        check_size(_count(path, b"\n") - layout.first_row + 1, layout.fields)


def _count(path: Path, byte: bytes) -> int:
    with path.open("rb") as file:
        return sum(block.count(byte) for block in iter(partial(file.read, 2**20), b""))


def _refuse_cut_number(path: Path, first_rows: list[Row]) -> None:
    """Refuse a file of fixed-format numbers that ends, with no line end, in a shorter one."""

    def form(text: str) -> str:
        """The shape of a number's digits from its decimal mark on."""
        fraction = re.search(r"\.[0-9]*([eE][-+]?[0-9]*)?$", text[-64:])
        return re.sub("[0-9]", "0", fraction[0]).replace("-", "+") if fraction else ""

    forms = {form(row.cells[-1]) for row in first_rows}
    if len(first_rows) < _ROWS_OF_A_FORMAT or len(forms) > 1:
        return
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 64))
        last = re.search(rb"[-+0-9.eE]*[0-9][-+0-9.eE]*\Z", file.read())
    whole = forms.pop()
    if last and (cut := form(last[0].decode())) != whole and whole.startswith(cut):
        raise InputError(f"the last row ends in {last[0].decode()!r}, which is shorter than the numbers above it; "
                         "copy the file again, or end the line if the number is whole")  # fmt: skip
