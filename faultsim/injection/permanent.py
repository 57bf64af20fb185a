"""Faults that stay in place, each judged over the whole data set."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import limits
from ..checks import Floats
from ..faults import BitFlip, StuckBit
from ..kernels import tally
from ..records import Z_95, Deviation
from ..sites import Sites
from .experiment import Experiment
from .measurement import OUTCOMES, Accuracy, Measurement, set_bits
from .rates import binomial_interval
from .variants import Variants, centre_and_spread, sampled

if TYPE_CHECKING:
    import pandas as pd


def _with_a_site_each(experiment: Experiment, sites: NDArray[Any], weights: Floats | None) -> Experiment:
    """The kernel meets each permanent fault as a site of its own."""
    units, exposed = (None if values is None else values[sites] for values in (experiment.units, experiment.exposed))
    chosen = replace(experiment.sites.take(sites), weights=None if weights is None or np.ptp(weights) == 0 else weights)
    return replace(experiment, sites=chosen, units=units, exposed=exposed)


def every_fault(experiment: Experiment, variants: Variants) -> tuple[Experiment, Variants]:
    count = len(experiment.sites)
    limits.PERMANENT_FAULTS.check(count * len(variants), "the sweep")
    weights = np.outer(experiment.sites.probabilities * count, variants.weights).ravel()
    listed = Variants(np.tile(variants.values, count), weights, variants.node_share)
    return _with_a_site_each(experiment, np.arange(count).repeat(len(variants)), weights), listed


def drawn_faults(experiment: Experiment, count: int, seed: int, *, balanced: bool) -> tuple[Experiment, Variants]:
    sites, rng = experiment.sites, np.random.default_rng(seed)
    limits.PERMANENT_FAULTS.check(count, "passes")
    if balanced:
        chosen = np.arange(len(sites)).repeat(math.ceil(count / len(sites)))
    else:
        chosen = np.sort(rng.choice(len(sites), count, p=sites.probabilities))
    weights = sites.weights[chosen] if balanced and sites.weights is not None else None
    return _with_a_site_each(experiment, chosen, weights), sampled(experiment.fault, len(chosen), rng)


@dataclass(frozen=True, repr=False, eq=False)
class PermanentMeasurement(Measurement):
    """Outcomes and rates count faults, each in the worst class that it reached on any input."""

    _variants: Variants
    _units: Floats | None

    @property
    def _site_weights(self) -> Floats:
        return self._sites.probabilities * len(self._sites)

    @property
    def _counts_are_whole(self) -> bool:
        return self._sites.weights is None

    @cached_property
    def _classes(self) -> NDArray[np.int64]:
        """Each fault's place in OUTCOMES."""
        table = self._tables["sites"]
        reached = [
            table[:, tally.NON_FINITE] > 0,
            table[:, tally.CRITICAL] > 0,
            table[:, tally.MASKED] < table[:, tally.HITS],
        ]
        return np.select(reached, [3, 2, 1], 0)

    @cached_property
    def outcomes(self) -> dict[str, Any]:
        return dict(zip(OUTCOMES, np.bincount(self._classes, self._sites.weights, len(OUTCOMES)).tolist(), strict=True))

    def _rate_interval(self, outcome: str, events: Any, trials: Any, unequal: Any) -> tuple[Floats, Floats]:
        low, high = self._between_nodes(*binomial_interval(events, trials, 0 if self.method == "sweep" else unequal))
        if self._estimates.unevenness:  # an input not yet seen may move any fault to a worse class
            return low * (outcome == "non_finite"), np.maximum(high, outcome != "masked")
        return low, high

    def _counts_by(self, with_bits: bool) -> "pd.DataFrame":
        import pandas as pd

        counts = np.eye(len(OUTCOMES), dtype=np.int64)[self._classes]
        table = pd.DataFrame(counts, self._sites.index(), OUTCOMES)
        table = table if self._counts_are_whole else table.mul(self._site_weights, axis=0)
        if not with_bits:
            return table
        assert isinstance(self.fault, BitFlip | StuckBit)
        struck = {
            bit: table[self._variants.values >> bit & 1 > 0].groupby(level="layer").sum() for bit in self.fault.bits
        }
        return pd.concat(struck, names=["bit"]).swaplevel()

    def _error_of_mean(self, values: Floats) -> float:
        """Over the faults that were drawn."""
        weighted = values * self._site_weights
        return float(weighted.std(ddof=1) / math.sqrt(len(values))) if len(values) > 1 else math.inf

    def _with_drawing_error(self, errors: Deviation) -> Deviation:
        if self.method == "sweep" or math.isinf(self.D):
            return errors
        table = self._tables["sites"]
        means, squares = table[:, tally.SUM] / table[:, tally.HITS], table[:, tally.SQUARES] / table[:, tally.HITS]
        of_mean, of_variance = self._error_of_mean(means), self._error_of_mean(squares - 2 * self.D * means)
        # A fault's sums are not kept by output, which U's error would need.
        return Deviation(math.hypot(errors.D, of_mean), math.hypot(errors.V, of_variance), math.nan)

    @property
    def stderr(self) -> Deviation:
        return self._with_drawing_error(super().stderr)

    @property
    def population_stderr(self) -> Deviation:
        return self._with_drawing_error(super().population_stderr)

    @property
    def by_output(self) -> "pd.DataFrame":
        table = super().by_output
        return table if self.method == "sweep" else table.assign(D_stderr=math.nan, V_stderr=math.nan)

    def precision(self, quantity: str = "D") -> float:
        low, high = self.interval(quantity)
        value = self.D if quantity == "D" else self.outcomes[quantity] / sum(self.outcomes.values())
        return max(high - value, value - low) / value if value else math.inf if high else 0.0

    @property
    def accuracy(self) -> Accuracy | None:
        accuracy = super().accuracy
        if accuracy is None or self.method == "sweep":
            return accuracy
        low, high = accuracy.drop_interval
        of_inputs = max(high - accuracy.drop, accuracy.drop - low) if self._estimates.unevenness else 0.0
        of_faults = Z_95 * self._error_of_mean(self.faults["accuracy"].to_numpy() - accuracy.fault_free)
        reach = math.hypot(of_inputs, of_faults)
        return replace(accuracy, drop_interval=(accuracy.drop - reach, accuracy.drop + reach))

    @cached_property
    def faults(self) -> "pd.DataFrame":
        """A row for each fault: its outcome, and with it in place D, the mean squared error and the accuracy."""
        import pandas as pd

        table, outputs = self._tables["sites"], self._estimates.moments.shape[1] - 1
        if isinstance(self.fault, BitFlip | StuckBit):
            masks, places = np.unique(self._variants.values, return_inverse=True)
            bits = pd.Series([each[0] if len(each) == 1 else each for each in map(set_bits, masks.tolist())])
            which = {"bit": bits.to_numpy()[places]}
        else:
            centre, spread = centre_and_spread(self.fault)
            which = {"amount": (centre + spread * self._variants.values) * (1 if self._units is None else self._units)}
        mse = np.where(table[:, tally.NON_FINITE] > 0, math.inf, table[:, tally.ERROR] / table[:, tally.HITS] / outputs)
        outcome = pd.Categorical.from_codes(self._classes, OUTCOMES, ordered=True)
        columns = which | {"outcome": outcome, "mse": mse} | self._site_columns(table)
        return pd.DataFrame(columns, self._sites.index()).drop(columns="stderr")

    @cached_property
    def _merged(self) -> tuple[Sites, Floats]:
        sites = self._sites
        changes = np.diff(sites.numbers, prepend=-1) != 0
        firsts = np.flatnonzero(changes if sites.source is None else changes | (np.diff(sites.source, prepend=0) != 0))
        within_site = self._site_weights / (
            np.add.reduceat(self._site_weights, firsts) / np.diff([*firsts, len(sites)])
        ).repeat(np.diff([*firsts, len(sites)]))
        return sites.take(firsts), np.add.reduceat(self._tables["sites"] * within_site[:, None], firsts)

    @cached_property
    def sites(self) -> "pd.DataFrame":
        """Over each site's faults. Here the outcomes count presentations."""
        import pandas as pd

        sites, table = self._merged
        return pd.DataFrame(self._site_columns(table), sites.index()).drop(columns="stderr")

    @property
    def most_relevant(self) -> tuple[int, ...]:
        return tuple(map(int, self.sites["D"].idxmax()))

    @property
    def _subject(self) -> str:
        return f"{self.on}, {len(self._sites):,} permanent faults"
