"""Finding the header and the first row of numbers among the first rows of a sheet or a text file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from ... import limits
from ...errors import InputError
from .cells import Row, is_comment, is_number, is_value, is_word

HEAD_ROWS = 100
"""How many rows with numbers settle the layout."""

_RULE = re.compile(r"[-=_+:| ]{3,}")
_UNIT = re.compile(r"[(\[].*[)\]]|.*[/%°].*|-|[kmuµn]?(?:m|s|g|V|A|W|N|Pa|Hz)|rad|deg|K|C|h|min|bar|rpm|ft|units?")


@dataclass(frozen=True)
class Layout:
    first_row: int
    names: list[str] | None
    fields: int
    """The cells in a usual row, with the empty ones that trailing separators make."""
    width: int
    """The cells that every row must have."""
    numeric: list[int]
    """The columns that hold numbers in most of the first rows."""

    def body(self, rows: Iterable[Row]) -> Iterator[Row]:
        """The rows of the table, each with `fields` cells, without empty rows, comments or a footer of text."""
        footer: Row | None = None
        for row in rows:
            if row.number < self.first_row or not any(row.cells) or self._is_comment(row):
                continue
            if self._is_prose(row):
                footer = footer or row
                continue
            if footer:
                raise InputError(f"row {footer.number} is text amid the numbers; delete it, or start it with #")
            if len(row.cells) < self.width or (len(row.cells) > self.fields and row.reach > self.width):
                raise InputError(f"row {row.number} has {row.reach} cell{'s' * (row.reach > 1)}, not {self.width} "
                                 f"(column {min(row.reach, self.width)} is the first that differs); complete or "
                                 "delete the row, and put quotes round a cell that holds the separator")  # fmt: skip
            yield Row(row.number, (row.cells + [""] * (self.fields - len(row.cells)))[: self.fields])

    def _is_comment(self, row: Row) -> bool:
        return is_comment(row.cells) and (self.numeric[0] == 0 or len(row.cells) != self.fields)

    def _is_prose(self, row: Row) -> bool:
        """Whether a row is words where the table has numbers, and too unlike its rows to be a damaged one."""
        if self.width == 1 or self.numeric[0] != 0 or not is_word(row.cells[0]) or not row.cells[0][0].isalpha():
            return False
        return row.reach != self.width and sum(map(is_value, row.cells)) <= row.reach // 2


def find_layout(head: list[Row], header: bool | None, aligned_lines: Sequence[str] = ()) -> Layout:
    """The layout of a table that starts with ``head``. If it is aligned text, give its lines too."""
    rows = [row for row in head if any(row.cells) and not is_comment(row.cells)]
    sample = [row for row in reversed(rows) if any(map(is_number, row.cells))]
    sample = sample[: max(3, len(sample) // 2 + 1)]
    if not sample:
        raise InputError("no row of numbers was found; check that it is the right file, and that its cells are "
                         "plain numbers, or give separator=")  # fmt: skip
    fields = _commonest(sample, lambda row: len(row.cells))
    limits.COLUMNS.check(fields, "the table")
    sample = [row for row in sample if len(row.cells) == fields]
    reach = _commonest(sample, lambda row: row.reach)
    counts = [sum(is_number(row.cells[k]) for row in sample) for k in range(fields)]
    most = max(counts)
    numeric = [k for k in range(fields) if 2 * counts[k] > most]
    shape = _Shape(fields, reach, numeric, aligned_lines)

    anchor = next((k for k, row in enumerate(rows) if shape.is_plainly_data(row)), rows.index(sample[-1]))
    names = None if header is False else shape.header_among(rows[:anchor])
    below = [row for row in rows if not names or row.number > names.number]
    start = next(k for k, row in enumerate(below) if row is rows[anchor] or shape.may_be_data(row))
    body = below[start:]
    if not names and header is not False:
        above = next((row for row in reversed(head) if row.number < body[0].number and any(row.cells)), None)
        names = shape.header_from(above, body) if above else None
        if not names and (header or _starts_with_column_numbers(body, numeric)):
            names, body = body[0], body[1:]
    if not body:
        raise InputError("there are no rows below the header; check that the export finished")
    width = max(reach, names.reach if names else 0)
    fields = max(fields, width)
    return Layout(body[0].number, (names.cells + [""] * fields)[:fields] if names else None, fields, width, numeric)


@dataclass(frozen=True)
class _Shape:
    """What the rows of numbers look like, and so what the rows above them can be."""

    fields: int
    reach: int
    numeric: list[int]
    aligned_lines: Sequence[str]

    @property
    def aligned(self) -> bool:
        """Whether spaces separate the cells, so that a title has several cells too."""
        return bool(self.aligned_lines)

    def in_numeric_columns(self, row: Row) -> list[str]:
        return [row.cells[k] if k < len(row.cells) else "" for k in self.numeric]

    def is_plainly_data(self, row: Row) -> bool:
        only_values = any(map(is_number, row.cells)) and not any(map(is_word, row.cells))
        return only_values or all(map(is_number, self.in_numeric_columns(row)))

    def may_be_data(self, row: Row) -> bool:
        """Whether a row is to be read, and its bad cells reported, rather than passed over as a title."""
        if self.numeric[0] == 0 and is_word(row.cells[0]) and row.reach != self.reach:
            return False
        cells = self.in_numeric_columns(row)
        values = sum(map(is_value, cells))
        return values > 0 and not (self.aligned and row.reach != self.reach and values < sum(map(is_word, row.cells)))

    def fits_as_names(self, row: Row) -> bool:
        cells = self.in_numeric_columns(row)
        words = sum(map(is_word, cells))
        if not words or any(map(is_number, cells)) or _RULE.fullmatch("".join(row.cells)):
            return False
        if self.aligned:
            return row.reach == self.reach
        return row.reach >= self.reach > 1 or (len(row.cells) == self.fields and words >= min(2, len(cells)))

    def header_among(self, rows: list[Row]) -> Row | None:
        """The row of names, which may have group names above it and units below."""

        def merit(row: Row) -> tuple[bool, bool, int, int]:
            names = [cell for cell in row.cells if cell]
            units = 2 * sum(bool(_UNIT.fullmatch(name)) for name in names) > len(names)
            return row.reach <= self.fields, not units, len(set(names)), row.number

        fitting = [row for row in rows if self.fits_as_names(row)]
        return max((row for row in fitting if row.number >= fitting[-1].number - 2), key=merit, default=None)

    def header_from(self, above: Row, body: list[Row]) -> Row | None:
        """Names in the row ``above`` the numbers: a comment, as NumPy writes, or one name short, as R does."""
        if is_comment(above.cells):
            cells = [above.cells[0].lstrip("#%/ "), *above.cells[1:]]
            row = Row(above.number, cells[1:] if self.aligned and not cells[0] else cells)
            return row if row.reach == self.reach > 1 and self.fits_as_names(row) else None
        if any(map(is_number, above.cells)) or _RULE.fullmatch("".join(above.cells)):
            return None
        if above.reach == self.reach - 1 > 0 and self.starts_with_index(above, body):
            return Row(above.number, ["", *above.cells])
        if not self.aligned and sum(map(bool, above.cells)) > 1 and above.number == body[0].number - 1:
            raise InputError(f"row {above.number} has {above.reach} names but row {body[0].number} has "
                             f"{body[0].reach} cells; name every column and put quotes round numbers that hold "
                             "commas, or give header=False if it is a title")  # fmt: skip
        return None

    def starts_with_index(self, names: Row, body: list[Row]) -> bool:
        first = [row.cells[0] for row in body if len(row.cells) == self.fields]
        if self.aligned:
            set_apart = self.aligned_lines[names.number - 1].startswith((" ", "\t", '"'))
            return set_apart and all(map(str.isdecimal, first)) and len(set(first)) == len(first) > 1
        counts_rows = any(first == [str(k + base) for k in range(len(first))] for base in (0, 1))
        return counts_rows and len(first) > 1 and names.reach > 1


def _starts_with_column_numbers(body: list[Row], numeric: list[int]) -> bool:
    """Whether the first row is a header of numbers, such as pandas' 0,1,2. Refuses if it may be either."""
    first = body[0]
    below = [row.cells for row in body[1:] if len(row.cells) > numeric[-1]]
    columns = [k for k in range(first.reach) if first.cells[k].isdecimal() and len(first.cells[k]) < 10]
    if not below or not columns or not set(numeric[1:]) <= set(columns):
        return False
    values = [int(first.cells[k]) for k in columns]
    from_zero = values == list(range(len(values)))
    if not first.cells[0] and from_zero and all(cells[0] for cells in below):
        return True
    if numeric[0] not in columns:
        return False
    fractional = [not any(cells[k].lstrip("-").isdecimal() for cells in below) for k in numeric]
    if from_zero and len(values) > 3 and all(fractional):
        return True
    steps = {later - earlier for earlier, later in pairwise(values)}
    evenly_spaced = len(values) > 2 and len(steps) == 1 and steps != {0}
    if (from_zero and (len(values) > 2 or any(fractional))) or (evenly_spaced and all(fractional) and len(below) > 4):
        raise InputError(f"row {first.number} ({', '.join(first.cells[:4])}) may be column names or numbers; "
                         "give header=True for names or header=False for numbers")  # fmt: skip
    return False


def _commonest(rows: list[Row], size: Callable[[Row], int]) -> int:
    """The size of the rows that hold most of the numbers."""
    numbers: Counter[int] = Counter()
    for row in rows:
        numbers[size(row)] += sum(map(is_number, row.cells))
    return numbers.most_common(1)[0][0]
