"""How a campaign is cut into blocks. It depends on the campaign alone, never on the machine or the threads.

The inputs are visited in laps, each in the same scattered order, and a visit gives an input some of its passes.
A block is a run of visits, with all the sites or with a part of them. So any whole number of visits is a fair sample.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from ..kernels.memory import LANES
from ..network import Network
from ..sites import Sites

# Costs are rough processor cycles. They decide only how the work is cut.
_SHORTEST_BLOCK, _USUAL_BLOCK, _LONGEST_BLOCK = 4e6, 3e7, 4e8
_MULTIPLY_ADDS_A_CYCLE = 28
_VISIT_PASSES = 2048  # more would leave an early stop with few inputs seen
_SHARED_VISIT, _BRIEF_VISIT = 2500, 200


@dataclass(frozen=True)
class Schedule:
    inputs: int
    sites: int
    independent: bool
    repeats: int  # of an input: its presentations, or where every site is met, its presentations a site
    laps: int
    shared: bool  # whether the lanes of a tile share one visit
    block_visits: int
    block_sites: int
    scattered: bool  # otherwise the inputs are taken in order, and the run cannot stop early
    offset: int  # the first input visited,
    stride: int  # and the step to the next

    @property
    def visits(self) -> int:
        return self.laps * self.inputs

    @property
    def parts(self) -> int:
        return -(-self.sites // self.block_sites)

    @property
    def blocks(self) -> int:
        return -(-self.visits // self.block_visits) * self.parts

    def visits_in(self, blocks: int) -> int:
        return min(blocks // self.parts * self.block_visits, self.visits)

    def presentations_in(self, visits: int) -> int:
        least, longer_laps = divmod(self.repeats, self.laps)
        return (visits * least + min(visits, longer_laps * self.inputs)) * (1 if self.independent else self.sites)

    def mean_over(self, visits: int, values: NDArray[np.bool_]) -> float:
        """The mean, over the presentations of so many visits, of what has one value an input."""
        extra = visits % self.inputs
        in_last_lap = values[(self.offset + np.arange(extra) * self.stride) % self.inputs]
        share = self.presentations_in(visits - extra) / self.presentations_in(visits)
        return float(share * values.mean() + (1 - share) * in_last_lap.sum() / max(extra, 1))


def golden_step(inputs: int) -> int:
    """A step near the golden section scatters any run of visits evenly over the inputs."""
    step = round(inputs * 0.6180339887)
    while math.gcd(step, inputs) != 1:
        step += 1
    return step % inputs


def _whole_tiles(count: float) -> int:
    return LANES * math.ceil(count / LANES)


def clean_cost(net: Network) -> float:
    return net.n_parameters / _MULTIPLY_ADDS_A_CYCLE + 2 * net.n_inputs + sum(net.sizes)


def _costs_by_layer(net: Network, sites: Sites) -> list[tuple[float, float]]:
    """For each layer from the inputs up: the share of the sites in it, and the cost of carrying a fault from there."""
    sizes, starts = net.sizes, np.searchsorted(sites.layer, np.arange(len(net.sizes) + 1, dtype=np.int32)).tolist()
    costs, onward = [0.0], 0.0
    for layer in range(len(sizes) - 2, -1, -1):
        onward += sizes[layer + 1] / 2
        costs.append(onward)
        onward += sizes[layer] * sizes[layer + 1] / _MULTIPLY_ADDS_A_CYCLE
    return [
        ((stop - start) / len(sites), cost) for (start, stop), cost in zip(pairwise(starts), costs[::-1], strict=True)
    ]


def _cost_in_tiles(layers: list[tuple[float, float]], faults: float) -> float:
    """Of one input's faults, taken in order of layer. All of a tile's lanes cost as much as its first."""
    total = done = reached = 0.0
    for share, cost in layers:
        reached += share * faults
        total, done = total + (_whole_tiles(reached - 1e-6) - done) * cost, _whole_tiles(reached - 1e-6)
    return total


def plan(
    net: Network,
    sites: Sites,
    inputs: int,
    repeats: int,
    *,
    independent: bool,
    divisible: bool,
    to_a_precision: bool = False,
    seed: int,
) -> Schedule:
    """``divisible`` says whether an input's repeats may be spread over laps, as random ones may."""
    layers, count, tallying = _costs_by_layer(net, sites), len(sites), 6.0 + net.n_outputs
    cost = tallying + sum(share * onward for share, onward in layers)
    each = 1 if independent else count
    most_laps = max(repeats // 2, 1) if divisible else 1  # a variance needs two repeats
    longest = min(_VISIT_PASSES if independent else max(_VISIT_PASSES // count, 32), _LONGEST_BLOCK / (LANES * cost))
    fewest_laps = min(math.ceil(repeats / max(longest, 1)), most_laps)

    # Either the lanes are visits, or they are one visit's faults. Take whichever wastes less.
    laps = min(max(fewest_laps, math.ceil(LANES / inputs)), most_laps)
    cost_apart = _whole_tiles(laps * inputs) * repeats / laps * each * cost
    saving = 0.62 if "relu" in net.activations[:-1] else 1.15
    width, turns = (repeats / fewest_laps, 1.0) if independent else (count, repeats / fewest_laps)
    carrying = _cost_in_tiles(layers, width) * saving + _whole_tiles(width) * tallying
    visit_cost = turns * carrying + _SHARED_VISIT + 4 * sum(net.sizes)
    shared = "rbf" not in net.activations and fewest_laps * inputs * visit_cost < cost_apart
    if shared:
        laps = fewest_laps
    else:
        visit_cost = repeats / laps * each * cost + clean_cost(net)

    visits = laps * inputs
    budget = max(min(visits * visit_cost / 16, _USUAL_BLOCK), _SHORTEST_BLOCK)
    if shared:  # each block makes a clean pass of a whole tile
        budget = max(budget, min(32 * LANES * clean_cost(net), _LONGEST_BLOCK))
    fewest_visits = LANES if not shared else 1 if independent else math.ceil(LANES / turns)  # and a table of sites
    block_visits = min(max(int(budget / visit_cost), fewest_visits), visits)
    if (blocks := math.ceil(visits / block_visits)) > 1:
        block_visits = math.ceil(visits / (blocks + blocks % 2))
        block_visits = block_visits if shared else max(block_visits - LANES // 2, 1)  # to round to the nearest tile
    block_sites = count
    if not independent and block_visits <= LANES:
        parts = max(int((block_visits if shared else LANES) * visit_cost / max(budget, _USUAL_BLOCK)), 1)
        block_sites = min(_whole_tiles(count / parts) if shared else math.ceil(count / parts), count)
    block_visits = block_visits if shared else _whole_tiles(block_visits)
    # Fetching scattered inputs would take longer than their few faults, and the whole is over in moments.
    scattered = to_a_precision or laps > 1 or visit_cost > min(_BRIEF_VISIT, _LONGEST_BLOCK / inputs)
    order = ((seed * 0x9E3779B97F4A7C15 >> 32) % inputs, golden_step(inputs)) if scattered else (0, 1 % inputs)
    return Schedule(inputs, count, independent, repeats, laps, shared, block_visits, block_sites, scattered, *order)
