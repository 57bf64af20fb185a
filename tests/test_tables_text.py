"""Text files as people save them give the clean numbers, or a message that names the place."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import faultsim as fs

NUMBERS = [[1234.5, -2.25], [0.125, 4.0], [5.0, 6.5]]
BODY = "1234.5,-2.25\n0.125,4\n5,6.5\n"
CLEAN = "a,b\n" + BODY
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
LONG = "a,b\n" + "0.5,1.5\n0.25,2\n" * 150


@pytest.fixture
def load(tmp_path):
    def load(content, *columns, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return fs.load_table(path, *columns, **options)

    return load


WITH_HEADER = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR under a title": ("Title\n\n\n" + CLEAN).replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": "|a|b|\n|---|---|\n|1234.5|-2.25|\n|0.125|4|\n|5|6.5|\n",
    "aligned": "      a \t    b\n-------  -----\n 1234.5  -2.25\n  0.125      4 \n\t5    6.5\n",
    "aligned under a title": "Bench run 5\n" + CLEAN.replace(",", "  "),
    "aligned with an index": pd.DataFrame(NUMBERS, [7, 2, 4], ["a", "b"]).to_string(),
    "spaces after commas": CLEAN.replace(",", ", "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "decimal commas and spaces": EUROPEAN.replace(";", " "),
    "decimal commas in quotes": 'a,b\n"1234,5","-2,25"\n"0,125",4\n5,"6,5"\n',
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "Fortran exponent": CLEAN.replace("0.125", "1.25D-01"),
    "declared separator": "sep=;\n" + EUROPEAN,
    "title": "Bench test, second run\n\n" + CLEAN,
    "padded title": "Bench test,\n,\n" + CLEAN,
    "export details": "Rate,100\nGain,2\nUnit,7\nBench,1\nOperator,someone\n" + CLEAN,
    "comments": '# made by,"me\n% 1,2\n' + CLEAN.replace("0.125", "# 7,8,9\n0.125"),
    "long preamble": "# line 1\n" * 300 + CLEAN,
    "NumPy's header": "# a b\n" + BODY.replace(",", " "),
    "code fence": f"```csv\n{CLEAN}```\n",
    "units": "a,b\nm/s,kg\n" + BODY,
    "groups": "inputs,inputs\n" + CLEAN,
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": "a,b\n" + BODY.replace("\n", ",,\n"),
    "one trailing comma": CLEAN.replace("-2.25", "-2.25,"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,\n  \n"),
    "footer": CLEAN + "\nEnd of export\n",
    "pandas' index": pd.DataFrame(NUMBERS, [7, 2, 4], ["a", "b"]).to_csv(),
    "pandas' index saved twice": ",Unnamed: 0,a,b\n0,0,1234.5,-2.25\n1,1,0.125,4\n2,2,5,6.5\n",
    "R's row names": '"a","b"\n"1",1234.5,-2.25\n"2",0.125,4\n"3",5,6.5\n',
    "text columns": 'day,a,b,note\n01.02.2024,1234.5,-2.25,"x, y\nz"\n02.02.2024,0.125,4,NA\n03.02.2024,5,6.5,\n',
    "a title that is not UTF-8": "Prüfung\n".encode("cp1252") + CLEAN.encode(),
}
WITHOUT_HEADER = {
    "clean": BODY,
    "byte-order mark": "\ufeff" + BODY,
    "title": "Bench test\n" + BODY,
    "comment with a number": "# 1,2\n" + BODY,
    "decimal commas": EUROPEAN.removeprefix("a;b\n"),
    "trailing commas": BODY.replace("\n", ",\n"),
    "text column": "cat,1234.5,-2.25\ndog,0.125,4\ncat,5,6.5\n",
}


@pytest.mark.parametrize("form", WITH_HEADER)
def test_same_numbers_and_names(load, form):
    pd.testing.assert_frame_equal(load(WITH_HEADER[form]), pd.DataFrame(NUMBERS, columns=["a", "b"]), check_exact=True)


@pytest.mark.parametrize("form", WITHOUT_HEADER)
def test_first_row_of_numbers_is_kept(load, form):
    assert load(WITHOUT_HEADER[form]).to_numpy().tolist() == NUMBERS


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("7", [[7]]),
        ("1,2,3\n", [[1, 2, 3]]),
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("0\n1\n2\n", [[0], [1], [2]]),
        ("current 1\n1.5\n\n2.5\n", [[1.5], [2.5]]),
        ("current\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("current\n1,234.5\n2,345.5\n", [[1234.5], [2345.5]]),
        ("1,5\n2,05\n", [[1.5], [2.05]]),
        ("a,b\n1,5\n2,25\n", [[1, 5], [2, 25]]),
        ("a;b\n1,234;2\n", [[1.234, 2]]),
        ("a,b\n1.5,True\n2.5,False\n", [[1.5, 1], [2.5, 0]]),
        (",0,1\n0,1.5,2\n1,3,4\n", [[1.5, 2], [3, 4]]),
        (",0\n0,1.5\n1,3.5\n", [[1.5], [3.5]]),
        (",b\n0.5,1\n1.5,2\n", [[0.5, 1], [1.5, 2]]),
        ("0,1,2,3\n0.5,1.5,2.5,3.0\n", [[0.5, 1.5, 2.5, 3]]),
        ("Bench test\n0 1.5 2\n1 2.5 3\n", [[0, 1.5, 2], [1, 2.5, 3]]),
    ],
)
def test_small_tables(load, text, numbers):
    assert load(text).to_numpy().tolist() == numbers


@pytest.mark.parametrize(
    ("text", "message", "options", "numbers"),
    [
        ("1,5\n2,25\n", "row 1: '1,5'.*separator=.*decimal=", {"decimal": ","}, [[1.5], [2.25]]),
        ("1,5\n2,25\n", "row 1", {"separator": ","}, [[1, 5], [2, 25]]),
        ('a,b\n"1,234",2\n', "row 2, column 0: '1,234'.*decimal=", {"decimal": "."}, [[1234, 2]]),
        ("a;b\n1.234;2\n5;6\n", "row 2, column 0: '1.234'", {"decimal": ","}, [[1234, 2], [5, 6]]),
        ("0,1,2\n0.5,1.5,2.5\n", "row 1 .*header=", {"header": True}, [[0.5, 1.5, 2.5]]),
        ("0,1,2\n3,4,5\n", "row 1 .*header=", {"header": False}, [[0, 1, 2], [3, 4, 5]]),
        ("0\n0.5\n", "row 1 .*header=", {"header": False}, [[0], [0.5]]),
        ("400,410,420\n" + "0.5,1.5,2.5\n" * 5, "row 1 .*header=", {"header": True}, [[0.5, 1.5, 2.5]] * 5),
        ("t,400,500\n0.5,1,2\n1.5,3,4\n", "row 1, column 0.*header=True", {"header": True}, [[0.5, 1, 2], [1.5, 3, 4]]),
        ("a,b\n1.5,2,7\n1.5,3,8\n", "row 1 has 2 names.*header=False", {"header": False}, [[1.5, 2, 7], [1.5, 3, 8]]),
        (CLEAN.encode("utf-16"), "encoding='utf-16'", {"encoding": "utf-16"}, NUMBERS),
    ],
)
def test_ambiguity_names_the_option_that_settles_it(load, text, message, options, numbers):
    with pytest.raises(fs.InputError, match=message):
        load(text)
    assert load(text, **options).to_numpy().tolist() == numbers


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no row of numbers"),
        ("Title\n\n" + CLEAN.replace("4\n", "\n"), "row 5, column 'b': the cell is empty"),
        (CLEAN.replace("0.125", "#N/A"), "row 3, column 'a': '#N/A'"),
        (CLEAN.replace("0.125", "####"), "row 3, column 'a': '####'"),
        (CLEAN.replace("0.125,4", "nan,nan"), "row 3, column 'a': 'nan'"),
        (CLEAN.replace("6.5", "1e999"), "row 4, column 'b'"),
        (BODY.replace("1234.5,-2.25", "NaN,NaN"), "row 1, column 0"),
        (BODY.replace("1234.5", "oops"), "row 1, column 0: 'oops'"),
        ("about 1.5\n2.5\n", "row 1, column 0"),
        ('a\n1.5\n""\n2.5\n', "row 3, column 'a'"),
        ("a,b\n1.5,2 kg\n2.5,3 kg\n", "row 2, column 'b': '2 kg'"),
        ("a,b,c\n1.5,2,\n2.5,3,\n", "row 2, column 'c'"),
        (CLEAN.replace("1234.5", "1,234.5"), "row 2 has 3 cells"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "row 3 has 2 cells"),
        (EUROPEAN.replace("6,5", "6.5"), "row 4, column 'b'.*decimal"),
        (CLEAN.replace("0.125", "Second run\n0.125"), "row 3 is text"),
        ("id,a\nx,1.5\ny,2.5\nTotal,4\n", "row 4, column 0: 'Total'"),
        (",a,b\n0,1.5,1\n1,2.5,1\n,4,2\n", "row 4, column 0: the index is empty"),
        ('a,note\n1.5,x\n2.5,"y\n3.5,z\n', "row 3, column 1: a quotation mark"),
        (LONG + "0.5", "row 302 has 1 cell"),
        (LONG + "1,234.5,6\n", "row 302 has 3 cells"),
        (LONG + "\n\n0.5,x\n", "row 304, column 'b': 'x'"),
        (LONG + "0.5,1\x002\n", "row 302 is not utf-8 text"),
        ("1.50e-05\n" * 200 + "1.50e-0", "the last row ends in '1.50e-0'"),
    ],
    ids=lambda text: text[-30:],
)
def test_refusal_names_the_place(load, text, message):
    with pytest.raises(fs.InputError, match=f"table.csv: .*{message}"):
        load(text)


def test_decimal_mark_that_first_shows_far_down(load):
    assert load("a;b\n" + "1;2\n" * 300 + "1.234;2\n0.5;2\n")["a"].tolist()[-3:] == [1, 1.234, 0.5]
    assert load("a\tb\n" + "1\t2\n" * 300 + "1,234\t2\n0,5\t2\n")["a"].tolist()[-3:] == [1, 1.234, 0.5]


def test_only_the_columns_that_are_used_need_be_full(load):
    text = "u,gaps,y,Ts,\n1.5,1,2,4,\n" + "2.5,,3,,\n2.5,1,3,,\n" * 6
    assert load(text, ["y", "U"]).iloc[0].to_dict() == {"y": 2, "u": 1.5}
    assert list(load(text, "2,0")) == ["y", "u"]
    assert list(load(text.replace(",,3", ",0,3"))) == ["u", "gaps", "y"]
    with pytest.raises(fs.InputError, match="row 3, column 'Ts'"):
        load(text, "Ts")
    with pytest.raises(fs.InputError, match=r"no column 'z'.*'u', 'gaps', 'y', 'Ts'"):
        load(text, "z")


def test_repeated_name_is_chosen_by_number(load):
    with pytest.raises(fs.InputError, match="columns 0, 1 are all named 'a'"):
        load("a,a\n1.5,2\n", "a")
    assert load("a,a\n1.5,2\n", 1).to_numpy().tolist() == [[2]]


@pytest.mark.parametrize(
    "options", [{"header": 0}, {"decimal": ";"}, {"separator": ",,"}, {"encoding": "klingon"}, {"sep": ","}]
)
def test_bad_options(load, options):
    with pytest.raises(fs.InputError, match=next(iter(options))):
        load(CLEAN, **options)


def test_text_needs_no_heavy_library_but_pandas(tmp_path):
    (tmp_path / "table.csv").write_text(CLEAN)
    code = "import sys, faultsim; faultsim.load_table(sys.argv[1]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, tmp_path / "table.csv"], capture_output=True, check=True)
    assert not {"numba", "scipy", "openpyxl", "onnx", "h5py", "matplotlib"} & set(run.stdout.decode().split())


@pytest.mark.parametrize(
    ("name", "header_rows", "width"),
    [("acasxu_inputs", 1, 5), ("cascaded_tanks", 1, 4), ("gas_furnace", 1, 2), ("nickel_current", 0, 1)],
)
def test_public_files(public_data, name, header_rows, width):
    path = public_data / "data" / f"{name}.csv"
    expected = np.loadtxt(path, delimiter=",", skiprows=header_rows, usecols=range(width), ndmin=2)
    np.testing.assert_allclose(fs.load_table(path), expected, rtol=1e-15)


def test_long_row_where_pandas_starts_a_chunk(load):
    with pytest.raises(fs.InputError, match="row 262145 has 4 cells"):
        load("1.5,2,3\n" * 2**18 + "1,234.5,2,3\n1.5,2,3\n")
