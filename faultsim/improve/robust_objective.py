"""Eqn 28 of Minai & Williams as a smooth function of the parameters: ln R - beta H, with the error as a constraint."""

import math
from typing import NamedTuple

import numpy as np

from ..checks import Floats
from ..hardware import neuron_statistics
from ..kernels import relevance
from ..kernels.derivatives import empty_slopes
from ..kernels.gradients import empty_partials
from ..kernels.layers import empty_trace
from ..kernels.memory import Array, tile
from ..network import Network

HOMOGENEOUS = ("linear", "relu", "leaky_relu")
"""Scaling such a neuron's incoming weights up and its outgoing weights down changes rho, and not the function."""

_UNBOUNDED = (*HOMOGENEOUS, "elu", "softplus", "gelu", "gelu_tanh", "silu")
_GROWTH_COST = 2.0
_NOTHING = np.empty(0)
_NO_PULLS = relevance.Pulls(_NOTHING, _NOTHING, _NOTHING, 0.0)


def has_activation(net: Network, names: tuple[str, ...]) -> Array:
    """For each neuron, inputs and outputs included, whether its activation is one of these."""
    return np.repeat([False, *(name in names for name in net.activations)], net.sizes)


def spread_ceilings(net: Network, rows: Floats) -> Floats:
    """For each site, the deviation that it may reach: its own now if its activation has no bound, else infinity."""
    std, starts = neuron_statistics(net, rows).std, np.cumsum((0, *net.sizes[:-1]))
    least = 0.01 * np.repeat(np.sqrt(np.add.reduceat(std**2, starts) / net.sizes), net.sizes)  # for dead neurons
    ceilings = np.where(has_activation(net, _UNBOUNDED) & (least > 0), np.maximum(std, least), np.inf)
    return ceilings[: -net.n_outputs]


def entropy(rho: Floats) -> float:
    shares = rho[rho > 0] / rho.sum()
    return float(-shares @ np.log(shares))


class Terms(NamedTuple):
    cost: float  # ln R - beta H, and the cost of neurons that have outgrown their ceilings
    excess: float  # ln(RMSE / limit)
    pulls: relevance.Pulls  # the derivatives of `cost`, and in `errors` that of `excess`


class RobustObjective:
    """The augmented Lagrangian. Between descents, set ``smoothing``, ``limit``, ``multiplier`` and ``penalty``."""

    def __init__(self, net: Network, rows: Floats, targets: Floats, limit: float, beta: float) -> None:
        packed, neurons = net.packed(np.float64), sum(net.sizes)
        self._packed = packed._replace(parameters=packed.parameters.copy())
        self._rows, self._targets, self.limit, self._beta = rows, targets, limit, beta
        self.ceilings = spread_ceilings(net, rows)
        blurred, to_y, to_z = tile(3 * neurons, np.float64).reshape(3, neurons, -1)
        live, totals = tile(1, np.float64), tile(3 * len(self.ceilings), np.float64)
        self._space = relevance.Workspace(
            empty_trace(packed), empty_slopes(packed), blurred, to_y, to_z, live, totals, empty_partials(packed)
        )
        self.smoothing = self._exact = relevance.Smoothing(0.0, np.zeros(neurons), np.zeros(neurons))
        self.multiplier, self.penalty = 0.5, 2.0

    def _means(self, parameters: Floats, smoothing: relevance.Smoothing) -> tuple[Floats, float]:
        """The kernel's sums as means, and the sum of the squared errors."""
        self._packed.parameters[: len(parameters)] = parameters
        sums = np.empty(3 * len(self.ceilings))
        errors = relevance.sum_relevance(
            self._packed, self._rows, self._targets, smoothing, _NO_PULLS, self._space, sums
        )
        return sums.reshape(3, -1) / len(self._rows), errors

    def rho(self, parameters: Floats) -> Floats:
        """Each site's relevance, not smoothed."""
        return np.array(self._means(parameters, self._exact)[0][relevance.RELEVANCE])

    def terms(self, parameters: Floats) -> Terms:
        (rho, mean, square), errors = self._means(parameters, self.smoothing)
        # A network that is its own target starts without error, where the logarithm has no slope.
        errors += 1e-12 * self.limit**2 * self._targets.size
        count, total, spread = len(self._rows), rho.sum(), entropy(rho)
        variance = np.maximum(square - mean**2, 1e-300)
        growth = np.log(np.maximum(variance / self.ceilings**2, 1))
        to_variance = 2 * _GROWTH_COST * growth / variance / count
        to_rho = (1 + self._beta * (np.log(rho / total) + spread)) / (total * count)
        return Terms(
            cost=float(np.log(total) - self._beta * spread + _GROWTH_COST * (growth @ growth)),
            excess=float(np.log(errors / self._targets.size)) / 2 - math.log(self.limit),
            pulls=relevance.Pulls(to_rho, -2 * mean * to_variance, to_variance, 0.5 / errors),
        )

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        cost, excess, pulls = self.terms(parameters)
        force, gradient = max(0.0, self.multiplier + self.penalty * excess), np.empty(len(parameters))
        pulls = pulls._replace(errors=force * pulls.errors)
        relevance.sum_relevance(self._packed, self._rows, self._targets, self.smoothing, pulls, self._space, gradient)
        return cost + force**2 / (2 * self.penalty), gradient
