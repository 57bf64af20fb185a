"""Faults for training: one a presentation, at a neuron chosen evenly, each frozen as ``gain * y + offset``."""

import math

import numpy as np

from ..checks import Floats
from ..errors import InputError
from ..faults import BitFlip, Fault, Gaussian, RandomValue, StuckAt, StuckBit, Uniform
from ..formats import Float
from ..hardware import neuron_statistics, quantize
from ..kernels.fitting import Strikes, corrupt, read_sites
from ..kernels.layers import empty_trace
from ..network import Network

NO_STRIKES = Strikes(1, np.empty(0, np.int64), np.empty(0), np.empty(0))


def check_noise(noise: object) -> None:
    if not isinstance(noise, Uniform | Gaussian | StuckAt | RandomValue | BitFlip | StuckBit):
        raise InputError(f"noise is {noise!r}; give a fault that strikes one neuron, such as Uniform(0.1)")
    if isinstance(noise, StuckAt) and not isinstance(noise.value, str) and not math.isfinite(noise.value):
        raise InputError(f"no weights can absorb a neuron stuck at {noise.value}; train with a finite value")


def draw_strikes(net: Network, rows: Floats, fault: Fault, passes: int, rng: np.random.Generator) -> Strikes:
    count = passes * len(rows)
    sites = rng.integers(sum(net.sizes[:-1]), size=count)
    gains, offsets = np.zeros(count), np.zeros(count)
    if isinstance(fault, BitFlip | StuckBit):
        gains, offsets = _bit_faults(net, rows, fault, sites, rng)
    elif isinstance(fault, RandomValue):
        offsets = rng.uniform(fault.low, fault.high, count)
    elif isinstance(fault, StuckAt):
        value = fault.value
        offsets += getattr(neuron_statistics(net, rows), value)[sites] if isinstance(value, str) else value
    else:
        amounts = fault.size * (rng.uniform(-1, 1, count) if isinstance(fault, Uniform) else rng.normal(size=count))
        if fault.per_std:
            amounts *= neuron_statistics(net, rows).std[sites]
        gains, offsets = (1 + amounts, offsets) if fault.relative else (1 + gains, amounts)
    return Strikes(passes, sites, gains, offsets)


def _bit_faults(
    net: Network, rows: Floats, fault: BitFlip | StuckBit, sites: np.ndarray, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """What each fault does to the neuron's present value: a factor in a float format, an amount in the others."""
    packed, before, after = net.packed(np.float64), np.empty(len(sites)), np.empty(len(sites))
    read_sites(packed, rows, sites.reshape(-1, len(rows)), empty_trace(packed), before.reshape(-1, len(rows)))
    levels = np.repeat(np.arange(len(net.sizes)), net.sizes)[sites]
    scales = np.array(quantize(net, fault.format, rows).neuron_scales)[levels]
    bits, masks = np.left_shift(1, np.array(fault.bits, np.int64)), np.zeros(len(sites), np.int64)
    while len(short := np.flatnonzero(np.bitwise_count(masks.view(np.uint64)) < getattr(fault, "count", 1))):
        masks[short] |= rng.choice(bits, len(short))
    cleared, flipped = (masks, masks * fault.value) if isinstance(fault, StuckBit) else (0 * masks, masks)
    corrupt(fault.format.encoding, scales, cleared, flipped, before, after)
    if not isinstance(fault.format, Float):
        return np.ones(len(sites)), after - before
    # No weights can absorb a value of 1e38, and one such fault would be the whole loss.
    seen = neuron_statistics(net, rows)
    most = 2 * np.maximum.reduceat(np.maximum(-seen.low, seen.high), packed.starts[:-1])[levels]
    after = np.clip(np.where(np.isnan(after), np.inf, after), -most, most)
    scaled = (np.abs(after) < most) & (np.abs(after) <= 4 * np.abs(before)) & (before != 0)
    return np.divide(after, before, out=np.zeros(len(sites)), where=scaled), np.where(scaled, 0.0, after)
