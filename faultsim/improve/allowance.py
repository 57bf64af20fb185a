"""The error that a change to a network may add: on the rows that it is fitted to, and on inputs that it has not met."""

import math
import numbers
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import checks
from ..checks import Floats
from ..errors import InputError
from ..network import Network
from .examples import rmse

_HELD_OUT, _MOST_FITTED = 0.2, 5_000
_STANDARD_ERRORS = 2.0
_LOWEST_AIM = 0.3  # of the limit: a still closer fit to few rows does nothing for other inputs
_NEARNESS = 0.2
_FILLING_WORK, _MOST_FILLED = 2.5e7, 2_000
_NEARBY_WORK, _FEWEST_NEARBY, _MOST_NEARBY = 3e8, 1_000, 20_000


class Part(NamedTuple):
    rows: Floats
    targets: Floats

    def squared_errors(self, net: Network) -> Floats:
        """One a row."""
        return np.asarray(np.mean((net(self.rows) - self.targets) ** 2, axis=1))


def divide(whole: Part, validation: float | None, seed: int, imitated: Network | None) -> tuple[Part, list[Part]]:
    """The rows to fit, and those that only check: by default a fifth, or more if over 5,000 would be left.

    If the targets are the outputs of an ``imitated`` network, inputs near the rows fill up the first, and check too.
    """
    count = len(whole.rows)
    if validation is None:
        kept = min(count - round(_HELD_OUT * count), _MOST_FITTED)
    elif not isinstance(validation, numbers.Real) or not 0 <= validation < 1:
        raise InputError("validation must be the share of the rows to hold back, such as 0.2, or 0 for none")
    elif validation == 0:
        return whole, []
    else:
        kept = max(count - round(validation * count), 1)
    rng = np.random.default_rng(seed)
    shares = [np.sort(chosen) for chosen in np.split(rng.permutation(count), [kept]) if len(chosen)]
    fitted, *held = (_part(whole.rows[chosen], whole.targets[chosen]) for chosen in shares)
    if imitated is None:
        return fitted, held
    checked = int(np.clip(_NEARBY_WORK / imitated.n_parameters, _FEWEST_NEARBY, _MOST_NEARBY))
    filled = min(int(_FILLING_WORK / (imitated.n_parameters * (imitated.n_outputs + 1))), _MOST_FILLED)
    near, added = _nearby(whole.rows, checked, rng), _nearby(fitted.rows, max(filled - kept, 0), rng)
    rows = np.vstack([fitted.rows, added])
    return _part(rows, imitated(rows)), [whole, *held, _part(near, imitated(near))]


def _part(rows: Floats, targets: Floats) -> Part:
    return Part(checks.as_rows(rows, rows.shape[1]), checks.as_rows(targets, targets.shape[1], "y"))


def _nearby(rows: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Rows moved along the difference of two others, within the columns' ranges. They bring out rare errors."""
    own, first, second = rng.integers(len(rows), size=(3, count))
    moved = rows[own] + _NEARNESS * (rows[first] - rows[second])
    reflected = 2 * np.clip(moved, rows.min(axis=0), rows.max(axis=0)) - moved  # clipping would crowd the edges
    return np.asarray(reflected)


class Allowance:
    """Each part may gain as much squared error as ``start`` has to spare over ``whole``, which so keeps to ``limit``.

    Judging the gain, row by row, cancels the luck of which rows were held back.
    """

    def __init__(self, start: Network, whole: Part, fitted: Part, unseen: Sequence[Part], limit: float) -> None:
        self._fitted, self._limit, self._base = fitted, limit, float(whole.squared_errors(start).mean())
        self._unseen = [(part, part.squared_errors(start)) for part in unseen]
        self.fitted_limit = math.sqrt(max(limit**2 - self._base, 0) + fitted.squared_errors(start).mean())

    def _errors(self, net: Network) -> tuple[float, float]:
        """The RMSE on the fitted rows, and the upper end of what the others say of it on new inputs."""
        gains = (part.squared_errors(net) - before for part, before in self._unseen)
        ends = [self._base + gain.mean() + _STANDARD_ERRORS * gain.std() / math.sqrt(len(gain)) for gain in gains]
        return rmse(net, *self._fitted), math.sqrt(np.max([0, *ends]))

    def admits(self, net: Network) -> bool:
        fitted, unseen = self._errors(net)
        return fitted <= self.fitted_limit and unseen <= self._limit

    def aim(self, net: Network) -> float:
        """The RMSE on the fitted rows at which a network like ``net`` would reach the limit on new inputs."""
        fitted, unseen = self._errors(net)
        scaled = fitted * self._limit / unseen if unseen else math.inf
        return min(self.fitted_limit, max(_LOWEST_AIM * self.fitted_limit, scaled))
