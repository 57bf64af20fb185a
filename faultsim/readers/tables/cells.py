"""What the text of a cell is: a number, a damaged number, or a word."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from ...errors import InputError

_GROUP_MARKS = {".": ",' \u00a0\u202f\u2019", ",": ".' \u00a0\u202f\u2019"}
_MINUS = "\u2212"
_DECIMAL_VOTES = 200


def _number_pattern(decimal: str) -> re.Pattern[str]:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_GROUP_MARKS[decimal]}][0-9]{{3}})+"
    fraction = r"\.[0-9]*" if decimal == "." else ",[0-9]+"  # "1," is a number and a separator.
    digits = f"(?:[0-9]+|{grouped})(?:{fraction})?"
    return re.compile(rf"[-+{_MINUS}]?(?:{digits}|[{decimal}][0-9]+)(?:[eEdD][-+{_MINUS}]?[0-9]+)?")


_NUMBER = {decimal: _number_pattern(decimal) for decimal in _GROUP_MARKS}
_TO_PYTHON = {
    decimal: str.maketrans({decimal: ".", _MINUS: "-", "d": "e", "D": "e"} | dict.fromkeys(marks, ""))
    for decimal, marks in _GROUP_MARKS.items()
}
_TRUTH = {"true": 1.0, "false": 0.0}
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_MISSING = re.compile(rf"[-+]?(?:nan|inf|infinity)|n/?a|<na>|null|none|\?|{_SPREADSHEET_ERROR.pattern}", re.IGNORECASE)
_DECORATED = re.compile(r"[^\w\s]{0,3} ?(\d[\d.,]*)(?:[eE][-+]?\d*)? ?(?:[^\w\s]{1,2}|[^\W\d]{1,3})?")
_QUALIFIED = re.compile(r"[^\W\d]+\.? [-+]?\d+[.,]\d+")


class Row(NamedTuple):
    """A row's cells, stripped, and its number as an editor or a spreadsheet shows it."""

    number: int
    cells: list[str]

    @property
    def reach(self) -> int:
        """The number of cells up to the last that is not empty."""
        return next((k for k in range(len(self.cells), 0, -1) if self.cells[k - 1]), 0)


def is_number(cell: str) -> bool:
    """Whether ``cell`` is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether ``cell`` stands for a number, even one that cannot be read, such as NaN, (1.5), 12 kg or about 1.5."""
    if is_number(cell) or _MISSING.fullmatch(cell) or _QUALIFIED.fullmatch(cell):
        return True
    decorated = _DECORATED.fullmatch(unicodedata.normalize("NFKC", cell))
    return decorated is not None and is_number(decorated[1].rstrip(","))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_value(cell)


def is_comment(cells: list[str]) -> bool:
    """Whether a row is a comment or a code fence. ``#N/A`` is neither, nor a spreadsheet's ``####`` beside numbers."""
    first = cells[0] if cells else ""
    too_narrow = first.startswith("##") and not first.strip("#") and any(map(is_number, cells))
    return first.startswith(("#", "%", "//", "```")) and not too_narrow and not _SPREADSHEET_ERROR.fullmatch(first)


def to_number(cell: str, decimal: str) -> float:
    """The value of ``cell``, or NaN if it has none."""
    if _NUMBER[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal]))
    return _TRUTH.get(cell.lower(), float("nan"))


def shown_decimal(rows: Iterable[Row]) -> str | None:
    """The decimal mark of the first numbers that can be read in only one way, if there are any."""
    marked = (cell for row in rows for cell in row.cells if "." in cell or "," in cell)
    readings = ([mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)] for cell in marked)
    votes = Counter(islice((marks[0] for marks in readings if len(marks) == 1), _DECIMAL_VOTES))
    return votes.most_common(1)[0][0] if votes else None


def refuse_doubtful_marks(rows: Iterable[Row], usual: str) -> None:
    """Refuse a number such as 1,234 whose mark is not the ``usual`` decimal mark, and so may group thousands."""
    mark = "," if usual == "." else "."
    for row in rows:
        for column, cell in enumerate(row.cells):
            if mark in cell and is_number(cell):
                raise InputError(f"row {row.number}, column {column}: {cell!r} is {to_number(cell, mark):g} with "
                                 f"decimal={mark!r} and {to_number(cell, usual):g} with decimal={usual!r}; "
                                 "give the one that is meant")  # fmt: skip
