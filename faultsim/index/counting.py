"""How many draws an index needs, and which of the sorted losses it is. None of this depends on their distribution."""

import math
from bisect import bisect_left
from functools import lru_cache
from itertools import count

from .. import checks, limits
from ..errors import InputError


def _covers(rank: int, draws: int, eta: float) -> float:
    """The probability that the ``rank``-th smallest of ``draws`` losses lies above a share ``eta`` of all losses."""
    from scipy.special import betaincc

    return float(betaincc(rank, draws - rank + 1, eta))


@lru_cache(maxsize=256)
def index_rank(draws: int, eta: float, confidence: float) -> int:
    """The index is the loss of this rank, counted from 1 at the smallest. It is past ``draws`` if they are too few."""
    return 1 + bisect_left(range(1, draws + 1), True, key=lambda rank: _covers(rank, draws, eta) >= confidence)


@lru_cache(maxsize=256)
def fewest_draws(eta: float, confidence: float, above: int = 0) -> int:
    """The fewest draws for an index that leaves ``above`` of them above it."""
    return bisect_left(range(2**62), True, lo=above + 1, key=lambda n: _covers(n - above, n, eta) >= confidence)


@lru_cache(maxsize=256)
def _tight_draws(eta: float, confidence: float) -> int:
    """The fewest with which the index, just as confidently, lies below the quantile halfway from ``eta`` to 1."""
    for above in count():
        draws = fewest_draws(eta, confidence, above)
        if draws > limits.DRAWS.most or _covers(draws - above, draws, (1 + eta) / 2) <= 1 - confidence:
            break
    return draws


def band(draws: int, confidence: float) -> float:
    """How far the empirical distribution may be from the true one, at all losses at once (Dvoretzky et al.)."""
    return math.sqrt(math.log(2 / (1 - confidence)) / (2 * draws))


def draws_needed(eta: float = 0.99, confidence: float = 0.95, accuracy: float | None = None) -> int:
    """The draws that `robustness_index` takes unless it is given their number.

    They make the index tight: a share between ``eta`` and ``(1 + eta) / 2`` of all losses lies below it. With
    ``accuracy`` they are instead the Chernoff number, which puts the whole curve within that distance of the truth.
    """
    eta, confidence = checks.probability(eta, "eta"), checks.probability(confidence, "confidence")
    if accuracy is None:
        draws: float = _tight_draws(eta, confidence)
    else:
        ratio = band(1, confidence) / checks.probability(accuracy, "accuracy")
        draws = max(ratio * ratio, fewest_draws(eta, confidence))
    limits.DRAWS.check(draws, "the index")
    return math.ceil(draws)


def planned_draws(eta: float, confidence: float, draws: int | None, accuracy: float | None) -> int:
    if draws is None:
        return draws_needed(eta, confidence, accuracy)
    if accuracy is not None:
        raise InputError("both draws and accuracy are given; accuracy sets the draws, so leave out one of them")
    draws = checks.count(draws, "draws")
    limits.DRAWS.check(draws, "the index")
    if draws < (needed := fewest_draws(eta, confidence)):
        raise InputError(f"{draws} draws are too few for eta {eta:g} at confidence {confidence:g}; "
                         f"at least {needed} are needed")  # fmt: skip
    return draws
