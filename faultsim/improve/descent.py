"""SciPy's L-BFGS over a network's parameters, in coordinates in which the data is of unit size."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import optimize
from threadpoolctl import ThreadpoolController

from ..checks import Floats
from ..kernels.memory import Array
from ..network import Network

Objective = Callable[[Floats], tuple[float, Floats]]
"""From the parameters, a value and its gradient."""


def parameters_of(net: Network) -> Floats:
    """Each layer's weights, row by row, then its biases."""
    return np.array(net.packed(np.float64).parameters[: net.n_parameters])


def with_parameters(net: Network, parameters: Floats) -> Network:
    sizes = [array.size for layer in zip(net.weights, net.biases, strict=True) for array in layer]
    parts = np.split(parameters, np.cumsum(sizes)[:-1])
    return net.replace([part.reshape(w.shape) for part, w in zip(parts[::2], net.weights, strict=True)], parts[1::2])


def by_layer(net: Network, values: Array) -> list[Array]:
    """One value a neuron, as an array for each layer, the inputs first."""
    return np.split(values, np.cumsum(net.sizes)[:-1])


def centre_and_reach(columns: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and half its range. A deviation would blow up a column that is seldom other than 0."""
    centre, reach = columns.mean(axis=0), np.ptp(columns, axis=0) / 2
    return centre, np.where(reach > 1e-12 * np.abs(centre), reach, np.where(centre, np.abs(centre), 1.0))


@dataclass(frozen=True)
class Coordinates:
    """A point holds the parameters of the same function between inputs and targets that are centred and scaled.

    So the steps do not depend on the data's units, and the network needs no stages that it did not have.
    """

    scale: Floats
    shift: Floats
    centre: Floats  # what the first layer's biases take off the inputs
    width: int  # of the first layer

    @classmethod
    def of(cls, net: Network, inputs: tuple[Floats, Floats], targets: Floats | None) -> Self:
        """``inputs`` are the centre and reach of the staged inputs; ``targets`` is None for a classifier."""
        centre, reach = inputs
        scale, shift = np.ones(net.n_parameters), np.zeros(net.n_parameters)
        width, first = net.sizes[1], net.weights[0].size
        if net.activations[0] == "rbf":
            radius = math.hypot(*reach) / math.sqrt(len(reach))
            scale[:first], scale[first : first + width] = np.tile(reach, width), 1 / radius
            shift[:first], centre = np.tile(centre, width), np.zeros_like(centre)
        else:
            scale[:first] = np.tile(1 / reach, width)
        if targets is not None and net.activations[-1] == "linear":
            stage, outputs = net.output_stage, net.n_outputs
            middle, spread = centre_and_reach((targets - stage.shift) / np.where(stage.scale, stage.scale, 1.0))
            scale[-outputs - net.weights[-1].size :] *= np.concatenate([np.repeat(spread, net.sizes[-2]), spread])
            shift[-outputs:] = middle
        return cls(scale, shift, centre, width)

    def _first_layer(self, vector: Floats) -> tuple[Floats, Floats]:
        size = self.width * len(self.centre)
        return vector[:size].reshape(self.width, -1), vector[size : size + self.width]

    def parameters(self, point: Floats) -> Floats:
        parameters = point * self.scale + self.shift
        weights, biases = self._first_layer(parameters)
        biases -= weights @ self.centre
        return parameters

    def point(self, parameters: Floats) -> Floats:
        centred = parameters.copy()
        weights, biases = self._first_layer(centred)
        biases += weights @ self.centre
        return (centred - self.shift) / self.scale

    def pull_back(self, gradient: Floats) -> Floats:
        """The gradient with respect to a point. It overwrites ``gradient``, which is that to the parameters."""
        weights, biases = self._first_layer(gradient)
        weights -= biases[:, None] * self.centre
        return gradient * self.scale


_thread_pools = functools.cache(ThreadpoolController)


def descend(
    objective: Objective,
    coordinates: Coordinates,
    start: Floats,
    iterations: int,
    finished: Callable[[Floats, float], bool] = lambda *_: False,
) -> Floats:
    """The parameters after at most ``iterations`` steps from ``start``, or once ``finished(parameters, value)``."""
    highest, latest = -math.inf, start

    def at_point(point: Floats) -> tuple[float, Floats]:
        nonlocal highest
        value, gradient = objective(coordinates.parameters(point))
        if highest == -math.inf and math.isfinite(value):
            highest = value + abs(value) + 1
        # A trial step can overflow, or make a closed loop diverge. A modest value sends the line search back.
        if not (value < 1e6 * abs(highest) and np.isfinite(gradient).all()):
            return highest, np.zeros_like(point)
        return value, coordinates.pull_back(gradient)

    def after_step(intermediate_result: Any) -> None:
        nonlocal latest
        latest = coordinates.parameters(intermediate_result.x)
        if finished(latest, intermediate_result.fun):
            raise StopIteration

    options = {"maxiter": iterations, "maxfun": 50 * iterations, "maxls": 50, "ftol": 0, "gtol": 1e-10}
    options["maxcor"] = 20 if len(start) < 5_000 else 10
    # On vectors this short BLAS threads only wait for each other, and their number would change the result.
    with _thread_pools().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        point = coordinates.point(start)
        optimize.minimize(at_point, point, jac=True, method="L-BFGS-B", callback=after_step, options=options)
    return latest
