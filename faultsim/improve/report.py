"""What a change to a network gained, and what it cost."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..analysis import analyze
from ..decisions import classes
from ..errors import ModelError
from ..faults import Fault
from ..injection.verbs import sweep
from ..network import Network
from ..records import Record
from .examples import as_targets, rmse
from .hardening import DEFAULT_FAULT

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Improvement(Record):
    """Two networks on the same inputs.

    ``before`` and ``after`` each hold ``rmse``, ``total_relevance`` (R), ``robustness`` (r), ``entropy`` (H),
    ``scaled_relevance`` (the sum of rho times the neuron's deviation), ``largest_relevance``, ``sites``, and ``D``.
    With a decision there is also ``agreement``: the share of the inputs at which it is that of the targets.
    """

    fault: Fault
    inputs: int
    before: dict[str, float]
    after: dict[str, float]

    @property
    def gain(self) -> float:
        """How many times smaller the true D has become."""
        before, after = self.before["D"], self.after["D"]
        return before / after if after else math.inf if before else 1.0

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({"before": self.before, "after": self.after})

    def to_dict(self) -> dict[str, Any]:
        sides = {"before": dict(self.before), "after": dict(self.after)}
        return {"fault": repr(self.fault), "inputs": self.inputs, "gain": self.gain, **sides}

    def _heading(self) -> str:
        return f"D is divided by {self.gain:.3g}, in a sweep of {self.fault} over {self.inputs:,} inputs"


def improvement(
    before: Network,
    after: Network,
    x: ArrayLike,
    y: ArrayLike | None = None,
    *,
    fault: Fault = DEFAULT_FAULT,
    decision: Literal["argmax", "argmin"] | None = None,
    threads: int | None = None,
) -> Improvement:
    """Error, relevance and the true D of a network before and after a change. Give inputs that the change has not seen.

    Without ``y`` the error is measured from the outputs of ``before``.
    """
    first, second = checks.instance(before, Network, "before"), checks.instance(after, Network, "after")
    if (first.n_inputs, first.n_outputs) != (second.n_inputs, second.n_outputs):
        raise ModelError(f"{first} and {second} differ in their inputs or outputs; give two networks for one task")
    checks.one_of(decision, "decision", (None, "argmax", "argmin"))
    rows = checks.as_rows(x, first.n_inputs)
    targets = as_targets(first, rows, y)

    def figures(net: Network) -> dict[str, float]:
        sensitivity = analyze(net, rows, curvature=None, threads=threads)
        agreement = decision and np.mean(classes(net, net(rows), decision) == classes(first, targets, decision))
        return {
            "rmse": rmse(net, rows, targets),
            **({} if agreement is None else {"agreement": float(agreement)}),
            "total_relevance": sensitivity.total_relevance,
            "robustness": sensitivity.robustness,
            "entropy": sensitivity.entropy,
            "scaled_relevance": float(sensitivity.scaled_relevance.sum()),
            "largest_relevance": float(sensitivity.relevance.max()),
            "sites": len(sensitivity.relevance),
            "D": sweep(net, rows, fault, threads=threads).D,
        }

    return Improvement(fault, len(rows), figures(first), figures(second))
