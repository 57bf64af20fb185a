"""Fit the weights of a network or a dynamic model, with or without faults."""

import math
import numbers
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

import numpy as np

from .. import checks, limits
from ..checks import Floats
from ..dynamic import DynamicModel, Signals
from ..errors import InputError, ModelError
from ..faults import Fault
from ..kernels.fitting import SQUARED, Runs
from ..network import Network
from .descent import Coordinates, centre_and_reach, descend, parameters_of, with_parameters
from .examples import Fit, Loss, constant_loss, dynamic_runs, restarted, split_runs, static_runs
from .strikes import check_noise, draw_strikes

Model = TypeVar("Model", Network, DynamicModel)
Validation: TypeAlias = float | tuple[Signals, Signals] | None

_WINDOW, _LEAST_GAIN = 100, 2e-3  # converged: so many steps lower the loss by less than this share
_NEGLIGIBLE = 1e-12  # a loss, on targets of unit size, that leaves nothing to gain
_HORIZONS = (1, 4, 16, 64)
_PATIENCE = 200  # steps without a lower validation loss
_PRESENTATIONS = 16_384  # faults drawn at a time: enough that the network cannot learn them by heart
_FIRST_ROUND, _LONGEST_ROUND, _LEAST_ROUND_GAIN = 25, 200, 0.01


def train(
    net: Model,
    x: Signals,
    y: Signals,
    *,
    noise: Fault | None = None,
    passes: int | None = None,
    loss: Loss | None = None,
    validation: Validation = None,
    target_rmse: float | None = None,
    max_iterations: int = 10_000,
    callback: Callable[[int, Model], object] | None = None,
    seed: int = 0,
) -> Model:
    """A new network with the same stages, fitted to targets or class numbers ``y``, by default to convergence.

    For a `DynamicModel`, ``x`` is the input signal u, and the result is a new model.

    ``noise`` strikes one random neuron in each presentation, ``passes`` times a row. ``loss`` is cross-entropy for
    class numbers and for a softmax output, and otherwise ``"mse"``. ``validation`` is a pair (x, y) or a share of the
    rows to hold out: the result is then the network that did best there. Training ends early once the fault-free
    error is at most ``target_rmse``. ``callback(iteration, net)`` receives the start and the network after each step.
    """
    if not isinstance(net, Network | DynamicModel):
        raise ModelError(f"net is a {type(net).__name__}; give a Network, as load_network returns, or a DynamicModel")
    network = net if isinstance(net, Network) else net.net
    limits.TRAINED_PARAMETERS.check(network.n_parameters, "the network")
    checks.one_of(loss, "loss", (None, "mse", "cross_entropy") if network is net else (None, "mse"))
    rng = np.random.default_rng(checks.as_seed(seed))
    runs, held_out = _examples(net, x, y, loss, validation, rng)

    def rebuilt(parameters: Floats) -> Model:
        fitted = with_parameters(network, parameters)
        return fitted if isinstance(net, Network) else net.replace(net=fitted)

    course = _Course(
        left=checks.count(max_iterations, "max_iterations"),
        target=None if target_rmse is None else checks.finite(target_rmse, "target_rmse", least=0),
        report=callback and (lambda iteration, parameters: callback(iteration, rebuilt(parameters))),
        clean=Fit(network, runs),
    )
    if noise is not None:
        check_noise(noise)
        passes = math.ceil(_PRESENTATIONS / len(runs.x)) if passes is None else checks.count(passes, "passes")
        limits.TRAINING_FAULTS.check(passes * len(runs.x), "passes times rows")
    elif passes is not None:
        raise InputError("passes counts the faults of each row; give noise too, or leave it out")

    coordinates, parameters = _starting_point(net, runs, course.clean)
    course.begin(parameters, held_out and Fit(network, held_out))
    if len(runs.fed) and not course.clean.loss(parameters) < constant_loss(runs):
        # From a poor start a long closed loop is full of traps, so first predict over shorter horizons.
        course.grace = len(_HORIZONS) * _WINDOW
        for horizon in _HORIZONS:
            fit = Fit(network, restarted(runs, horizon))
            parameters = course.run(fit, coordinates, parameters, min(_WINDOW, course.left // 4))
    if noise is None:
        parameters = course.run(course.clean, coordinates, parameters, course.left)
    else:
        parameters = _Noisy(network, noise, passes or 1, rng).train(course, coordinates, parameters, runs, held_out)
    return rebuilt(course.outcome(parameters))


def _examples(
    model: Network | DynamicModel,
    x: Signals,
    y: Signals,
    loss: Loss | None,
    validation: Validation,
    rng: np.random.Generator,
) -> tuple[Runs, Runs | None]:
    def runs_of(x: Any, y: Any) -> Runs:
        if y is None:
            raise InputError("y is None; training needs a target or a label for each input")
        return static_runs(model, x, y, loss) if isinstance(model, Network) else dynamic_runs(model, x, y)

    runs = runs_of(x, y)
    if validation is None:
        return runs, None
    if isinstance(validation, numbers.Real):
        return split_runs(runs, checks.probability(validation, "validation"), rng, at_random=isinstance(model, Network))
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise InputError("validation must be a pair (x, y), or the share of the rows to hold out, such as 0.2")
    return runs, runs_of(*validation)._replace(emphasis=runs.emphasis)


def _starting_point(model: Network | DynamicModel, runs: Runs, fit: Fit) -> tuple[Coordinates, Floats]:
    """A network that has learnt nothing yet starts as if the data were centred and scaled."""
    net = model if isinstance(model, Network) else model.net
    centre, reach = centre_and_reach(net.input_stage(runs.x))
    residuals = runs.fed[:, 0] if getattr(model, "structure", None) == "narmax" else np.empty(0, np.int64)
    if len(residuals):  # the regressors hold zeros in their place
        reach[residuals] = centre_and_reach(runs.targets)[1][runs.fed[:, 1]] * abs(net.input_stage.scale[residuals])
    coordinates = Coordinates.of(net, (centre, reach), runs.targets if runs.loss == SQUARED else None)
    given = parameters_of(net)
    if fit.loss(given) < constant_loss(runs):
        return coordinates, given
    point = min(coordinates.point(given), given, key=lambda point: _disproportion(net, point))
    if net.activations[0] != "rbf":  # random weights on the residuals could make the loop unstable
        point[: net.weights[0].size].reshape(net.weights[0].shape)[:, residuals] = 0
    return coordinates, coordinates.parameters(point)


def _disproportion(net: Network, point: Floats) -> float:
    """How far the first and last layers are from weights of about 1, and biases no larger."""
    as_network = with_parameters(net, point)
    sizes = np.concatenate([np.abs(as_network.weights[0]).max(axis=0), np.abs(as_network.weights[-1]).max(axis=1)])
    return float(np.abs(np.log(sizes[sizes > 0])).sum() + sum(np.log1p(abs(b).max()) for b in as_network.biases))


@dataclass
class _Course:
    """One training, through all its descents: it counts the steps, and knows when to stop and what to return."""

    left: int
    target: float | None
    report: Callable[[int, Floats], object] | None
    clean: Fit
    judge: Fit | None = None
    steps: int = 0
    best: Floats = field(default_factory=lambda: np.empty(0))
    best_loss: float = math.inf
    best_step: int = 0
    grace: int = 0  # the steps before patience starts to run out

    def begin(self, start: Floats, judge: Fit | None) -> None:
        self.judge, self.best, self.best_loss = judge, start, judge.loss(start) if judge else math.inf
        if self.report:
            self.report(0, start)

    def on_target(self, parameters: Floats) -> bool:
        return self.target is not None and self.clean.rmse(parameters) <= self.target

    def is_over(self, parameters: Floats) -> bool:
        stale = self.judge is not None and self.steps - max(self.best_step, self.grace) >= _PATIENCE
        return not self.left or stale or self.on_target(parameters)

    def run(self, fit: Fit, coordinates: Coordinates, start: Floats, most: int) -> Floats:
        """Descend for at most ``most`` steps."""
        recent: deque[float] = deque(maxlen=_WINDOW + 1)

        def finished(parameters: Floats, value: float) -> bool:
            self.steps, self.left = self.steps + 1, self.left - 1
            recent.append(value)
            if self.report:
                self.report(self.steps, parameters)
            if self.judge and (loss := self.judge.loss(parameters)) < self.best_loss:
                self.best, self.best_loss, self.best_step = parameters, loss, self.steps
            flat = len(recent) > _WINDOW and value > (1 - _LEAST_GAIN) * recent[0]
            return flat or (value < _NEGLIGIBLE and self.target is None) or self.is_over(parameters)

        if not most or self.is_over(start):
            return start
        return descend(fit, coordinates, start, min(most, self.left), finished)

    def outcome(self, parameters: Floats) -> Floats:
        if self.on_target(parameters):
            return parameters
        parameters = self.best if self.judge else parameters
        if not math.isfinite(self.clean.loss(parameters)):
            raise ModelError("the model's output overflows on this data; start from smaller weights")
        if self.target is not None:
            message = (
                f"training ended at an RMSE of {self.clean.rmse(parameters):.4g}, above the target {self.target:g}"
            )
            warnings.warn(f"{message}; try another seed or a larger network", RuntimeWarning, stacklevel=3)
        return parameters


@dataclass(frozen=True)
class _Noisy:
    """L-BFGS needs a loss that stays put, so faults are drawn afresh between rounds, not between steps."""

    net: Network
    fault: Fault
    passes: int
    rng: np.random.Generator

    def _fit(self, parameters: Floats, runs: Runs, rng: np.random.Generator) -> Fit:
        strikes = draw_strikes(with_parameters(self.net, parameters), runs.x, self.fault, self.passes, rng)
        return Fit(self.net, runs, strikes)

    def train(
        self, course: _Course, coordinates: Coordinates, parameters: Floats, runs: Runs, held_out: Runs | None
    ) -> Floats:
        length, before, judging_seed = _FIRST_ROUND, None, self.rng.integers(2**63)
        while not course.is_over(parameters):
            fit = self._fit(parameters, runs, self.rng)
            # Neither end of the last round has met these faults, so its gain on them is real.
            if before is not None and not fit.loss(parameters) < (1 - _LEAST_ROUND_GAIN) * fit.loss(before):
                break
            if held_out:
                course.judge = self._fit(parameters, held_out, np.random.default_rng(judging_seed))
                course.best_loss = course.judge.loss(course.best)
            before = parameters if length == _LONGEST_ROUND else None
            parameters = course.run(fit, coordinates, parameters, length)
            length = min(2 * length, _LONGEST_ROUND)
        return parameters
