"""Time load_table against plain pandas.read_csv on a million rows of ten columns.

Each figure is the best of several wall times, taken in turns. The exit status is 1 if a ratio is over 1.5.
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import faultsim as fs

ROWS, COLUMNS, REPEATS, MOST_RATIO = 1_000_000, 10, 5, 1.5

# How the file is written, and what read_csv must be told to read the same numbers.
FORMS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "commas, all digits": ({}, {}),
    "commas, six digits, no header": ({"float_format": "%.6g", "header": False}, {"header": None}),
    "semicolons, decimal commas": ({"sep": ";", "decimal": ","}, {"sep": ";", "decimal": ","}),
}


def main() -> int:
    values = np.random.default_rng(0).normal(size=(ROWS, COLUMNS))
    frame = pd.DataFrame(values, columns=[f"x{k}" for k in range(COLUMNS)])
    ratios = []
    print(f"{'file':<32}{'read_csv':>10}{'load_table':>12}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for form, (writing, reading) in FORMS.items():
            frame.to_csv(path, index=False, **writing)
            readers = partial(pd.read_csv, path, **reading), partial(fs.load_table, path)
            np.testing.assert_array_equal(readers[0](), readers[1]())
            plain, ours = np.min([[timeit.timeit(read, number=1) for read in readers] for _ in range(REPEATS)], axis=0)
            ratios.append(ours / plain)
            print(f"{form:<32}{plain:>8.2f} s{ours:>10.2f} s{ratios[-1]:>7.2f}")
    return int(max(ratios) > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
