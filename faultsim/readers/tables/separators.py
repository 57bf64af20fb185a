"""Splitting lines into cells, and finding the separator that does it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from ...errors import InputError
from .cells import Row, is_comment, is_number, is_word

BLANKS = " "
"""As a separator: any run of spaces and tabs."""

ONE_COLUMN = "\x1f"
"""A separator that no line holds."""

_CANDIDATES = ("\t", ";", "|", BLANKS, ",")  # On a tie the comma comes last: it may be a decimal mark.
_VOTING_LINES = 25
_VOTING_CHARACTERS = 500


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    if separator == ONE_COLUMN:  # Unlike an empty line, this is how a missing value is written.
        lines = ("NaN" if line.strip() == '""' else line for line in lines)
    # A quotation mark in a comment must not swallow the lines below it.
    lines = (line.replace(f'{separator}"', separator) if line.startswith(("# ", "% ")) else line for line in lines)
    for number, cells in enumerate(csv.reader(lines, delimiter=separator, skipinitialspace=True), start=1):
        yield Row(number, [cell.strip() for cell in cells])


def find_separator(lines: list[str], decimal: str | None) -> str:
    """The separator that most of the first ``lines`` of a file vote for."""
    if declared := re.fullmatch(r'"?sep=(.)"?\n', lines[0]):
        return declared[1]
    filled = [(number, line.strip()) for number, line in enumerate(lines, start=1) if line.strip()]
    filled = [(number, line) for number, line in filled if not is_comment([line])]
    votes: Counter[str] = Counter()
    for _, line in reversed(filled[-_VOTING_LINES:]):
        votes += _vote(line[:_VOTING_CHARACTERS])
    separator = votes.most_common(1)[0][0] if votes else ONE_COLUMN
    return _comma_or_one_column(filled, decimal) if separator == "," else separator


def _vote(line: str) -> Counter[str]:
    """A vote a digit, for the separator that puts most of the line's digits into numbers."""

    def merit(separator: str) -> tuple[int, int]:
        cells = next(split_rows([line], separator)).cells
        digits = sum(character.isdigit() for cell in cells if is_number(cell) for character in cell)
        return digits, -sum(map(is_word, cells))

    splitting = [mark for mark in _CANDIDATES if len(next(split_rows([line], mark)).cells) > 1]
    best = max(splitting, key=merit, default=ONE_COLUMN)
    return Counter({best: merit(best)[0]})


def _comma_or_one_column(filled: list[tuple[int, str]], decimal: str | None) -> str:
    """Tell lines such as ``1,5`` that hold two numbers from those that hold one."""
    start = next((k for k, (_, line) in enumerate(filled) if is_number(line)), None)
    if start is None or any("," in line and not is_number(line) for _, line in filled[start:]):
        return ","
    number, line = next(((number, line) for number, line in filled[start:] if "," in line), filled[start])
    if start:
        above_number, above = filled[start - 1]
        if len(next(split_rows([above], ",")).cells) > 1:
            return ","
        if above_number == filled[start][0] - 1:
            return ONE_COLUMN
    if decimal == "," or any(re.search(",0[0-9]", line) for _, line in filled[start:]):
        return ONE_COLUMN
    raise InputError(f"row {number}: {line!r} may be one number or several columns; add a row of column names, "
                     "or give separator=',' for columns or decimal=',' for a decimal comma")  # fmt: skip
