"""One real campaign, to be run in many ways."""

import functools

import numpy as np

import faultsim as fs
from faultsim.running.tally import Tally

NET = fs.Network.random([3, 9, 7, 2], seed=1)
X = np.random.default_rng(2).random((50, 3))
PASSES = 400_000


def campaign(**run):
    return fs.inject(NET, X, fs.Uniform(0.1), **{"passes": PASSES, "seed": 3} | run)


def bits(result):
    figures = np.array([result.D, result.V, result.U, result.stderr.D, result.presentations])
    return figures.tobytes().hex() + result.sites.select_dtypes("number").to_numpy(float).tobytes().hex()


@functools.cache
def expected():
    result = campaign(threads=1)
    assert result.blocks >= 16
    assert bits(result) != bits(campaign(seed=4))
    return bits(result)


def after_block(patch, block, action):
    add = Tally.add

    def add_then_act(tally, job, part):
        add(tally, job, part)
        if tally.blocks == block:
            action()

    patch.setattr(Tally, "add", add_then_act)
