"""Rates of outcomes, and how many samples they need."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats


def binomial_interval(
    events: ArrayLike, trials: ArrayLike, design_effect: float | Floats = 1.0, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """The exact interval of Clopper and Pearson. A design effect shrinks the sample, as in Korn and Graubard."""
    from scipy.special import betaincinv

    with np.errstate(all="ignore"):
        rate = np.divide(events, trials)
        if not np.any(design_effect):  # every case was counted
            return rate, rate
        hits, misses = np.divide(events, design_effect), np.subtract(trials, events) / design_effect
        tail = (1 - confidence) / 2
        low = np.where(hits > 0, betaincinv(hits, misses + 1, tail), 0.0)
        return low, np.where(misses > 0, betaincinv(hits + 1, misses, 1 - tail), 1.0)


def samples_needed(margin: float, *, rate: float = 0.5, confidence: float = 0.95) -> int:
    """The presentations after which the exact interval of a rate near ``rate`` reaches no further than ``margin``.

    The default rate is the worst case.
    """
    checks.probability(margin, "margin")
    checks.probability(rate, "rate")
    checks.probability(confidence, "confidence")

    def enough(trials: int) -> bool:
        low, high = binomial_interval(rate * trials, float(trials), confidence=confidence)
        return bool(max(high - rate, rate - low) <= margin)

    few, many = 0, math.ceil((math.log(2 / (1 - confidence)) / margin + 2) / margin)  # Hoeffding's bound, and more
    while many - few > 1:
        middle = (few + many) // 2
        few, many = (few, middle) if enough(middle) else (middle, many)
    return many
