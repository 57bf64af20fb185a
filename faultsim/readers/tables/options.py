"""The options that settle what a file leaves open."""

from typing import TypedDict

from ... import checks
from ...errors import InputError


class TableOptions(TypedDict, total=False):
    """Each is worked out from the file when it is left out or None."""

    header: bool | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    sheet: str | None
    array: str | None


def check_options(options: TableOptions) -> None:
    for name in options:
        checks.one_of(name, "an option's name", TableOptions.__annotations__)
    checks.one_of(options.get("header"), "header", (None, True, False))
    checks.one_of(options.get("decimal"), "decimal", (None, ".", ","))
    try:
        "?".encode(options.get("encoding") or "utf-8")
    except (LookupError, TypeError) as error:
        raise InputError(f"encoding is {options['encoding']!r}; give a name such as 'utf-16' or 'cp1252'") from error
    separator = options.get("separator")
    if separator is not None and (not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"separator is {separator!r}; give one character, or a space for aligned text")
