"""Figures of a `compare` table: of one network, or averaged over a population."""

import math
from string import ascii_lowercase
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .. import checks, comparison
from ..records import METRICS
from .canvas import MEASURED, MUTED, PREDICTED, axes, finite, legend, scale

if TYPE_CHECKING:
    import pandas as pd

_SIZE = "fault size"
_MEANINGS = {"D": "mean deviation D", "V": "variance V", "U": "summed variance U"}
_STYLES: dict[str, dict[str, Any]] = {
    "predicted": {"color": PREDICTED, "marker": "x", "linestyle": "--"},
    "measured": {"color": MEASURED, "marker": "o", "markersize": 4, "linestyle": "-"},
}


def predicted_and_measured(table: "pd.DataFrame", metric: str = "D", ax: Axes | None = None) -> Axes:
    """D, V or U against fault size, with 95% intervals."""
    checks.one_of(metric, "metric", METRICS)
    ax, by_size = axes(ax, _SIZE, _MEANINGS[metric]), table.groupby("delta")
    means = by_size[[f"{metric}_{side}" for side in _STYLES]].mean()
    for side, style in reversed(_STYLES.items()):
        margins = by_size[f"{metric}_{side}_margin"].agg(lambda each: math.hypot(*each) / len(each))
        ax.errorbar(means.index, finite(means[f"{metric}_{side}"]), finite(margins), label=side, capsize=2, **style)
    if scale(means.index) == "log":
        ax.set(xscale="log", yscale=scale(means))
    return legend(ax)


def by_network(table: "pd.DataFrame", delta: float | None = None, ax: Axes | None = None) -> Axes:
    """Each network's predicted and measured D at one fault size, by default the largest."""
    delta = table["delta"].max() if delta is None else delta
    rows = table[table["delta"] == delta]
    ax = axes(ax, "network", f"D at fault size {delta:g}")
    for side, style in reversed(_STYLES.items()):
        ax.plot(np.arange(1, len(rows) + 1), finite(rows[f"D_{side}"]), label=side, **{**style, "linestyle": ""})
    ax.set_yscale(scale(rows["D_predicted"], rows["D_measured"]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return legend(ax)


def model_error(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """The model error l against fault size, and its estimate where there is one."""
    ax, means = axes(ax, _SIZE, "model error l"), table.groupby("delta")[["model_error", "bound"]].mean()
    ax.plot(means.index, finite(means["model_error"]), label="measured", **_STYLES["measured"])
    if means["bound"].notna().any():
        ax.plot(means.index, finite(means["bound"]), label="estimate", **_STYLES["predicted"])
    ax.set(xscale=scale(means.index), yscale=scale(means))
    return legend(ax)


def mru_rate(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """The share of networks whose most relevant unit was predicted, against fault size."""
    ax, rates = axes(ax, _SIZE, "mru rate"), comparison.mru_rate(table)
    ax.axhline(1, color=MUTED, linewidth=0.6)
    ax.plot(rates.index, rates, **_STYLES["measured"])
    ax.set(xscale=scale(rates.index), ylim=(0, 1.05))
    return ax


def comparison_figure(table: "pd.DataFrame", title: str | None = None, figure: Figure | None = None) -> Figure:
    """The panels of Minai & Williams's Figures 1 to 3: D by network, D, V, U, the model error and the mru rate.

    With one output U equals V, and there are the four panels of their Figures 5 to 7: D, V, the error and the rate.
    """
    one_output = np.allclose(table[["U_predicted", "U_measured"]], table[["V_predicted", "V_measured"]], 1e-4, 0)
    columns = 2 if one_output else 3
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=(4 * columns, 6.4), layout="constrained")
    panels = list(figure.subplots(2, columns, squeeze=False).flat)
    for letter, ax in zip(ascii_lowercase, panels, strict=False):
        ax.set_title(f"({letter})", loc="left")
    if not one_output:
        by_network(table, ax=panels.pop(0))
    for metric, ax in zip(METRICS, panels[:-2], strict=False):
        predicted_and_measured(table, metric, ax)
    model_error(table, panels[-2])
    mru_rate(table, panels[-1])
    if title:
        figure.suptitle(title, parse_math=False)
    return figure
