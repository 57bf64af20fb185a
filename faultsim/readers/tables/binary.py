"""NumPy, Parquet and Excel files. Sizes that a file declares are checked before anything is unpacked."""

import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from ... import limits
from ...errors import FaultsimError, InputError, import_optional
from ..npy import read_header
from .cells import Row, is_number
from .layout import HEAD_ROWS, find_layout
from .options import TableOptions
from .table import Table, check_size, listing
from .text import read_rows


@contextmanager
def _refusing_damage(kind: str) -> Iterator[None]:
    """These libraries raise nearly every type of exception on a damaged file."""
    try:
        yield
    except FaultsimError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:100] or type(error).__name__
        raise InputError(f"it is damaged, or not {kind} file ({cause!r}); save or copy it again") from error


def _choose(names: list[str], wanted: str | None, option: str) -> str:
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted in names:
        return str(wanted)
    if not names:
        raise InputError(f"it holds no {option} of numbers; check that it is the right file")
    fault = f"it holds {len(names)} {option}s" if wanted is None else f"it has no {option} {wanted!r}"
    raise InputError(f"{fault}; give {option}= one of {listing(names)}")


def _check_unpacked_size(archive: zipfile.ZipFile) -> None:
    limits.FILE_BYTES.check(sum(member.file_size for member in archive.infolist()), "unpacked")


def read_npy(path: Path, options: TableOptions) -> Table:
    with _refusing_damage("a .npy"), path.open("rb") as file:
        return _read_array(file, path.stat().st_size)


def array_names(path: Path) -> list[str]:
    with _refusing_damage("a .npz"), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_npz(path: Path, options: TableOptions) -> Table:
    name = _choose(array_names(path), options.get("array"), "array") + ".npy"
    with _refusing_damage("a .npz"), zipfile.ZipFile(path) as archive, archive.open(name) as file:
        _check_unpacked_size(archive)
        table = _read_array(file, archive.getinfo(name).file_size)
        file.read()  # The checksum is tested at the end of the member.
        return table


def _read_array(file: IO[bytes], size: int) -> Table:
    shape, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError("it holds pickled objects, which are never loaded; save array.astype(float) instead")
    if not shape or not math.prod(shape):
        raise InputError(f"the array has shape {shape}; save one row a sample")
    check_size(shape[0], math.prod(shape[1:]) * len(dtype.names or "."))
    if (declared := file.tell() + math.prod(shape) * dtype.itemsize) != size or not dtype.itemsize:
        raise InputError(f"it has {size:,} bytes but its header declares {declared:,}; save or copy it again")
    file.seek(0)
    array = np.lib.format.read_array(file, allow_pickle=False)
    array = array.astype(dtype.newbyteorder("="), copy=False)
    return Table(pd.DataFrame(array if dtype.names else array.reshape(len(array), -1), copy=False))


def read_parquet(path: Path, options: TableOptions) -> Table:
    parquet = import_optional("pyarrow.parquet", "pyarrow", "Reading Parquet")
    with _refusing_damage("a Parquet"), parquet.ParquetFile(path.absolute(), page_checksum_verification=True) as file:
        metadata = file.metadata
        check_size(metadata.num_rows, metadata.num_columns)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        limits.FILE_BYTES.check(sum(group.total_byte_size for group in groups), "unpacked")
        frame = file.read().to_pandas()
        if frame.empty:
            raise InputError("the table is empty; check that the export finished")
        return Table(frame.reset_index(drop=True))


def read_xlsx(path: Path, options: TableOptions) -> Table:
    openpyxl = import_optional("openpyxl", "openpyxl", "Reading .xlsx")
    with _refusing_damage("an .xlsx"), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles, which hold no numbers.
        _check_unpacked_size(zipfile.ZipFile(file))
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            wanted = options.get("sheet")
            names = [sheet.title for sheet in book.worksheets if wanted is not None or _shows_numbers(sheet)]
            rows = list(_sheet_rows(book[_choose(names, wanted, "sheet")]))
    width = max((len(row.cells) for row in rows), default=0)
    check_size(len(rows), width)

    def padded() -> Iterator[Row]:
        return (Row(number, cells + [""] * (width - len(cells))) for number, cells in rows)

    layout = find_layout(list(islice(padded(), 2 * HEAD_ROWS)), options.get("header"))
    return read_rows(padded, layout, options.get("decimal"))


def _shows_numbers(sheet: Any) -> bool:
    cells = (cell for row in islice(_sheet_rows(sheet), 2 * HEAD_ROWS) for cell in row.cells)
    return sheet.sheet_state == "visible" and any(map(is_number, cells))


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    """The rows that are not empty, as text. Floats keep every digit."""
    sheet.reset_dimensions()  # Some writers declare too small a range, which would lose rows.
    cells_read = 0
    for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells_read += len(values) or 1
        limits.SHEET_CELLS.check(cells_read, "the sheet")
        row = Row(number, ["" if value is None else str(value).strip() for value in values])
        if row.reach:
            yield Row(number, row.cells[: row.reach])
