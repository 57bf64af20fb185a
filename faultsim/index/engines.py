"""Run rows of parameters over the data, in kernel calls short enough for Ctrl-C to be heard between them."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import DTypeLike

from ..checks import Floats
from ..dynamic import loop_outputs, run_lanes
from ..kernels.closed_loop import Loop
from ..kernels.layers import Storage
from ..kernels.losses import Scoring
from ..kernels.memory import LANES, Array, aligned
from ..kernels.open_loop import Tiles, run_tiles, tile_inputs, tile_space
from ..network import Network

BLOCK_COST = 400_000_000
"""Multiply-adds that take a few milliseconds."""

_ACTIVATION_COST = 20
_DRAWING_COST = 40
_HELD_PARAMETERS = 2**17  # of one group of draws: they stay in the second-level cache
_NO_VALUES = np.empty((0, 0, 0))


class Engine(ABC):
    """One network's layout and data, in one precision."""

    group: int
    """The most draws to run at a time."""
    cost: int
    """Of one draw, in multiply-adds."""

    def __init__(self, net: Network, storage: Storage | None, dtype: DTypeLike) -> None:
        self.net, self.storage, self.dtype = net, storage, dtype
        self._parameters = net.n_parameters
        self._row_cost = self._parameters + _ACTIVATION_COST * sum(net.sizes[1:])

    @abstractmethod
    def outputs(self, parameters: Array) -> Floats:
        """(draws, rows, outputs)."""

    @abstractmethod
    def aim(self, targets: Floats) -> None:
        """Set what `totals` compares with: (rows, outputs), or (rows, 1) of classes."""

    @abstractmethod
    def totals(self, parameters: Array, scoring: Scoring) -> Floats:
        """(draws, 3): the columns LOSS, NON_FINITE and TIED."""


class OpenLoop(Engine):
    def __init__(self, net: Network, storage: Storage | None, dtype: DTypeLike, rows: Floats) -> None:
        super().__init__(net, storage, dtype)
        tiles = -(-len(rows) // LANES)
        self._tiles = Tiles(aligned((tiles, net.n_inputs, LANES), dtype), _NO_VALUES, len(rows))
        self._stretch = max(1, BLOCK_COST // (LANES * self._row_cost))
        for first in range(0, tiles, self._stretch):
            last = first + self._stretch
            tile_inputs(net.packed(dtype), storage, rows[first * LANES : last * LANES], self._tiles.inputs[first:last])
        self.cost = tiles * LANES * self._row_cost + _DRAWING_COST * self._parameters
        self.group = max(1, min(BLOCK_COST // self.cost, _HELD_PARAMETERS // self._parameters))

    def outputs(self, parameters: Array) -> Floats:
        out = np.empty((len(parameters), self._tiles.rows, self.net.n_outputs))
        self._run(parameters, Scoring(), out)
        return out

    def aim(self, targets: Floats) -> None:
        tiles, width = len(self._tiles.inputs), targets.shape[1]
        padded, across = np.zeros((tiles * LANES, width)), aligned((tiles, width, LANES), np.float64)
        padded[: len(targets)] = targets
        across[...] = padded.reshape(tiles, LANES, width).transpose(0, 2, 1)
        self._tiles = self._tiles._replace(targets=across)

    def totals(self, parameters: Array, scoring: Scoring) -> Floats:
        return self._run(parameters, scoring, _NO_VALUES)

    def _run(self, parameters: Array, scoring: Scoring, out: Floats) -> Floats:
        packed, tiles = self.net.packed(self.dtype), len(self._tiles.inputs)
        space, totals = tile_space(packed), np.zeros((len(parameters), 3))
        for first in range(0, tiles, self._stretch):
            last = min(first + self._stretch, tiles)
            run_tiles(packed, self.storage, parameters, self._tiles, first, last, scoring, space, totals, out)
        return totals


class ClosedLoop(Engine):
    group = LANES

    def __init__(self, net: Network, storage: Storage | None, dtype: DTypeLike, loop: Loop) -> None:
        super().__init__(net, storage, dtype)
        self._loop = loop
        self.cost = 2 * (len(loop.ages) * self._row_cost + _DRAWING_COST * self._parameters)

    def outputs(self, parameters: Array) -> Floats:
        return loop_outputs(self.net.packed(self.dtype), self.storage, self._loop, parameters)

    def aim(self, targets: Floats) -> None:
        self._targets = np.array(targets, order="C")

    def totals(self, parameters: Array, scoring: Scoring) -> Floats:
        packed = self.net.packed(self.dtype)
        space = run_lanes(packed, self.storage, self._loop, parameters, scoring, self._targets, _NO_VALUES)
        return space.totals.T[: len(parameters)]
