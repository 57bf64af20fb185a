"""Values that differ get different fingerprints; the same value gets the same in any process."""

import functools
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from faultsim import Activation, CheckpointError, Network
from faultsim.running.fingerprint import fingerprints


def defined(source):
    """The ``f`` of a user's script."""
    exec(source, namespace := {"__name__": "__main__", "np": np})
    return namespace["f"]


def through_module(source):
    exec(source, vars(module := ModuleType("my_losses")))
    function = defined("def f(x): return my_losses.g(x)")
    function.__globals__["my_losses"] = module
    return function


def scaled(factor):
    return lambda x: factor * x


CLASS = """
import dataclasses
@dataclasses.dataclass
class Loss:
    scale: float
    @property
    def power(self): return {}
    def __call__(self, x): return self.scale * x ** self.power
f = Loss({})
"""


def values():
    yield from (None, 0, 1, True, "1", b"1", 0.1, 0.1 + 2e-17, 0.0, -0.0, ["a", "b"], ["ab"], [["a"], "b"])
    yield from ({"a": 1}, {"b": 1}, {"a", "b", "c"}, {"a", "b"}, range(3), range(4))
    yield from (np.zeros(4), np.zeros((2, 2)), np.zeros(4, np.int64), np.zeros(0), np.zeros(()))
    yield from (np.arange(4).reshape(2, 2), np.arange(4).reshape(2, 2).T, np.eye(1, 5000, 2500), np.eye(1, 5000, 2501))
    yield from (
        np.array(["a"], object),
        np.array(["b"], object),
        pd.DataFrame({"a": [1.0]}),
        pd.DataFrame({"a": [2.0]}),
    )
    yield from (Activation("leaky_relu", 0.1), Activation("leaky_relu", 0.2))
    yield from (Network.random([2, 2], name, seed=seed) for name in ("elu(1)", "elu(2)") for seed in (0, 1))
    yield from (stats.norm(0, 1), stats.norm(0, 2), stats.norm(scale=3), stats.laplace(0, 1), stats.poisson(2))
    yield from (stats.rv_histogram(([1, count], [0, 1, 2]))() for count in (1, 2))
    yield from (stats.rv_discrete(values=([0, 1], [p, 1 - p])) for p in (0.25, 0.5))
    yield from (np.tanh, np.sin, np.mean, np.median, special.erf, special.erfc, abs, max, scaled(1), scaled(2))
    yield from (functools.partial(np.mean, axis=0), functools.partial(np.mean, axis=1))
    for n in (1, 2):
        yield defined(f"f = lambda x: x + {n}")
        yield defined(f"def f(x, k={n}): return x + k")
        yield defined(f"k = np.full(3, {n})\ndef f(x): return [k for _ in x]")
        yield defined(f"def g(x): return f(x) + {n}\ndef f(x): return g(x)")
        yield defined(CLASS.format(n, 5))
        yield defined(CLASS.format(5, n)).__call__
        yield through_module(f"def g(x): return {n}")
        yield functools.cache(scaled(n))
        yield numba.njit(scaled(n))
        yield np.vectorize(scaled(n))
        yield np.errstate(all="ignore")(scaled(n))
    yield from (defined("f = lambda x: np.sin(x)"), defined("f = lambda x: np.cos(x)"))


def digests():
    return [fingerprints({"value": value})["value"] for value in values()]


def test_different_values_differ_and_equal_ones_agree_across_processes():
    here = digests()
    assert [value for value, digest in zip(values(), here, strict=True) if here.count(digest) > 1] == []
    there = subprocess.check_output(
        [sys.executable, "-c", "import test_fingerprint as t; print(*t.digests())"],
        cwd=Path(__file__).parent,
        env=os.environ | {"PYTHONHASHSEED": "7"},
        text=True,
    ).split()
    assert [value for value, a, b in zip(values(), here, there, strict=True) if a != b] == []


def test_use_and_memory_layout_change_nothing():
    distribution, loss, table = stats.gamma(2), defined(CLASS.format(2, 3)), np.arange(6.0).reshape(2, 3)
    before = fingerprints({"fault": distribution, "loss": loss, "data": table, "seed": 3})
    distribution.rvs(3), distribution.ppf(0.5), distribution.var(), [loss(x) for x in range(1000)]
    assert before == fingerprints({"fault": distribution, "loss": loss, "data": table.copy("F"), "seed": np.int64(3)})


@pytest.mark.parametrize(
    "loss",
    [
        scaled(threading.Lock()),
        scaled(n for n in range(3)),
        np.frompyfunc(scaled(2), 1, 1),
        defined("def f(x):\n import my_losses\n return my_losses.g(x)"),
    ],
)
def test_what_cannot_be_recognised_is_refused(loss):
    with pytest.raises(CheckpointError, match="cannot recognise this run's loss"):
        fingerprints({"loss": loss})
