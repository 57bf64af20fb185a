"""A report as plain text, as JSON and as CSV."""

import csv
import json
import math
import numbers
import shutil
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from .. import __version__
from ..names import printable
from .section import Report, Table
from .wording import number

FORMAT_VERSION = 1
_WIDEST_LINE = 110
_FORMULA_STARTS = ("=", "+", "-", "@")


def cells(table: Table) -> list[list[str]]:
    """The heading and the rows that are shown."""
    assert table.shown is not None
    return [list(map(_cell, row)) for row in (table.shown.columns, *table.shown.itertuples(index=False))]


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return number(value) if value is None or isinstance(value, float) else printable(value)


def aligned(table: Table) -> str:
    rows = cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join([table.title, *lines])


def paragraph(text: str, bullet: str = "") -> str:
    width = min(shutil.get_terminal_size((_WIDEST_LINE, 0)).columns, _WIDEST_LINE)
    return textwrap.fill(
        printable(text),
        width,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_long_words=False,
        break_on_hyphens=False,
    )


def as_text(report: Report) -> str:
    """The verdict comes last, where a terminal leaves it in view."""
    section = report.section
    tables = [aligned(table) for table in section.tables if table.shown is not None]
    points = "\n".join(paragraph(point, "- ") for point in section.verdict)
    return "\n\n".join([*tables, paragraph(" ".join(section.method)), f"Verdict\n{points}"])


def as_json(report: Report, files: Iterable[str] = ()) -> str:
    section = report.section
    tables = [table for table in (report.layers, *section.tables) if table and table.shown is not None]
    document = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "section": section.name,
        "subject": report.subject,
        "verdict": " ".join(section.verdict),
        "method": " ".join(section.method),
        **section.results,
        "tables": {table.name: table.values.to_dict("records") for table in tables},
        "metrics": section.metrics,
        "gates": [asdict(gate) | {"passed": gate.passed} for gate in report.gates],
        "settings": report.settings,
        "command": report.command,
        "files": list(files),
    }
    return json.dumps(_strict(document), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    """NaN becomes null. Infinity becomes a string, since null would pass for small in a comparison."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def as_csv(table: pd.DataFrame) -> bytes:
    words = table.select_dtypes(exclude=["number", "bool"])
    safe = table.assign(**{str(name): column.map(_as_text_cell) for name, column in words.items()})
    text: str = safe.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    return text.encode()


def _as_text_cell(value: Any) -> Any:
    """A spreadsheet takes what follows an apostrophe as text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
