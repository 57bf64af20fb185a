"""The values that a fault can take: drawn at random, or listed."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import checks, limits
from ..checks import Floats
from ..faults import BitFlip, Fault, Gaussian, Noise, RandomValue, StuckAt, StuckBit
from ..kernels import effects
from .experiment import Experiment

_MOST_NODES = 256
_MANY_CASES = 300_000
_NORMAL_REACH = 6.5  # standard deviations


@dataclass(frozen=True, eq=False)
class Variants:
    values: NDArray[Any]  # standard amounts, or int64 masks
    weights: Floats  # mean 1
    node_share: float = 0.0  # of a quadrature: the weight of its weightiest pair of nodes

    def __len__(self) -> int:
        return len(self.values)


def _masks(groups: Any) -> NDArray[np.int64]:
    return np.array([sum(1 << bit for bit in bits) for bits in groups], np.uint64).view(np.int64)


def listed(experiment: Experiment, nodes: int | None) -> Variants:
    """Every value of a discrete fault; for a continuous one, a quadrature with ``nodes`` on each side of its centre."""
    fault = experiment.fault
    if isinstance(fault, BitFlip | StuckBit):
        count = fault.count if isinstance(fault, BitFlip) else 1
        limits.VARIANTS.check(math.comb(len(fault.bits), count), f"every choice of {count} bits")
        masks = _masks(itertools.combinations(fault.bits, count))
        return Variants(masks, np.ones(len(masks)))
    if isinstance(fault, StuckAt):
        return Variants(np.zeros(1), np.ones(1))
    nodes = _enough_nodes(experiment) if nodes is None else checks.count(nodes, "nodes")
    limits.QUADRATURE_NODES.check(nodes, "nodes")
    if isinstance(fault, RandomValue):  # Delta's kink is at the clean value, not at the centre: take midpoints
        return Variants((np.arange(2 * nodes) + 0.5) / nodes - 1, np.ones(2 * nodes), 1 / nodes)
    return _quadrature(nodes, normal=isinstance(fault, Gaussian))


@functools.cache
def _quadrature(nodes: int, *, normal: bool) -> Variants:
    """Gauss-Legendre on each side of 0, where Delta has its kink."""
    places, weights = np.polynomial.legendre.leggauss(nodes)
    places = (places + 1) / 2 * (_NORMAL_REACH if normal else 1)
    weights = weights * np.exp(-(places**2) / 2) if normal else weights
    return Variants(
        np.concatenate([places, -places]), np.tile(weights / weights.mean(), 2), weights.max() / weights.sum()
    )


def _enough_nodes(experiment: Experiment) -> int:
    """Eight; more for a rate, for a fault that can swing a smooth neuron through its range, or for rough cases."""
    fault, net = experiment.fault, experiment.net
    if experiment.decision is not None:  # an outcome is a step, which no quadrature integrates well
        return _MOST_NODES
    if not isinstance(fault, Noise):
        return 32
    reach = fault.size * (3 if isinstance(fault, Gaussian) else 1)
    reach *= 1 if experiment.units is None else float(experiment.units.max())
    smooth = [w for w, name in zip(net.weights, net.activations, strict=True) if not name.is_piecewise_linear]
    swing = reach * max((float(np.abs(w).max()) for w in smooth), default=0)
    # Kinks, and faults that scale with a neuron's value, leave errors that cancel only over many inputs and sites.
    rough = fault.relative or experiment.sites.on != "neurons" or any(name.has_kink for name in net.activations)
    for_few = round((_MANY_CASES / (len(experiment.rows) * len(experiment.sites))) ** 0.25) if rough else 1
    return 8 * max(math.ceil(min(swing / 6, _MOST_NODES / 8)), for_few, 2 if isinstance(fault, Gaussian) else 1)


def sampled(fault: Fault, count: int, rng: np.random.Generator) -> Variants:
    """``count`` random values, for faults that stay in place."""
    if isinstance(fault, BitFlip | StuckBit):
        singles = np.tile(_masks(zip(fault.bits, strict=True)), (count, 1))
        chosen = rng.permuted(singles, axis=1)[:, : fault.count if isinstance(fault, BitFlip) else 1]
        return Variants(np.bitwise_or.reduce(chosen, axis=1), np.ones(count))
    return Variants(
        rng.normal(size=count) if isinstance(fault, Gaussian) else rng.uniform(-1, 1, count), np.ones(count)
    )


def centre_and_spread(fault: Fault) -> tuple[float, float]:
    """A fault's amount is centre + spread * standard amount, times the site's unit."""
    if isinstance(fault, Noise):
        return 0.0, float(fault.size)
    if isinstance(fault, RandomValue):
        return fault.low / 2 + fault.high / 2, fault.high / 2 - fault.low / 2
    if isinstance(fault, StuckAt):
        return 1.0 if isinstance(fault.value, str) else fault.value, 0.0
    return 0.0, 0.0


def effect_of(experiment: Experiment, variants: Variants | None, dtype: DTypeLike) -> effects.Effect:
    """The fault as the kernel takes it. Without ``variants`` it is drawn there; a permanent fault has one a site."""
    fault = experiment.fault
    action, draw = effects.ADD if isinstance(fault, Noise) else effects.REPLACE, effects.UNIFORM
    amounts, masks = np.zeros(0), np.zeros(0, np.int64)
    if isinstance(fault, Gaussian):
        draw = effects.NORMAL
    if isinstance(fault, BitFlip | StuckBit):
        action = effects.FLIP if isinstance(fault, BitFlip) else effects.SET if fault.value else effects.CLEAR
        draw, masks = effects.RANDOM_BITS, _masks(zip(fault.bits, strict=True))
    if variants is not None:
        draw = effects.BY_SITE if experiment.permanent else effects.BY_TURN
        amounts, masks = (amounts, variants.values) if masks.size else (variants.values, masks)
    return effects.Effect(
        action,
        draw,
        *centre_and_spread(fault),
        relative=isinstance(fault, Noise) and bool(fault.relative),
        amounts=np.array(amounts, dtype),
        masks=np.array(masks),
        weights=np.array(variants.weights if variants else []),
        choices=len(masks),
        bit_count=fault.count if isinstance(fault, BitFlip) else 1,
        unshielded=~int(_masks([experiment.shielded_bits])[0]),
    )
