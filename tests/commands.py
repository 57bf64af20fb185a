"""Run the command line in this process, and the files that its tests share."""

import contextlib
import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd

import faultsim as fs
from faultsim.cli import main

NET = fs.Network.random([3, 5, 4, 2], "tanh", output="linear", seed=4)
X = np.random.default_rng(5).uniform(-1, 1, (60, 3)).round(6)
NAMES = ["speed", "angle", "range"]
FILES = ("net.npz", "x.csv")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def prose(self):
        return " ".join(self.out.split())


def faultsim(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, words)))
    return Outcome(status, out.getvalue(), err.getvalue())


def strict(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def result(*words):
    """The JSON of a command that succeeds."""
    outcome = faultsim(*words, "--json")
    assert (outcome.status, outcome.err) == (0, "")
    return strict(outcome.out)


def table(document, name):
    return pd.DataFrame(document["tables"][name])


def write_files():
    """In the working folder: NET, X, and X with noisy targets and with labels."""
    NET.save("net.npz")
    inputs = pd.DataFrame(X, columns=NAMES)
    inputs.to_csv("x.csv", index=False)
    targets = (NET(X) + np.random.default_rng(6).normal(0, 0.01, (len(X), 2))).round(6)
    inputs.assign(a=targets[:, 0], b=targets[:, 1]).to_csv("xy.csv", index=False)
    inputs.assign(kind=NET(X).argmax(axis=1)).to_csv("labelled.csv", index=False)
    return targets
