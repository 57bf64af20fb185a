"""Means, variances and their standard errors, from the sums that `kernels.moments` describes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..checks import Floats
from ..records import Z_95, Deviation
from .rates import binomial_interval
from .schedule import Schedule

COUNTS = ("masked", "critical", "non_finite", "wrong")
# An estimated standard error is too rough to stop on before this much has been seen.
_FEWEST_VISITS, _FEWEST_PRESENTATIONS, _FEWEST_EVENTS = 256, 50_000, 20


@dataclass(frozen=True)
class Goal:
    """Stop once the 95% interval of a quantity reaches no further than ``precision`` times its value."""

    precision: float
    quantity: str


@dataclass(frozen=True, eq=False)
class Estimates:
    sums: Floats
    centres: Floats
    schedule: Schedule
    visits: int
    exhaustive: bool

    @property
    def presentations(self) -> int:
        return self.schedule.presentations_in(self.visits)

    @property
    def _channels(self) -> int:
        return len(self.centres)

    def count(self, name: str) -> float:
        return float(self.sums[0, 2 * self._channels + COUNTS.index(name)])

    @property
    def finite_share(self) -> float:
        return 1 - self.count("non_finite") / self.presentations

    @property
    def unevenness(self) -> float:
        """The share of the variance between inputs that a mean keeps, because they were not seen equally often."""
        extra = self.visits % self.schedule.inputs
        return extra * (1 - extra / self.schedule.inputs) / self.visits**2

    @cached_property
    def moments(self) -> Floats:
        """(2, channels): the mean and the mean square over the finite presentations."""
        finite = self.presentations - self.count("non_finite")
        return self.sums[0, : 2 * self._channels].reshape(2, -1) / (finite if finite > 0 else math.nan)

    @cached_property
    def deviation(self) -> Deviation:
        with np.errstate(all="ignore"):
            return Deviation.from_moments(self.moments[0, :-1], self.moments[1, :-1], self.moments[1, -1])

    @cached_property
    def _variances(self) -> Floats:
        """(3, features and counts): of the mean for these inputs, of it for their population, and the part of the
        first that is due to inputs not yet seen equally often."""
        totals, within, between = self.sums
        n, visits, inputs, channels = self.presentations, self.visits, self.schedule.inputs, self._channels
        with np.errstate(all="ignore"):
            spreads = totals[channels : 2 * channels] - self.centres * (2 * totals[:channels] - n * self.centres)
            features = np.concatenate([totals[:channels], spreads, [spreads[:-1].sum()], totals[2 * channels : -1]])
            about_mean = features**2 / n
            of_visits = (
                np.maximum(between - about_mean, 0) / (n / visits) / (visits - 1) if visits > 1 else features + np.inf
            )
            pooled = self.schedule.repeats < 2 and not self.exhaustive
            if self.exhaustive:
                sampling = np.zeros_like(features)
            elif pooled:
                sampling = np.maximum(within - about_mean, 0) / (n * (n - 1.0)) if n > 1 else features + np.inf
            else:
                sampling = np.maximum(within, 0) / float(n) ** 2
            if not self.exhaustive:  # counts keep no squares; each is a binomial at most
                shares = features[-len(COUNTS) :] / n
                sampling[-len(COUNTS) :] = np.maximum(shares - between[-len(COUNTS) :] / n, 0) / n
            of_inputs = (
                of_visits if pooled and not self.schedule.independent else np.maximum(of_visits - sampling * visits, 0)
            )
            uneven = of_inputs * self.unevenness if self.unevenness else np.zeros_like(features)
            if visits <= inputs:
                population = of_visits / visits
            else:
                population = (
                    of_inputs * (1 - 1 / visits) / (inputs - 1) + sampling + uneven if inputs > 1 else features + np.inf
                )
        variances = np.array([sampling + uneven, population, uneven])
        return np.where(np.isnan(variances), np.inf, variances)  # fourth powers overflow first

    def errors(self, *, population: bool = False) -> Floats:
        """The standard error of each feature's mean."""
        errors: Floats = np.sqrt(self._variances[int(population)])
        return errors / (self.finite_share or math.nan)

    def stderr(self, *, population: bool = False) -> Deviation:
        errors, channels = self.errors(population=population).tolist(), self._channels
        return Deviation(errors[channels - 1], errors[2 * channels - 1], errors[2 * channels])

    def design_effect(self, name: str) -> float:
        """How much more a rate varies than a binomial, because a run that stopped early saw its inputs unevenly."""
        if name not in COUNTS:
            return max(map(self.design_effect, COUNTS[:3]))
        share, uneven = self.count(name) / self.presentations, self._variances[2, COUNTS.index(name) - len(COUNTS)]
        return (
            float(uneven * self.presentations / (share * (1 - share)) + (not self.exhaustive)) if 0 < share < 1 else 1.0
        )

    def reach_of_drop(self, unequal: float) -> float:
        """The reach of a 95% interval for the drop in accuracy, which only critical and non-finite outcomes move."""
        n, harmful = self.presentations, ("critical", "non_finite")
        rate = min(sum(map(self.count, harmful)) / n, 1.0)
        squares = sum(math.sqrt(self.sums[2, COUNTS.index(name) - len(COUNTS)] / n) for name in harmful) ** 2
        trials = 1 / (self.unevenness * (squares / rate if rate else 1) + (not self.exhaustive) * unequal / n)
        return Z_95 * math.sqrt(binomial_interval(rate * trials, trials)[1] / trials)

    def precision(self, quantity: str) -> float:
        """How far the 95% interval reaches, as a share of the value."""
        if quantity == "D":
            value, reach = self.deviation.D, Z_95 * self.stderr().D
        else:
            value = self.count(quantity) / self.presentations
            low, high = binomial_interval(self.count(quantity), self.presentations, self.design_effect(quantity))
            reach = float(max(high - value, value - low))
        return reach / value if value else math.inf if reach else 0.0

    def meets(self, goal: Goal) -> bool:
        seen = self.visits >= min(self.schedule.inputs, _FEWEST_VISITS) and self.presentations >= _FEWEST_PRESENTATIONS
        moved = self.presentations - self.count("masked") >= _FEWEST_EVENTS
        return seen and moved and self.precision(goal.quantity) <= goal.precision
