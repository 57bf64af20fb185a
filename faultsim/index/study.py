"""What an index is taken of: a model, its data and a loss, all checked."""

import math
import numbers
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..checks import Floats
from ..decisions import class_boundary, classes
from ..dynamic import DynamicModel, Signals, loop_outputs
from ..errors import InputError, ModelError
from ..kernels import losses
from ..kernels.closed_loop import Loop
from ..kernels.layers import Storage
from ..network import Network
from .engines import ClosedLoop, Engine, OpenLoop

Model: TypeAlias = Network | DynamicModel
Loss: TypeAlias = str | Callable[[Any, Floats], float]

LOSSES = {"mse": losses.SQUARED, "mae": losses.ABSOLUTE, "max": losses.LARGEST, "misclassification": losses.WRONG_CLASS}
DIVERGENCE = 1e6
"""A loop has diverged once an output is this many times the largest value in its data, or than 1."""


class Study:
    loop: Loop | None = None
    """Set where the model feeds on its own outputs."""
    targets: Any = None
    """As the loss takes them. None where the reference is the unperturbed output."""

    def __init__(
        self,
        model: Model,
        x: Signals,
        y: Signals,
        *,
        loss: Loss = "mse",
        reference: str | None = None,
        decision: str = "argmax",
        washout: int = 0,
        horizon: int | None = None,
    ) -> None:
        if not isinstance(model, Model):
            raise ModelError(
                f"the model is a {type(model).__name__}; give a Network (see load_network) or DynamicModel"
            )
        if not callable(loss):
            checks.one_of(loss, "loss", LOSSES)
        checks.one_of(decision, "decision", ("argmax", "argmin"))
        checks.one_of(reference, "reference", ("targets", "nominal", None))
        if y is None and (reference == "targets" or horizon is not None):
            raise InputError(f"{'horizon' if horizon else 'reference=targets'} needs the measured outputs; give y")
        self.model, self.loss, self.decision = model, loss, decision
        self.net = model if isinstance(model, Network) else model.net
        self.reference = reference or ("nominal" if y is None else "targets")
        self.washout = checks.count(washout, "washout", least=0)
        self.horizon = None if horizon is None else checks.count(horizon, "horizon")
        bound = losses.LARGEST_FLOAT
        if isinstance(model, DynamicModel):
            y, bound = self._take_series(model, x, y)
        elif washout or horizon is not None:
            raise InputError("washout and horizon belong to a DynamicModel; leave them out for a Network")
        else:
            # A copy, since results work out their linearisation only when they are asked for it.
            self.rows = checks.frozen(checks.as_rows(x, self.net.n_inputs), "x")  # type: ignore[arg-type]
            self.scored_rows = len(self.rows)
        if self.reference == "targets":
            self.targets = self._checked_targets(y)
        code = losses.NO_LOSS if callable(loss) else LOSSES[loss]
        self.scoring = losses.Scoring(code, bound, 1.0 if decision == "argmax" else -1.0, class_boundary(self.net))

    def _take_series(self, model: DynamicModel, u: Signals, y: Signals) -> tuple[Floats, float]:
        """The measured outputs of the scored steps, and the bound of divergence."""
        if self.loss == "misclassification":
            raise InputError("a DynamicModel predicts values, not classes; choose mse, mae, max or a function")
        sequences = model.sequences(u, y)
        loop = model.loop(sequences, horizon=self.horizon, washout=self.washout)
        scored = loop.scored >= 0
        measured = np.concatenate([series.y[model.largest_lag :] for series in sequences])[scored]
        self.scored_rows = len(measured)
        if not model.feedback_lags:
            self.rows = checks.frozen(loop.regressors[scored], "the regressors")
            return measured, losses.LARGEST_FLOAT
        self.loop, self.rows = loop, loop.regressors
        largest = max(float(np.abs(signal).max(initial=1)) for series in sequences for signal in series)
        stage = self.net.output_stage
        largest = max(largest, float(np.max(np.abs(stage.scale) + np.abs(stage.shift))))
        return measured, min(DIVERGENCE * largest, losses.LARGEST_FLOAT)

    def _checked_targets(self, y: Any) -> Any:
        rows, outputs = self.scored_rows, self.net.n_outputs
        if self.loss == "misclassification":
            return checks.as_labels(y, rows, max(outputs, 2))[:, None].astype(np.float64)
        if outputs > 1 and checks.as_floats(y, "y").size == rows:
            if not callable(self.loss):
                raise InputError(f"y has one value a row but the network has {outputs} outputs; "
                                 "for class labels choose loss='misclassification'")  # fmt: skip
            return checks.as_labels(y, rows, outputs)
        targets = checks.frozen(checks.as_rows(y, outputs, "y"), "y")
        if len(targets) != rows:
            raise InputError(f"y has {len(targets)} rows and x {rows}; give one row of targets for each input")
        return targets

    def identity(self) -> dict[str, object]:
        return {
            "network": self.model,
            "data": (self.rows, self.targets, self.loop and tuple(self.loop)),
            "loss": (self.loss, self.decision, self.scoring.bound),
        }

    def engine(self, net: Network, storage: Storage | None, dtype: DTypeLike) -> Engine:
        return ClosedLoop(net, storage, dtype, self.loop) if self.loop else OpenLoop(net, storage, dtype, self.rows)

    def rows_seen(self) -> Floats:
        """The unperturbed network's inputs: in a loop, with what it feeds back in place."""
        if self.loop is None:
            return self.rows
        loop, outputs = self.loop, self.net.n_outputs
        every_step = loop._replace(scored=np.arange(len(loop.ages)))
        packed = self.net.packed(np.float64)
        predicted = loop_outputs(packed, None, every_step, packed.parameters[None])[0]
        self.check_finite(predicted)
        rows, fed = loop.regressors.copy(), predicted - loop.offsets
        columns = rows[:, -len(loop.lags) * outputs :].reshape(len(rows), -1, outputs)
        for k, lag in enumerate(loop.lags):
            steps = np.flatnonzero(loop.ages >= lag)
            columns[steps, k] = fed[steps - lag]
        return rows

    def as_reference(self, outputs: Floats) -> Floats:
        """Unperturbed outputs, as the loss takes its targets."""
        self.check_finite(outputs)
        if self.loss != "misclassification":
            return outputs
        return classes(self.net, outputs, self.decision)[:, None].astype(np.float64)

    def is_finite(self, outputs: Floats) -> bool:
        return bool(np.abs(outputs).max() <= self.scoring.bound)

    def check_finite(self, outputs: Floats) -> None:
        if not self.is_finite(outputs):
            raise InputError("the unperturbed model overflows or diverges on these data; "
                             "check the data's scale, the lags and any number format")  # fmt: skip

    def finish(self, totals: Floats) -> Floats:
        """The losses from the kernels' totals."""
        values = self.scored_rows * (1 if self.loss == "misclassification" else self.net.n_outputs)
        return totals[:, losses.LOSS] / (1 if self.loss == "max" else values)

    def call_loss(self, reference: Any, outputs: Floats) -> float:
        """The user's own loss. It is never shown outputs that are not finite."""
        assert callable(self.loss)
        if not self.is_finite(outputs):
            return math.inf
        value = np.asarray(self.loss(reference.copy(), outputs))
        if value.size != 1 or not isinstance(number := value.item(), numbers.Real) or math.isnan(number):
            found = f"an array of shape {value.shape}" if value.size != 1 else repr(value.item())
            raise InputError(f"the loss returned {found}; it must return one number, and inf for a failure")
        return float(number)
