"""Seeded property tests: any mix of habits reads back, and damage is refused in one line or does no harm."""

import numpy as np
import pandas as pd
import pytest

import faultsim as fs


def untidy_text(rng):
    """A random table, and its text with a random mix of habits."""
    values = rng.normal(0, 10.0 ** rng.integers(-1, 5), (rng.choice([3, 20, 150]), rng.integers(2, 6))).round(4)
    separator = rng.choice([",", ", ", ";", "\t", "   "])
    decimal = "." if "," in separator else rng.choice([".", ","])
    rows = [[f"{value:.4f}".replace(".", decimal) for value in row] for row in values]
    if rng.random() < 0.5:
        rows.insert(0, [f"x{k}" for k in range(values.shape[1])])
    quote, ending = rng.choice(["", "", '"']), rng.choice(["", "", separator])
    lines = [separator.join(quote + cell + quote for cell in row) + ending for row in rows]
    for _ in range(rng.integers(3)):
        lines.insert(rng.integers(len(lines) + 1), rng.choice(["", "  ", "# a remark, 1", separator]))
    lines[:0] = [[], ["Measurements", ""], ["# run 12"]][rng.integers(3)]
    return values, rng.choice(["", "\ufeff"]) + "".join(line + "\n" for line in lines)


def read_or_refuse(path):
    try:
        frame = fs.load_table(path)
    except fs.InputError as error:
        assert str(error).isprintable()
        return None
    assert frame.size and np.isfinite(frame.to_numpy()).all()
    return frame.to_numpy()


def damaged(content, rng):
    start = rng.integers(len(content))
    stop = start + rng.integers(1, 9)
    middle = [b"", rng.bytes(stop - start), bytes(stop - start), bytes(rng.choice(list(b'",;\n\r #e.-'), 2).tolist())]
    return content[:start] + middle[rng.integers(4)] + content[stop:]


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_habits_reads_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        values, text = untidy_text(rng)
        (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline=rng.choice(["\n", "\r\n", "\r"]))
        np.testing.assert_allclose(fs.load_table(tmp_path / "t.csv"), values, rtol=1e-15, err_msg=text)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_text_is_refused_or_loses_only_the_damaged_rows(tmp_path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        values, text = untidy_text(rng)
        (tmp_path / "t.csv").write_bytes(damaged(text.encode(), rng))
        found = read_or_refuse(tmp_path / "t.csv")
        if found is not None:
            assert len(set(map(tuple, values)) - set(map(tuple, found.round(4)))) <= 2, text


@pytest.mark.parametrize("number_format", ["%.18e", "%.4f"])
def test_text_cut_anywhere_in_its_last_row_gives_no_wrong_number(tmp_path, number_format):
    path = tmp_path / "t.csv"
    np.savetxt(path, np.random.default_rng(0).normal(size=(15, 2)), number_format, ",")
    whole, content = np.loadtxt(path, delimiter=","), path.read_bytes()
    for end in range(content.rindex(b"\n", 0, -1), len(content)):
        path.write_bytes(content[:end])
        if (found := read_or_refuse(path)) is not None:
            np.testing.assert_allclose(found, whole[: len(found)], rtol=1e-15)


@pytest.mark.parametrize("kind", ["npy", "npz", "parquet", "xlsx"])
def test_damaged_binary_files(tmp_path, kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(20, 3)).round(4), columns=list("abc"))
    path = tmp_path / f"t.{kind}"
    writers = {"npy": np.save, "npz": np.savez_compressed}
    if kind in writers:
        writers[kind](path, frame)
    else:
        (frame.to_excel if kind == "xlsx" else frame.to_parquet)(path)
    content = path.read_bytes()
    for _ in range(50):
        path.write_bytes(content[: rng.integers(len(content))])
        assert read_or_refuse(path) is None
        path.write_bytes(damaged(content, rng))
        found = read_or_refuse(path)
        if found is not None and kind in ("npz", "xlsx"):  # The others have no checksum.
            np.testing.assert_array_equal(found, frame)
