"""Make a trained network tolerate faults in its neurons: eqn 28 of Minai & Williams."""

import math
from collections.abc import Callable, Iterator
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
from ..running.progress import counter
from .allowance import Allowance, Part, divide
from .descent import Coordinates, Objective, by_layer, centre_and_reach, descend, parameters_of, with_parameters
from .errors import AccuracyError
from .examples import Fit, as_targets, make_runs, rmse
from .robust_objective import HOMOGENEOUS, RobustObjective, entropy, has_activation, spread_ceilings
from .strikes import draw_strikes

DEFAULT_FAULT = Uniform(0.1)

_MOST_ROUNDS, _SHORTEST_ROUND = 10, 150  # each round starts L-BFGS afresh
_TETHER = 0.02  # what moving the weights by their own length adds to ln R
_PROBES, _HALVINGS = 16, 6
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
    validation: float | None = None,
    max_iterations: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Network:
    """A new network with the same stages and a lower ln R - beta H, whose RMSE on ``x`` is at most ``max_rmse``.

    Without ``y`` the error is measured from the network's own outputs. A share ``validation`` of the rows is not
    fitted, and must bear the limit out for new inputs: by default a fifth, or all but 5,000 rows if that is more. Of
    the networks met on the way, the start included, the result is the best when R is replaced by the D that injecting
    ``fault`` gives. ``max_iterations`` is by default 5,000, or as few as 300 for a large network and many rows. Raises
    `AccuracyError` if even plain training cannot meet the limit.
    """
    limits.TRAINED_PARAMETERS.check(checks.instance(net, Network, "net").n_parameters, "the network")
    rows = checks.as_rows(x, net.n_inputs)
    targets, beta, seed = as_targets(net, rows, y), checks.finite(beta, "beta", least=0), checks.as_seed(seed)
    if checks.finite(max_rmse, "max_rmse") <= 0:
        raise InputError(f"max_rmse is {max_rmse!r}; hardening needs some error to spend, so give a limit above 0")
    if not isinstance(fault, Noise) or not fault.size:
        raise InputError(f"fault is {fault!r}; relevance predicts additive noise, so give Uniform or Gaussian above 0")
    whole = Part(rows, targets)
    fitted, unseen = divide(whole, validation, seed, net if y is None else None)
    steps = _affordable_steps(net, fitted) if max_iterations is None else checks.count(max_iterations, "max_iterations")
    with counter(steps, "steps", progress) as advance:
        # The fitted rows come first, since on a large table they show far sooner that a limit is out of reach.
        for part in (fitted, whole):
            if not rmse(net, *whole) <= max_rmse:
                net = _Fitter(net, part, max_rmse).refitted(net, max_iterations or _affordable_steps(net, part))
                if not (error := rmse(net, *part)) <= max_rmse:
                    raise AccuracyError(f"training reaches an RMSE of {error:.4g}, not max_rmse={max_rmse:g}; "
                                        "raise the limit, or start from a better or larger network")  # fmt: skip
        search = _Search(net, *fitted, Allowance(net, whole, fitted, unseen, max_rmse), beta, fault, steps, seed)
        ceilings = spread_ceilings(net, rows)
        candidates = (_within_ceilings(each, rows, ceilings) for each in search.candidates(advance))
        return min([net, *candidates], key=search.score)


def _affordable_steps(net: Network, part: Part) -> int:
    work = 4 * len(part.rows) * net.n_parameters * (net.n_outputs + 1)
    return int(np.clip(_MULTIPLY_ADDS / work, _FEWEST_STEPS, _MOST_STEPS))


class _Fitter:
    """Plain training, with the error in units of ``limit``."""

    def __init__(self, net: Network, part: Part, limit: float) -> None:
        self.part, self.limit = part, limit
        centre, reach = centre_and_reach(net.input_stage(part.rows))
        # Faults are as large on an input that hardly varies, so its weights must not take larger steps.
        self.coordinates = Coordinates.of(net, (centre, np.maximum(reach, np.median(reach))), part.targets)
        self.runs = make_runs(*part)._replace(emphasis=np.full(net.n_outputs, limit**-2 / net.n_outputs))

    def refitted(self, net: Network, steps: int) -> Network:
        """``net``, trained until it is within the limit."""
        if rmse(net, *self.part) <= self.limit:
            return net
        parameters = descend(
            Fit(net, self.runs), self.coordinates, parameters_of(net), steps, lambda _, loss: loss < _MARGIN**2
        )
        return with_parameters(net, parameters)


@dataclass
class _Search:
    start: Network
    rows: Floats
    targets: Floats
    allowance: Allowance
    beta: float
    fault: Noise
    steps: int
    seed: int

    def __post_init__(self) -> None:
        self.limit = self.allowance.fitted_limit
        self.fitter = _Fitter(self.start, Part(self.rows, self.targets), self.limit)
        self.coordinates = self.fitter.coordinates
        self.objective = RobustObjective(self.start, self.rows, self.targets, _MARGIN * self.limit, self.beta)

    def candidates(self, advance: Callable[[], object]) -> Iterator[Network]:
        """The end of each round of the augmented Lagrangian method, brought within the limit."""
        net, objective = self.start, self.objective

        def after_step(*_: object) -> bool:
            advance()
            return False

        coordinates, tethered = self._balanced(net), self._tethered(net)
        rounds = int(np.clip(self.steps // _SHORTEST_ROUND, 1, _MOST_ROUNDS))
        for length in np.diff(np.linspace(0, self.steps, rounds + 1).astype(int)).tolist():
            seen, rho = neuron_statistics(net, self.rows), objective.rho(parameters_of(net))
            if not rho.any():
                return
            objective.smoothing = _smoothing(net, seen, rho, self.fault)
            parameters = descend(tethered, coordinates, parameters_of(net), length, after_step)
            excess = objective.terms(parameters).excess
            objective.multiplier = max(0.0, objective.multiplier + objective.penalty * excess)
            objective.penalty = min(_PENALTY_GROWTH * objective.penalty, _HIGHEST_PENALTY)
            net = with_parameters(net, parameters)
            aim = self.allowance.aim(net)
            objective.limit = _MARGIN * aim
            refitted = _Fitter(self.start, self.fitter.part, aim).refitted(net, length)
            yield self._drawn_back(refitted)

    def _drawn_back(self, net: Network) -> Network:
        """``net``, or else a network within the limit on the line from it to the start."""
        if self.allowance.admits(net):
            return net
        admitted = self.start
        for _ in range(_HALVINGS):
            middle = with_parameters(net, (parameters_of(net) + parameters_of(admitted)) / 2)
            net, admitted = (net, middle) if self.allowance.admits(middle) else (middle, admitted)
        return admitted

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
            runs = self.fitter.runs._replace(targets=checks.frozen(rng.normal(outputs, self.limit), "y"))
            influence += self.coordinates.pull_back(Fit(net, runs)(parameters)[1]) ** 2
        shares = influence / (influence.mean() or 1)
        return replace(self.coordinates, scale=self.coordinates.scale / np.sqrt(shares + _DAMPING))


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
