"""Make a trained network tolerate faults in its neurons: eqn 28 of Minai & Williams."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .. import checks, limits
from ..checks import Floats
from ..errors import InputError
from ..faults import Noise, Uniform
from ..hardware import NeuronStatistics, neuron_statistics
from ..kernels.relevance import Smoothing
from ..network import Network
from .descent import Coordinates, Objective, by_layer, centre_and_reach, descend, parameters_of, with_parameters
from .errors import AccuracyError
from .examples import Fit, as_targets, make_runs, rmse
from .robust_objective import HOMOGENEOUS, RobustObjective, entropy, has_activation
from .strikes import draw_strikes

DEFAULT_FAULT = Uniform(0.1)

_MOST_ROUNDS, _SHORTEST_ROUND = 10, 150  # each round starts L-BFGS afresh
_TETHER = 0.02  # what moving the weights by their own length adds to ln R
_PROBES = 16
_MARGIN = 0.997  # the share of the limit that is aimed at, since the constraint is met from either side
_FLOOR = 0.03  # of the mean |mu|
_DAMPING = 0.01  # of the mean influence: it bounds the steps of parameters that have almost none
_PENALTY_GROWTH, _HIGHEST_PENALTY = 1.5, 100.0
_MULTIPLY_ADDS, _FEWEST_STEPS, _MOST_STEPS = 2e11, 300, 5_000
_PRESENTATIONS = 65_536  # to measure each candidate


def harden(
    net: Network,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    max_rmse: float,
    beta: float = 0.0,
    fault: Noise = DEFAULT_FAULT,
    max_iterations: int | None = None,
    seed: int = 0,
) -> Network:
    """A new network with the same stages and a lower ln R - beta H, whose RMSE on ``x`` is at most ``max_rmse``.

    Without ``y`` the error is measured from the network's own outputs. Of the networks met on the way, the start
    included, the result is the best when R is replaced by the D that injecting ``fault`` gives. ``max_iterations`` is
    by default 5,000, or as few as 300 for a large network and many rows. Raises `AccuracyError` if even plain
    training cannot meet the limit.
    """
    limits.TRAINED_PARAMETERS.check(checks.instance(net, Network, "net").n_parameters, "the network")
    rows = checks.as_rows(x, net.n_inputs)
    targets, beta, seed = as_targets(net, rows, y), checks.finite(beta, "beta", least=0), checks.as_seed(seed)
    if checks.finite(max_rmse, "max_rmse") <= 0:
        raise InputError(f"max_rmse is {max_rmse!r}; hardening needs some error to spend, so give a limit above 0")
    if not isinstance(fault, Noise) or not fault.size:
        raise InputError(f"fault is {fault!r}; relevance predicts additive noise, so give Uniform or Gaussian above 0")
    if max_iterations is None:
        work = 4 * len(rows) * net.n_parameters * (net.n_outputs + 1)
        max_iterations = int(np.clip(_MULTIPLY_ADDS / work, _FEWEST_STEPS, _MOST_STEPS))
    search = _Search(net, rows, targets, max_rmse, beta, fault, checks.count(max_iterations, "max_iterations"), seed)
    return min(search.candidates(), key=search.score)


@dataclass
class _Search:
    given: Network
    rows: Floats
    targets: Floats
    limit: float
    beta: float
    fault: Noise
    steps: int
    seed: int

    def __post_init__(self) -> None:
        net, rows, targets, limit = self.given, self.rows, self.targets, self.limit
        centre, reach = centre_and_reach(net.input_stage(rows))
        # Faults are as large on an input that hardly varies, so its weights must not take larger steps.
        self.coordinates = Coordinates.of(net, (centre, np.maximum(reach, np.median(reach))), targets)
        self.runs = make_runs(rows, targets)._replace(emphasis=np.full(net.n_outputs, limit**-2 / net.n_outputs))
        self.start = self._refitted(net, self.steps)
        if not (error := rmse(self.start, rows, targets)) <= limit:
            raise AccuracyError(f"training reaches an RMSE of {error:.4g}, not max_rmse={limit:g}; "
                                "raise the limit, or start from a better or larger network")  # fmt: skip
        self.objective = RobustObjective(self.start, rows, targets, _MARGIN * limit, self.beta)

    def candidates(self) -> Iterator[Network]:
        """The start and the end of each round of the augmented Lagrangian method, if they are within the limit."""
        net, objective = self.start, self.objective
        yield net
        coordinates, tethered = self._balanced(net), self._tethered(net)
        rounds = int(np.clip(self.steps // _SHORTEST_ROUND, 1, _MOST_ROUNDS))
        for length in np.diff(np.linspace(0, self.steps, rounds + 1).astype(int)).tolist():
            seen, rho = neuron_statistics(net, self.rows), objective.rho(parameters_of(net))
            if not rho.any():
                return
            objective.smoothing = _smoothing(net, seen, rho, self.fault)
            parameters = descend(tethered, coordinates, parameters_of(net), length)
            excess = objective.terms(parameters).excess
            objective.multiplier = max(0.0, objective.multiplier + objective.penalty * excess)
            objective.penalty = min(_PENALTY_GROWTH * objective.penalty, _HIGHEST_PENALTY)
            net = with_parameters(net, parameters)
            candidate = _within_ceilings(self._refitted(net, length), self.rows, objective.ceilings)
            if rmse(candidate, self.rows, self.targets) <= self.limit:
                yield candidate

    def score(self, net: Network) -> float:
        """ln D - beta H, with D measured: saturation hides from mu, and not from faults. All meet the same faults."""
        passes, parameters = math.ceil(_PRESENTATIONS / len(self.rows)), parameters_of(net)
        strikes = draw_strikes(net, self.rows, self.fault, passes, np.random.default_rng(self.seed))
        measured = Fit(net, make_runs(self.rows, net(self.rows)), strikes).deviation(parameters)
        return math.log(measured) - self.beta * entropy(self.objective.rho(parameters)) if measured else -math.inf

    def _tethered(self, net: Network) -> Objective:
        """The objective with a slight pull towards the weights of ``net``.

        Without it they grow tenfold for the last few percent of R, and no longer fit a short number format.
        """
        home = parameters_of(net)
        is_weight = parameters_of(net.replace([np.ones_like(w) for w in net.weights], [0 * b for b in net.biases]))
        stiffness = is_weight / self.coordinates.scale**2
        stiffness *= _TETHER / (stiffness @ home**2 or 1)

        def tethered(parameters: Floats) -> tuple[float, Floats]:
            (value, gradient), pull = self.objective(parameters), stiffness * (parameters - home)
            return value + float(pull @ (parameters - home)), gradient + 2 * pull

        return tethered

    def _balanced(self, net: Network) -> Coordinates:
        """Coordinates in which each parameter moves the output about equally. In deep networks they differ by decades.

        The mean square of the gradient under random errors is the diagonal of the Gauss-Newton matrix.
        """
        rng, outputs, parameters = np.random.default_rng(self.seed), net(self.rows), parameters_of(net)
        influence = np.zeros(len(parameters))
        for _ in range(_PROBES):
            runs = self.runs._replace(targets=checks.frozen(rng.normal(outputs, self.limit), "y"))
            influence += self.coordinates.pull_back(Fit(net, runs)(parameters)[1]) ** 2
        shares = influence / (influence.mean() or 1)
        return replace(self.coordinates, scale=self.coordinates.scale / np.sqrt(shares + _DAMPING))

    def _refitted(self, net: Network, steps: int) -> Network:
        """``net``, trained until it is within the limit."""
        if rmse(net, self.rows, self.targets) <= self.limit:
            return net
        parameters = descend(
            Fit(net, self.runs), self.coordinates, parameters_of(net), steps, lambda _, loss: loss < _MARGIN**2
        )
        return with_parameters(net, parameters)


def _smoothing(net: Network, seen: NeuronStatistics, rho: Floats, fault: Noise) -> Smoothing:
    """A kink is spread over the distance that a fault in the layer below moves the neuron's z."""
    units = seen.std if fault.per_std else np.hypot(seen.mean, seen.std) if fault.relative else np.ones_like(seen.std)
    moves = [
        np.sqrt(np.mean((w * below) ** 2, axis=1)) for w, below in zip(net.weights, by_layer(net, units), strict=False)
    ]
    blur = (
        fault.mean_abs * np.concatenate([np.zeros(net.n_inputs), *moves]) * has_activation(net, ("relu", "leaky_relu"))
    )
    return Smoothing(_FLOOR * float(rho.mean()) / net.n_outputs, blur, seen.mean)


def _within_ceilings(net: Network, rows: Floats, ceilings: Floats) -> Network:
    """The same function, with any ReLU or linear neuron that has outgrown its ceiling scaled back to it."""
    growth = by_layer(net, np.maximum(neuron_statistics(net, rows).std[: len(ceilings)] / ceilings, 1))
    weights, biases = list(net.weights), list(net.biases)
    for k, (name, next_name) in enumerate(pairwise(net.activations)):
        if name in HOMOGENEOUS and next_name != "rbf":
            factors = growth[k + 1]
            weights[k], biases[k] = weights[k] / factors[:, None], biases[k] / factors
            weights[k + 1] = weights[k + 1] * factors
    return net.replace(weights, biases)
