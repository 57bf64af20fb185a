"""What all figures share: colours, fresh axes, and labels that stay text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..names import printable

# Told apart with any kind of colour vision (Okabe & Ito).
MEASURED, PREDICTED, MARKED, MUTED = "#0072B2", "#D55E00", "#009E73", "#8A8F98"
HEAT = "YlOrRd"
_LONGEST_LABEL, _MOST_TICKS = 24, 16


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(name: object) -> str:
    """A user's name, short enough for a tick, which Matplotlib will not read as a formula."""
    text = printable(name)
    return (text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…").replace("$", r"\$")


def finite(values: ArrayLike) -> Any:
    """Infinite values become gaps."""
    array = np.asarray(values, dtype=float)
    return np.where(np.isfinite(array), array, np.nan)


def scale(*values: ArrayLike) -> str:
    """Logarithmic if that can show all the finite values, and they span more than a decade or so."""
    shown = np.concatenate([np.ravel(finite(each)) for each in values])
    shown = shown[~np.isnan(shown)]
    return "log" if len(shown) and 0 < 30 * shown.min() < shown.max() else "linear"


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Rows at 0, 1, 2... from the top down, as many of them named as fit."""
    step = 1 + len(names) // _MOST_TICKS
    ax.set_yticks(range(0, len(names), step), names[::step])
    ax.set_ylim(len(names) - 0.5, -0.5)


def legend(ax: Axes) -> Axes:
    ax.legend(fontsize="small", edgecolor="none", framealpha=0.9)
    return ax
