"""Networks that model a dynamic system from a window of its past: NARX, NOE and NARMAX."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import checks, limits
from .checks import Floats
from .errors import InputError, ModelError
from .kernels.closed_loop import Loop, LoopSpace, loop_space, run_loop
from .kernels.layers import Storage
from .kernels.losses import Scoring
from .kernels.memory import Array
from .kernels.packing import Packed
from .network import Network

Structure: TypeAlias = Literal["narx", "noe", "narmax"]
Signals: TypeAlias = ArrayLike | Sequence[ArrayLike] | None
"""One series, (steps,) or (steps, columns), or a list of such arrays for several sequences."""

_PARAMETER_STEPS = 1_000_000  # a kernel call: some milliseconds, after which Ctrl-C is heard


class Series(NamedTuple):
    """One checked sequence: float64 (steps, columns) each."""

    u: Floats
    y: Floats


@dataclass(frozen=True, eq=False, init=False)
class DynamicModel:
    """A network whose input at step t is a regressor of lagged signals, ordered by kind, then lag, then column.

    The kinds are the inputs u(t - lag), then the outputs y(t - lag), then the residuals e(t - lag), where
    e = predicted - measured. ``"narx"`` takes measured outputs, ``"noe"`` the model's own, and ``"narmax"`` measured
    outputs and its own residuals. Before the largest lag the prediction is the measured output.
    """

    net: Network
    structure: Structure
    input_lags: tuple[int, ...]
    output_lags: tuple[int, ...]
    residual_lags: tuple[int, ...]

    def __init__(
        self,
        net: Network,
        structure: str,
        *,
        input_lags: Iterable[int],
        output_lags: Iterable[int],
        residual_lags: Iterable[int] = (),
    ) -> None:
        if not isinstance(net, Network):
            raise ModelError(f"net is a {type(net).__name__}; give a Network, as load_network returns")
        structure = structure.lower() if isinstance(structure, str) else structure
        checks.one_of(structure, "structure", ("narx", "noe", "narmax"))
        vars(self).update(
            net=net,
            structure=structure,
            input_lags=_checked_lags(input_lags, "input_lags", least=0),
            output_lags=_checked_lags(output_lags, "output_lags", least=1),
            residual_lags=_checked_lags(residual_lags, "residual_lags", least=1),
        )
        if bool(self.residual_lags) != (structure == "narmax"):
            raise ModelError("narmax needs residual_lags, and no other structure takes them; change one or the other")
        if structure == "noe" and not self.output_lags:
            raise ModelError("noe feeds its outputs back, so it needs output_lags; without them choose narx")
        left, lags = self._input_columns, len(self.input_lags)
        if (left < lags or left % lags) if lags else left:
            raise ModelError(
                f"the lags do not fit the network's {net.n_inputs} inputs: output and residual lags take "
                f"{net.n_inputs - left}, and each of the {lags} input lags takes one for every column of u; "
                "change the lags or the network"
            )

    @property
    def _input_columns(self) -> int:
        return self.net.n_inputs - self.n_outputs * (len(self.output_lags) + len(self.residual_lags))

    @property
    def n_inputs(self) -> int:
        """The columns of u."""
        return self._input_columns // max(len(self.input_lags), 1)

    @property
    def n_outputs(self) -> int:
        """The columns of y."""
        return self.net.n_outputs

    @property
    def largest_lag(self) -> int:
        """The first step that is predicted."""
        return max(self.input_lags + self.output_lags + self.residual_lags)

    @property
    def feedback_lags(self) -> tuple[int, ...]:
        """The lags of what the model itself supplies, which ends the regressor: none for NARX."""
        return self.output_lags if self.structure == "noe" else self.residual_lags

    def replace(self, **changes: Any) -> "DynamicModel":
        """A model with another ``net``, ``structure`` or lags."""
        return dataclasses.replace(self, **changes)

    def sequences(self, u: Signals, y: Signals) -> list[Series]:
        """``u`` and ``y``, checked. ``u`` is None without input lags; without ``y``, a NOE model starts from zeros."""
        if (u is None) == bool(self.input_lags):
            raise InputError("give u if the model has input_lags, and None if it has none")
        if y is None and (u is None or (self.structure != "noe" and self.output_lags + self.residual_lags)):
            raise InputError(f"this {self.structure} model needs the measured outputs; give y")
        inputs = [] if u is None else _checked_series(u, self.n_inputs, "u")
        outputs = [] if y is None else _checked_series(y, self.n_outputs, "y")
        inputs = inputs or [np.empty((len(series), 0)) for series in outputs]
        outputs = outputs or [np.zeros((len(series), self.n_outputs)) for series in inputs]
        if len(inputs) != len(outputs):
            raise InputError(f"u holds {len(inputs)} sequences and y {len(outputs)}; give one y for each u")
        for given, measured in zip(inputs, outputs, strict=True):
            if len(given) != len(measured):
                raise InputError(f"u has {len(given)} steps and y {len(measured)}; give both for the same steps")
            if len(given) <= self.largest_lag:
                raise InputError(f"a series of {len(given)} steps is too short for a lag of {self.largest_lag}; "
                                 f"give at least {self.largest_lag + 1} steps")  # fmt: skip
        limits.CELLS.check(sum(map(len, inputs)) * self.net.n_inputs, "the regressors")
        return list(map(Series, inputs, outputs))

    def regressors(self, series: Series) -> Floats:
        """A row for each step from the largest lag on, with measured outputs and zero residuals."""
        start, stop = self.largest_lag, len(series.y)
        signals = (series.u, self.input_lags), (series.y, self.output_lags), (0 * series.y, self.residual_lags)
        return np.hstack([signal[start - lag : stop - lag] for signal, lags in signals for lag in lags])

    def loop(self, sequences: Sequence[Series], *, horizon: int | None = None, washout: int = 0) -> Loop:
        """The predicted steps of ``sequences``, as the kernel takes them."""
        steps = np.concatenate([np.arange(len(series.y) - self.largest_lag) for series in sequences])
        scored = steps >= checks.count(washout, "washout", least=0)
        if not scored.any():
            raise InputError(f"a washout of {washout} leaves none of the {steps.max() + 1} predicted steps; lower it")
        measured = np.concatenate([series.y[self.largest_lag :] for series in sequences])
        return Loop(
            regressors=np.ascontiguousarray(np.concatenate([self.regressors(series) for series in sequences])),
            offsets=measured if self.structure == "narmax" else np.zeros_like(measured),
            ages=steps if horizon is None else steps % min(checks.count(horizon, "horizon"), len(steps)),
            scored=np.where(scored, np.cumsum(scored) - 1, -1),
            lags=np.array(self.feedback_lags, np.int64),
        )

    def simulate(self, u: Signals, y: Signals = None, *, horizon: int | None = None) -> Floats | list[Floats]:
        """The predictions, float64 (steps, outputs); a list of them for a list of sequences.

        With ``horizon``, the model starts again from the measured outputs after every so many steps.
        """
        if horizon is not None and y is None:
            raise InputError("a horizon restarts the model from the measured outputs; give y")
        sequences = self.sequences(u, y)
        loop = self.loop(sequences, horizon=horizon)
        if self.feedback_lags:
            packed = self.net.packed(np.float64)
            predicted = loop_outputs(packed, None, loop, packed.parameters[None])[0]
        else:
            predicted = self.net(loop.regressors)
        parts = np.split(
            predicted, np.cumsum([len(series.y) - self.largest_lag for series in sequences[:-1]], dtype=int)
        )
        whole = [np.vstack([series.y[: self.largest_lag], part]) for series, part in zip(sequences, parts, strict=True)]
        return whole if _is_several(u if y is None else y) else whole[0]


def run_lanes(
    packed: Packed,
    storage: Storage | None,
    loop: Loop,
    parameters: Array,
    scoring: Scoring,
    targets: Floats,
    out: Floats,
) -> LoopSpace:
    """Run the whole loop with a network in each lane, one for each row of ``parameters``."""
    limits.LOOP_PARAMETERS.check(packed.offsets[-1], "a model with feedback")
    space, steps = loop_space(packed, loop, parameters), len(loop.ages)
    stretch = max(1, _PARAMETER_STEPS // int(packed.offsets[-1] + 50))
    for first in range(0, steps, stretch):
        run_loop(packed, storage, loop, first, min(first + stretch, steps), scoring, targets, space, out)
    return space


def loop_outputs(packed: Packed, storage: Storage | None, loop: Loop, parameters: Array) -> Floats:
    """(networks, scored steps, outputs), for up to a tile's lanes of networks."""
    out = np.empty((len(parameters), loop.scored.max() + 1, packed.sizes[-1]))
    run_lanes(packed, storage, loop, parameters, Scoring(), np.empty((0, 0)), out)
    return out


def _checked_lags(lags: Iterable[int], name: str, least: int) -> tuple[int, ...]:
    if not isinstance(lags, Iterable):
        raise ModelError(f"{name} is {lags!r}; list the lags one by one, such as ({least}, {least + 1})")
    listed = tuple(checks.count(lag, f"a lag in {name}", least) for lag in lags)
    if any(earlier >= later for earlier, later in pairwise(listed)):
        raise ModelError(f"{name} is {listed}; the regressor is ordered by lag, so list each once, the smallest first")
    return listed


def _is_several(signals: Any) -> bool:
    if isinstance(signals, list | tuple):
        return bool(signals) and all(getattr(series, "ndim", 0) for series in signals)
    return bool(getattr(signals, "ndim", 0) == 3)


def _checked_series(signals: Any, width: int, name: str) -> list[Floats]:
    if _is_several(signals):
        return [checks.as_rows(series, width, f"{name}[{k}]") for k, series in enumerate(signals)]
    return [checks.as_rows(signals, width, name)]
