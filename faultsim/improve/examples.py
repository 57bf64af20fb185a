"""What a network is fitted to, and its loss there."""

import math
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..activations import OUTPUT_ONLY
from ..checks import Floats
from ..dynamic import DynamicModel, Signals
from ..errors import InputError
from ..kernels import fitting
from ..kernels.activations import LINEAR, LOG_SOFTMAX, SOFTPLUS
from ..kernels.fitting import Runs, Strikes
from ..kernels.gradients import empty_partials
from ..kernels.layers import empty_trace
from ..kernels.memory import LANES, Array, tile
from ..network import Network
from .descent import centre_and_reach
from .strikes import NO_STRIKES

Loss: TypeAlias = Literal["mse", "cross_entropy"]

NO_FEEDBACK = np.empty((0, 3), np.int64)
_NO_GRADIENT = np.empty(0)


def as_targets(net: Network, rows: Floats, y: ArrayLike | None) -> Floats:
    """A row of targets for each input: ``y``, class numbers made one-hot, or without ``y`` the network's outputs."""
    if y is None:
        return checks.as_rows(net(rows), net.n_outputs, "the network's output")
    if _are_labels(net, rows, y):
        if net.activations[-1] not in ("softmax", "sigmoid"):
            raise InputError(f"y has one value a row, but the RMSE of {net.n_outputs} {net.activations[-1]} outputs "
                             "needs a target for each; give those, or for harden and prune leave y out")  # fmt: skip
        return _one_hot(net, rows, y)
    targets = checks.as_rows(y, net.n_outputs, "y")
    if len(targets) != len(rows):
        raise InputError(f"y has {len(targets)} rows but x has {len(rows)}; give one target an input")
    return targets


def _are_labels(net: Network, rows: Floats, y: ArrayLike) -> bool:
    return net.n_outputs > 1 and checks.as_floats(y, "y").shape in ((len(rows),), (len(rows), 1))


def _one_hot(net: Network, rows: Floats, y: ArrayLike) -> Floats:
    labels = checks.as_labels(y, len(rows), net.n_outputs)
    return np.array(labels[:, None] == np.arange(net.n_outputs), np.float64)


def rmse(net: Network, rows: Floats, targets: Floats) -> float:
    return math.sqrt(np.mean((net(rows) - targets) ** 2))


def static_runs(net: Network, x: ArrayLike, y: ArrayLike, loss: Loss | None) -> Runs:
    """Each row is a run of its own."""
    rows, last = checks.as_rows(x, net.n_inputs), net.activations[-1]
    labelled = _are_labels(net, rows, y)
    if loss == "mse" or (loss is None and not labelled and last not in OUTPUT_ONLY):
        return make_runs(rows, as_targets(net, rows, y))
    stage = net.output_stage
    if last not in (*OUTPUT_ONLY, "linear", "sigmoid") or stage.scales:
        raise InputError("cross-entropy needs a softmax, log_softmax, sigmoid or linear last layer and no output "
                         "stage; change the network, or pass loss='mse'")  # fmt: skip
    targets = _one_hot(net, rows, y) if labelled else as_targets(net, rows, y)
    binary = last == "sigmoid" or net.n_outputs == 1
    if last in OUTPUT_ONLY and binary:
        raise InputError(f"a {last} over one output is constant; give it one output a class, or use a sigmoid")
    if targets.min() < 0 or targets.max() > 1 or not (binary or np.allclose(targets.sum(axis=1), 1, atol=1e-3)):
        raise InputError("y does not hold class numbers or probabilities; give those, or pass loss='mse'")
    targets = targets if binary else targets / targets.sum(axis=1, keepdims=True)
    runs = make_runs(rows, targets)
    return runs._replace(loss=fitting.BINARY if binary else fitting.CATEGORICAL)


def dynamic_runs(model: DynamicModel, u: Signals, y: Signals) -> Runs:
    """Each sequence is a run; without feedback, each step is."""
    sequences, outputs = model.sequences(u, y), model.n_outputs
    rows = np.concatenate([model.regressors(series) for series in sequences])
    targets = np.concatenate([series.y[model.largest_lag :] for series in sequences])
    if not model.feedback_lags:
        return make_runs(rows, targets)
    lags = np.repeat(model.feedback_lags, outputs)
    fed = np.column_stack([np.arange(rows.shape[1])[-len(lags) :], np.arange(len(lags)) % outputs, lags])
    return make_runs(rows, targets, np.array([len(series.y) - model.largest_lag for series in sequences]), fed)


def split_runs(runs: Runs, share: float, rng: np.random.Generator, *, at_random: bool) -> tuple[Runs, Runs]:
    """The runs to train on, and ``share`` of the rows held out: any of them, or else the last."""
    count = len(runs.x)
    order = rng.permutation(count) if at_random else np.arange(count)
    if not 0 < (kept := count - round(share * count)) < count:
        raise InputError(f"validation={share:g} of {count} rows leaves one side empty; give more rows or another share")
    run_of_row = np.repeat(np.arange(len(runs.starts)), runs.lengths)

    def part(rows: Array) -> Runs:
        lengths = np.unique_counts(run_of_row[rows]).counts
        chosen = make_runs(runs.x[rows], runs.targets[rows], lengths, runs.fed)
        return chosen._replace(loss=runs.loss, emphasis=runs.emphasis)

    return part(order[:kept]), part(order[kept:])


def restarted(runs: Runs, horizon: int) -> Runs:
    """The runs cut into pieces, each of which starts from the measured outputs."""
    starts = np.flatnonzero((np.arange(len(runs.x)) - np.repeat(runs.starts, runs.lengths)) % horizon == 0)
    return runs._replace(starts=starts, lengths=np.diff(starts, append=len(runs.x)))


def make_runs(rows: Floats, targets: Floats, lengths: Array | None = None, fed: Array = NO_FEEDBACK) -> Runs:
    """Runs, by default of one row each, under a squared loss in which each output counts relative to its range."""
    lengths = np.ones(len(rows), np.int64) if lengths is None else lengths
    rows, targets = checks.as_rows(rows, rows.shape[1]), checks.as_rows(targets, targets.shape[1], "y")
    emphasis = centre_and_reach(targets)[1] ** -2 / targets.shape[1]
    return Runs(rows, targets, np.cumsum(lengths) - lengths, lengths, fed, fitting.SQUARED, emphasis)


def constant_loss(runs: Runs) -> float:
    """The loss of the best model that ignores its inputs."""
    if runs.loss == fitting.SQUARED:
        return float(runs.targets.var(axis=0) @ runs.emphasis)
    shares = runs.targets.mean(axis=0)
    shares = np.concatenate([shares, 1 - shares]) if runs.loss == fitting.BINARY else shares
    return float(-shares[shares > 0] @ np.log(shares[shares > 0]))


class Fit:
    """The mean loss of a network's architecture on some runs, as a function of the parameters."""

    def __init__(self, net: Network, runs: Runs, strikes: Strikes = NO_STRIKES) -> None:
        packed = net.packed(np.float64)
        if runs.loss != fitting.SQUARED:
            binary = runs.loss == fitting.BINARY
            codes = np.append(packed.codes[:-1], SOFTPLUS if binary else LINEAR)
            packed = packed._replace(codes=codes, head=LINEAR if binary else LOG_SOFTMAX)
        self._packed = packed._replace(parameters=np.full_like(packed.parameters, np.nan))
        self._runs, self._strikes, self._sums = runs, strikes, np.zeros(3)
        self._presentations = strikes.passes * len(runs.x)
        history = np.zeros((2, runs.lengths.max(), net.n_outputs, min(LANES, strikes.passes * len(runs.starts))))
        lanes, back = np.zeros((2, LANES), np.int64), tile(sum(net.sizes), np.float64)
        self._space = fitting.Workspace(
            empty_trace(packed), back, lanes[0], lanes[1], history[0], history[1], empty_partials(packed)
        )

    def _evaluate(self, parameters: Floats, gradient: Floats) -> float:
        self._packed.parameters[: len(parameters)] = parameters
        self._sums[:] = 0
        fitting.sum_loss(self._packed, self._runs, self._strikes, self._space, self._sums, gradient)
        return math.inf if math.isnan(self._sums[0]) else float(self._sums[0]) / self._presentations

    def __call__(self, parameters: Floats) -> tuple[float, Floats]:
        """The loss and its gradient."""
        gradient = np.empty(len(parameters))
        return self._evaluate(parameters, gradient), gradient / self._presentations

    def loss(self, parameters: Floats) -> float:
        return self._evaluate(parameters, _NO_GRADIENT)

    def deviation(self, parameters: Floats) -> float:
        """The mean over presentations of the summed absolute errors: D, if the targets are the fault-free outputs."""
        self.loss(parameters)
        return float(self._sums[2]) / self._presentations

    def rmse(self, parameters: Floats) -> float:
        """For a classifier, that of the probabilities."""
        if not np.array_equal(parameters, self._packed.parameters[: len(parameters)]):  # else it was just evaluated
            self.loss(parameters)
        return math.sqrt(self._sums[1] / (self._presentations * self._runs.targets.shape[1]))
