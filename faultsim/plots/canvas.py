"""What all figures share: colours, fresh axes, and labels that stay text."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..names import printable

# Told apart with any kind of colour vision (Okabe & Ito).
MEASURED, PREDICTED, MARKED, MUTED = "#0072B2", "#D55E00", "#009E73", "#8A8F98"
HEAT = "YlOrRd"
_LONGEST_LABEL = 28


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


def spans_decades(*values: ArrayLike, least: float = 30) -> bool:
    """Whether a logarithmic axis can show all the finite values, and shows them better."""
    shown = np.concatenate([np.ravel(finite(each)) for each in values])
    shown = shown[~np.isnan(shown)]
    return bool(len(shown) and shown.min() > 0 and shown.max() > least * shown.min())


def scale(*values: ArrayLike) -> str:
    return "log" if spans_decades(*values) else "linear"


def legend(ax: Axes) -> Axes:
    ax.legend(frameon=False, fontsize="small")
    return ax
