"""NumPy, Parquet and Excel files, the limits, and data for a network."""

import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pytest

import faultsim as fs
from faultsim import limits

FRAME = pd.DataFrame({"a": [0.1, -2.5e-9, 1234.567], "b": [1.0, 2.0, 7.0], "y": [0.5, 0.25, 1.5], "class": [0.0, 1, 1]})
NET = fs.Network.random([2, 3, 1])
WRITERS = {
    "csv": lambda path: FRAME.to_csv(path, index=False),
    "npy": lambda path: np.save(path, FRAME),
    "npz": lambda path: np.savez_compressed(path, FRAME),
    "parquet": FRAME.to_parquet,
    "xlsx": FRAME.to_excel,
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("kind", WRITERS)
def test_every_kind_of_file(kind):
    WRITERS[kind](f"t.{kind}")
    expected = pd.DataFrame(FRAME.to_numpy()) if kind.startswith("np") else FRAME
    pd.testing.assert_frame_equal(fs.load_table(f"t.{kind}"), expected, check_exact=True)


@pytest.mark.parametrize(("order", "dtype"), [("C", "u1"), ("F", ">f4")])
def test_images_are_flattened_in_c_order(order, dtype):
    np.save("t.npy", np.arange(24).reshape(2, 3, 4).astype(dtype, order=order))
    assert fs.load_table("t.npy").to_numpy().tolist() == [list(range(12)), list(range(12, 24))]


def test_record_array_keeps_its_names():
    np.save("t.npy", FRAME.to_records(index=False))
    pd.testing.assert_frame_equal(fs.load_table("t.npy"), FRAME)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, 1]), "pickled"),
        (np.array([[1, 2], [3, np.nan]]), "row 1, column 1"),
        (np.array([1j]), "row 0, column 0"),
        (np.zeros((0, 3)), "shape"),
        (np.array(["cat"]), "none of the columns"),
    ],
)
def test_arrays_that_are_not_numbers(array, message):
    np.save("t.npy", array)
    with pytest.raises(fs.InputError, match=message):
        fs.load_table("t.npy")


def test_parquet_leaves_out_index_dates_and_text():
    FRAME.assign(day=pd.Timestamp(0), note="x").astype({"b": "Int64"}).set_axis([9, 4, 6]).to_parquet("t.parquet")
    pd.testing.assert_frame_equal(fs.load_table("t.parquet"), FRAME)
    FRAME.assign(b=pd.array([1, None, 2])).to_parquet("t.parquet")
    with pytest.raises(fs.InputError, match="row 1, column 'b'"):
        fs.load_table("t.parquet")


def test_sheets():
    book = openpyxl.Workbook()
    book.active.append(["Notes only"])
    for row in [["Title"], [], [None, "a", "b"], [None, 1.234, "2"], [], [None, 3, 4]]:
        (book["first"] if "first" in book else book.create_sheet("first")).append(row)
    book.save("t.xlsx")
    assert fs.load_table("t.xlsx").to_dict("list") == {"a": [1.234, 3], "b": [2, 4]}
    book.copy_worksheet(book["first"])["C6"] = "#DIV/0!"
    book.save("t.xlsx")
    with pytest.raises(fs.InputError, match="sheet= one of 'first', 'first Copy'"):
        fs.load_table("t.xlsx")
    with pytest.raises(fs.InputError, match="row 6, column 'b': '#DIV/0!'"):
        fs.load_table("t.xlsx", sheet="first Copy")


def test_missing_library_is_named(monkeypatch):
    FRAME.to_excel("t.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(fs.MissingDependencyError, match="pip install"):
        fs.load_table("t.xlsx")


@pytest.mark.parametrize(
    ("path", "message"),
    [("absent.csv", "no such file"), (".", "not a regular file"), ("t.pkl", "nothing is unpickled")],
)
def test_paths_that_are_not_tables(path, message):
    FRAME.to_pickle("t.pkl")
    with pytest.raises(fs.InputError, match=message):
        fs.load_table(path)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [(kind, limit) for kind in WRITERS for limit in ("ROWS", "COLUMNS", "CELLS", "FILE_BYTES")]
    + [("csv", "LINE_LENGTH"), ("xlsx", "SHEET_CELLS")],
)
def test_limits(monkeypatch, kind, limit):
    WRITERS[kind](f"t.{kind}")
    monkeypatch.setattr(limits, limit, replace(getattr(limits, limit), most=2))
    with pytest.raises(fs.LimitError, match="past the limit of 2"):
        fs.load_table(f"t.{kind}")


@pytest.mark.parametrize(("rows", "message"), [(10**12, "past the limit"), (10**7, "header declares")])
def test_declared_size_is_not_believed(tmp_path, rows, message):
    with (tmp_path / "t.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (rows, 10)})
    with pytest.raises(fs.InputError, match=message):
        fs.load_table("t.npy")


def test_size_when_unpacked_is_limited(monkeypatch):
    np.savez_compressed("t.npz", np.zeros(10_000))
    monkeypatch.setattr(limits, "FILE_BYTES", replace(limits.FILE_BYTES, most=5000))
    with pytest.raises(fs.LimitError, match="unpacked"):
        fs.load_table("t.npz")


def test_inputs_are_the_columns_that_are_left():
    FRAME.to_csv("t.csv")
    data = fs.load_dataset("t.csv", NET, targets="y", labels="class")
    pd.testing.assert_frame_equal(data.x, FRAME[["a", "b"]])
    pd.testing.assert_frame_equal(data.targets, FRAME[["y"]])
    assert data.labels.tolist() == [0, 1, 1]
    data = fs.load_dataset("t.csv", NET, inputs="b, a")
    assert (list(data.x), data.targets, data.labels) == (["b", "a"], None, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "4 columns but the network needs 2.*'a', 'b', 'y', 'class' with --inputs.*--targets or --labels"),
        ({"targets": "y,class"}, "needs 1.*--targets"),
        ({"inputs": [0, 1], "labels": "b"}, "label 2 is not a class"),
        ({"inputs": "a,z"}, "no column 'z' for --inputs"),
    ],
)
def test_columns_that_do_not_fit(options, message):
    FRAME.to_csv("t.csv")
    with pytest.raises(fs.InputError, match=message):
        fs.load_dataset("t.csv", NET, **options)


def test_several_arrays():
    np.savez("t.npz", x=np.ones((3, 1, 2)), y=[1, 0, 1], short=[0.5])
    assert fs.load_table("t.npz", array="y")[0].tolist() == [1, 0, 1]
    data = fs.load_dataset("t.npz", NET, inputs="x", labels=["y"])
    assert (data.x.shape, data.labels.tolist()) == ((3, 2), [1, 0, 1])
    with pytest.raises(fs.InputError, match="array= one of 'x', 'y', 'short'"):
        fs.load_table("t.npz")
    with pytest.raises(fs.InputError, match=r"'x', 'y', 'short'.*--inputs"):
        fs.load_dataset("t.npz", NET)
    with pytest.raises(fs.InputError, match="'x' has 3 rows, 'short' has 1"):
        fs.load_dataset("t.npz", NET, inputs="x", targets="short")


def test_random_inputs_fill_their_ranges():
    x = fs.random_inputs(NET, -1, [0, 10], seed=3)
    assert x.shape == (1000, 2)
    assert ((x >= -1) & (x <= [0, 10])).all(axis=None)
    np.testing.assert_allclose([x.min(), x.max()], [[-1, -1], [0, 10]], atol=0.1)
    assert x.equals(fs.random_inputs(NET, -1, [0, 10], seed=3))
    assert not x.equals(fs.random_inputs(NET, -1, [0, 10]))


@pytest.mark.parametrize("arguments", [(1, 0), (0, np.inf), (0, [1, 2, 3]), (0, 1, 0), (0, 1, 10**12), ("a", 1)])
def test_bad_ranges(arguments):
    with pytest.raises(fs.InputError):
        fs.random_inputs(NET, *arguments)
