"""From a path to a table of numbers."""

import csv
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Unpack

import pandas as pd

from ... import limits
from ...errors import InputError
from . import binary
from .options import TableOptions, check_options
from .table import Columns, Table
from .text import read_text

_READERS = {
    ".npy": binary.read_npy,
    ".npz": binary.read_npz,
    ".parquet": binary.read_parquet,
    ".pq": binary.read_parquet,
    ".xlsx": binary.read_xlsx,
    ".xlsm": binary.read_xlsx,
}
_NOT_READ = {
    **dict.fromkeys((".xls", ".ods", ".numbers"), "save the sheet as .xlsx or CSV"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zip"), "unpack it first"),
    **dict.fromkeys((".pkl", ".pickle", ".pt", ".pth"), "nothing is unpickled, so save the array with numpy.save"),
    **dict.fromkeys((".json", ".jsonl", ".mat", ".h5", ".onnx", ".nnet"), "give a table: CSV, .npy, Parquet or .xlsx"),
}


def load_table(
    path: str | os.PathLike[str], columns: Columns | None = None, **options: Unpack[TableOptions]
) -> pd.DataFrame:
    """The numbers in a CSV, TSV, aligned text, .npy, .npz, Parquet or .xlsx file, as float64, one row a sample.

    ``columns`` are names, or numbers from 0; by default, every column of numbers. Without a header the columns are
    labelled 0, 1, 2... Arrays of images are flattened in C order.

    The layout is worked out from the file. Where it is ambiguous, the error names the option that settles it:
    ``header`` (True or False), ``separator`` (a space for aligned text), ``decimal`` ("." or ","), ``encoding``
    (UTF-8 by default), ``sheet`` for a workbook, or ``array`` for a .npz file.
    """
    with reading(path) as file:
        table = read_table(file, options)
        positions = table.number_columns() if columns is None else table.find(columns, "columns=")
        return table.numbers(positions, "columns=")


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Check that ``path`` is a file to read, and put its name in front of any refusal."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"the path is a {type(path).__name__}; give a file's name (arrays need no loading)")
    file = Path(path)
    name = str(file) if str(file).isprintable() else repr(str(file))
    try:
        file = file.expanduser()
        if not file.is_file():
            raise InputError(f"{'it is not a regular file' if file.exists() else 'no such file'}; check the path")
        limits.FILE_BYTES.check(file.stat().st_size, "the file")
        yield file
    except InputError as error:
        raise type(error)(f"{name}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}; check that the file can be read") from error
    except UnicodeError as error:
        raise InputError(f"{name}: {error}; give the encoding that the file has") from error
    except (csv.Error, pd.errors.ParserError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{name}: it is not a table ({cause}); look for a quotation mark left open") from error


def read_table(file: Path, options: TableOptions) -> Table:
    check_options(options)
    suffix = file.suffix.lower()
    if suffix in _NOT_READ:
        raise InputError(f"{suffix} files are not read as tables; {_NOT_READ[suffix]}")
    return _READERS.get(suffix, read_text)(file, options)
