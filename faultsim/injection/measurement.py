"""The result of `inject` and `sweep`."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..faults import BitFlip, Fault, Noise, StuckBit
from ..kernels import tally
from ..kernels.ledger import RECORD
from ..records import METRICS, Z_95, Deviation, Record
from ..running import Sums
from ..sites import Sites
from .baseline import Quantization
from .estimates import Estimates
from .experiment import Decision
from .rates import binomial_interval

if TYPE_CHECKING:
    import pandas as pd

OUTCOMES = ("masked", "tolerable", "critical", "non_finite")
_UNBOUNDED = Deviation(math.inf, math.inf, math.inf)


@dataclass(frozen=True)
class Accuracy:
    fault_free: float
    faulty: float
    """Over all presentations. A non-finite output is a wrong answer."""
    drop: float
    drop_interval: tuple[float, float]


def set_bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(64) if mask >> bit & 1)


@dataclass(frozen=True, repr=False, eq=False)
class Measurement(Record):
    """What the faults did. If any output was not finite, D, V and U are infinite, and `finite` has the rest."""

    fault: Fault
    method: Literal["independent", "balanced", "sweep"]
    decision: Decision
    seed: int
    blocks: int
    """Pass it as ``blocks=`` to replay a run that stopped early."""
    stopped_by: str
    quantization: Quantization | None
    """What a narrow format costs with no fault at all. Faults are judged against the quantised network."""
    _fault_free_accuracy: tuple[float, float] | None  # over all inputs, and over the presentations made
    _node_share: float  # of a quadrature's weightiest pair of nodes, or 0
    _sites: Sites
    _estimates: Estimates
    _tables: Sums

    @property
    def on(self) -> str:
        return self._sites.on

    @property
    def is_complete(self) -> bool:
        """Whether this is a sweep that ran to its end."""
        return self.method == "sweep" and self.stopped_by == "end"

    @property
    def presentations(self) -> int:
        return self._estimates.presentations

    @property
    def finite(self) -> Deviation:
        """D, V and U over the presentations whose outputs were finite."""
        return self._estimates.deviation

    def _unless_overflowed(self, deviation: Deviation) -> Deviation:
        return _UNBOUNDED if self._estimates.count("non_finite") else deviation

    @property
    def D(self) -> float:
        return self._unless_overflowed(self.finite).D

    @property
    def V(self) -> float:
        return self._unless_overflowed(self.finite).V

    @property
    def U(self) -> float:
        return self._unless_overflowed(self.finite).U

    @property
    def stderr(self) -> Deviation:
        """For these inputs."""
        return self._unless_overflowed(self._estimates.stderr())

    @property
    def population_stderr(self) -> Deviation:
        """For the population that the inputs were drawn from."""
        return self._unless_overflowed(self._estimates.stderr(population=True))

    @property
    def mse(self) -> float:
        """The mean squared error against the targets, or without them against the fault-free outputs."""
        if self._estimates.count("non_finite"):
            return math.inf
        squares = self._estimates.moments[1, :-1]
        errors = self._site_weights @ self._tables["sites"][:, tally.ERROR] / self.presentations
        return float(errors / len(squares) if self._tables["sites"][:, tally.ERROR].any() else squares.mean())

    def precision(self, quantity: str = "D") -> float:
        """How far the 95% interval of D, or of an outcome's rate, reaches as a share of its value."""
        checks.one_of(quantity, "quantity", ("D", "masked", "critical", "non_finite"))
        return self._estimates.precision(quantity)

    def interval(self, quantity: str = "D") -> tuple[float, float]:
        """The 95% interval, for these inputs, of D, V, U or an outcome's rate."""
        checks.one_of(quantity, "quantity", METRICS + OUTCOMES)
        if quantity in OUTCOMES:
            low, high = self._rate_interval(
                quantity, self.outcomes[quantity], sum(self.outcomes.values()), self._unequal
            )
            return float(low), float(high)
        value, reach = getattr(self, quantity), Z_95 * getattr(self.stderr, quantity)
        return (max(value - reach, 0.0) if math.isfinite(value) else value), value + reach

    @property
    def by_output(self) -> "pd.DataFrame":
        import pandas as pd

        means, squares = self._estimates.moments[:, :-1]
        errors = self._estimates.errors()[: 2 * len(means) + 2].reshape(2, -1)[:, :-1]
        columns = {"D": means, "D_stderr": errors[0], "V": np.maximum(squares - means**2, 0), "V_stderr": errors[1]}
        table = pd.DataFrame(columns).rename_axis("output")
        return table + math.inf if self._estimates.count("non_finite") else table

    @property
    def _site_weights(self) -> Floats:
        """Where every site is met equally often, weights apply afterwards."""
        weighted = self._sites.weights is not None and self.method != "independent"
        return self._sites.probabilities * len(self._sites) if weighted else np.ones(len(self._sites))

    @property
    def _counts_are_whole(self) -> bool:
        return self.method == "independent" or (self._sites.weights is None and not self._is_quadrature)

    @property
    def _is_quadrature(self) -> bool:
        return self.method == "sweep" and isinstance(self.fault, Noise)

    def _outcome_columns(self, table: Floats) -> dict[str, Any]:
        hits, masked, critical, non_finite = (
            table[..., k] for k in (tally.HITS, tally.MASKED, tally.CRITICAL, tally.NON_FINITE)
        )
        counts = (masked, np.maximum(hits - masked - critical - non_finite, 0), critical, non_finite)
        return {
            name: np.rint(n).astype(np.int64) if self._counts_are_whole else n
            for name, n in zip(OUTCOMES, counts, strict=True)
        }

    @cached_property
    def outcomes(self) -> dict[str, Any]:
        """Counts of presentations, each in the first class that fits: non_finite, critical, masked, tolerable.

        Quadrature nodes and weighted sites count by their weight.
        """
        return {name: n.item() for name, n in self._outcome_columns(self._site_weights @ self._tables["sites"]).items()}

    @property
    def _unequal(self) -> float:
        """How many times more a rate varies because its sites count unequally."""
        return float((self._site_weights**2).mean())

    def _unequal_within(self, groups: "pd.Index") -> Any:
        """`_unequal` for each group of sites, whose counts are weighted already."""
        import pandas as pd

        levels = [name for name in groups.names if name != "bit"]
        if self._sites.weights is None or not levels:
            return self._unequal
        weights = pd.Series(self._site_weights, self._sites.index())
        ratios = (weights**2).groupby(level=levels).sum() / weights.groupby(level=levels).sum()
        return ratios.loc[groups.droplevel("bit") if "bit" in groups.names else groups].to_numpy()

    def _rate_interval(self, outcome: str, events: Any, trials: Any, unequal: Any) -> tuple[Floats, Floats]:
        effect = 0 if self.is_complete else self._estimates.design_effect(outcome) * unequal
        return self._between_nodes(*binomial_interval(events, trials, effect))

    def _between_nodes(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """A quadrature cannot tell where between two nodes an outcome changes."""
        return np.maximum(low - self._node_share, 0), np.minimum(high + self._node_share, 1)

    @property
    def rates(self) -> "pd.DataFrame":
        """Each outcome's count and rate, with its exact 95% interval. A complete sweep of bits has no width."""
        import pandas as pd

        total = sum(self.outcomes.values())
        rows = {name: (count, count / total, *self.interval(name)) for name, count in self.outcomes.items()}
        return pd.DataFrame.from_dict(rows, orient="index", columns=["count", "rate", "low", "high"]).rename_axis(
            "outcome"
        )

    def _counts_by(self, with_bits: bool) -> "pd.DataFrame":
        import pandas as pd

        if not with_bits:
            return pd.DataFrame(
                self._outcome_columns(self._tables["sites"] * self._site_weights[:, None]), self._sites.index()
            )
        bits = self._tables["bits"]
        index = pd.MultiIndex.from_product([range(n) for n in bits.shape[:2]], names=["layer", "bit"])
        table = pd.DataFrame(bits.reshape(len(index), -1), index, tally.OUTCOMES)[list(OUTCOMES)]
        return table[table.sum(axis=1) > 0].astype(np.int64 if self._counts_are_whole else float)

    @cached_property
    def counts_by_site(self) -> "pd.DataFrame":
        """`outcomes`, split by site."""
        table = self._counts_by(with_bits=False)
        return table if table.index.is_unique else table.groupby(level=table.index.names).sum()

    def rates_by(self, *by: Literal["layer", "neuron", "bit"]) -> "pd.DataFrame":
        """Counts, rates and 95% intervals by "layer", "neuron", "bit", or "layer" and "bit".

        A fault in several bits counts under each.
        """
        if by not in (("layer",), ("neuron",), ("layer", "neuron"), ("bit",), ("layer", "bit")):
            raise InputError(f"cannot group by {by}; choose 'layer', 'neuron', 'bit', or 'layer' and 'bit'")
        if "bit" in by and not isinstance(self.fault, BitFlip | StuckBit):
            raise InputError(f"{self.fault!r} strikes no single bits; group by 'layer' or 'neuron'")
        table = self._counts_by("bit" in by).groupby(level=["layer", "neuron"] if "neuron" in by else list(by)).sum()
        table.insert(0, "count", table.sum(axis=1))
        unequal = self._unequal_within(table.index)
        for name in OUTCOMES:
            table[f"{name}_rate"] = table[name] / table["count"]
            table[f"{name}_low"], table[f"{name}_high"] = self._rate_interval(
                name, table[name].to_numpy(), table["count"].to_numpy(), unequal
            )
        return table

    def _site_columns(self, table: Floats) -> dict[str, Any]:
        hits, overflowed = table[:, tally.HITS], table[:, tally.NON_FINITE] > 0
        with np.errstate(all="ignore"):
            mean = table[:, tally.SUM] / hits
            # After an early stop the hits share few inputs, between which at most all of the variance lies.
            variance = np.maximum(table[:, tally.SQUARES] / hits - mean**2, 0)
            stderr = np.sqrt(variance / (hits - 1) + variance * self._estimates.unevenness)
        if self.is_complete:
            stderr = np.zeros_like(mean)
        columns = {
            "hits": np.rint(hits).astype(np.int64),
            "D": np.where(overflowed, math.inf, mean),
            "stderr": np.where(overflowed, math.inf, stderr),
            **self._outcome_columns(table),
        }
        if self._fault_free_accuracy is not None:
            with np.errstate(all="ignore"):
                columns["accuracy"] = 1 - table[:, tally.WRONG] / hits
        return columns

    @cached_property
    def sites(self) -> "pd.DataFrame":
        """For each site its hits, its measured relevance D (the mean Delta a hit) and its outcomes."""
        import pandas as pd

        return pd.DataFrame(self._site_columns(self._tables["sites"]), self._sites.index())

    @property
    def faults(self) -> "pd.DataFrame":
        """With ``permanent=True``, a row for each fault."""
        raise AttributeError(
            "only permanent faults are listed one by one; pass permanent=True, or see .sites and .worst"
        )

    @property
    def most_relevant(self) -> tuple[int, ...]:
        """The site with the largest mean Delta a hit."""
        return self._sites.key(int(np.nanargmax(self._site_columns(self._tables["sites"])["D"])))

    @property
    def accuracy(self) -> Accuracy | None:
        """None without labels."""
        if self._fault_free_accuracy is None:
            return None
        (clean, clean_where_seen), wrong = self._fault_free_accuracy, self._estimates.count("wrong")
        # Both sides of the drop come from the same inputs, or an early stop would measure how hard those were.
        drop = clean_where_seen - (1 - wrong / self.presentations)
        if self._estimates.unevenness:
            reach = self._estimates.reach_of_drop(self._unequal) + self._node_share
            drop = min(max(drop, clean - 1), clean)
            return Accuracy(clean, clean - drop, drop, (max(drop - reach, clean - 1), min(drop + reach, clean)))
        low, high = self._rate_interval("wrong", wrong, self.presentations, self._unequal)
        return Accuracy(clean, clean - drop, drop, (clean - 1 + float(low), clean - 1 + float(high)))

    @property
    def worst(self) -> "pd.DataFrame":
        """Up to 5 faults with non-finite outputs, then the 20 with the largest Delta. `replay` injects one again."""
        import pandas as pd

        found = self._tables["worst"][self._tables["worst"][:, 0] > 0]
        record = dict(zip(RECORD, found.T, strict=False))
        table = self._sites.index()[record["site"].astype(int)].to_frame(index=False)
        table.insert(0, "input", record["input"].astype(int))
        if isinstance(self.fault, BitFlip | StuckBit):
            halves = zip(record["low_bits"], record["high_bits"], strict=True)
            bits = [set_bits(int(high) << 32 | int(low)) for low, high in halves]
            table["bit"] = pd.Series([each[0] if len(each) == 1 else each for each in bits])
        table["before"], table["after"] = record["before"], record["after"]
        table["delta"], table["outcome"] = record["delta"], [tally.OUTCOMES[int(code)] for code in record["outcome"]]
        return table.join(pd.DataFrame(found[:, len(RECORD) :]).add_prefix("output_"))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        rows = {
            name: (
                getattr(self, name),
                getattr(self.stderr, name),
                *self.interval(name),
                getattr(self.population_stderr, name),
            )
            for name in METRICS
        }
        return pd.DataFrame.from_dict(
            rows, orient="index", columns=["measured", "stderr", "low", "high", "population_stderr"]
        )

    def to_dict(self) -> dict[str, Any]:
        plain = (
            "on",
            "method",
            "decision",
            "seed",
            "presentations",
            "blocks",
            "stopped_by",
            *METRICS,
            "outcomes",
            "most_relevant",
        )
        records = ("stderr", "population_stderr", "finite", "accuracy", "quantization")
        return (
            {"fault": repr(self.fault)}
            | {name: getattr(self, name) for name in plain}
            | {name: (record := getattr(self, name)) and asdict(record) for name in records}
            | {"intervals": {name: self.interval(name) for name in METRICS + OUTCOMES}}
        )

    @property
    def _subject(self) -> str:
        return f"{len(self._sites):,} {self.on}"

    def _heading(self) -> str:
        total = sum(self.outcomes.values())
        shown = (name for name in OUTCOMES if name != "critical" or self.decision is not None)
        lines = [
            f"{self.fault} on {self._subject}: {self.presentations:,} presentations ({self.method})",
            ", ".join(f"{name} {self.outcomes[name] / total:.3%}" for name in shown),
        ]
        if self.accuracy:
            lines.append(f"accuracy {self.accuracy.faulty:.3%}, against {self.accuracy.fault_free:.3%} free of faults")
        return "\n".join(lines)
