"""Figures that compare networks: candidates, and one network before and after a change."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from ..analysis import Sensitivity
from .canvas import MARKED, MEASURED, MUTED, axes, finite, label, legend, scale

if TYPE_CHECKING:
    import pandas as pd

    from ..improve.report import Improvement

_MOST_LABELS = 12
_CHANGES = {
    "D": "true D",
    "total_relevance": "total relevance R",
    "scaled_relevance": "scale-free R",
    "largest_relevance": "largest relevance",
    "rmse": "RMSE",
}


def trade_offs(table: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """Each candidate of a `rank` table by its error and robustness, with the best trade-offs marked."""
    cost = "error" if table["error"].notna().any() else "gamma"
    ax = axes(ax, "error" if cost == "error" else "index gamma", "robustness r")
    best, others = table[table["best_trade_off"]].sort_values(cost), table[~table["best_trade_off"]]
    ax.step(finite(best[cost]), finite(best["robustness"]), "o-", where="post", color=MARKED, label="best trade-offs")
    if len(others):
        ax.plot(finite(others[cost]), finite(others["robustness"]), "o", color=MUTED, fillstyle="none", label="others")
    ax.set(xscale=scale(table[cost]), yscale=scale(table["robustness"]))
    ax.margins(0.15)
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=5)
    middle = (table[cost].min() + table[cost].max()) / 2
    for name, row in (table if len(table) <= _MOST_LABELS else best.head(_MOST_LABELS)).iterrows():
        place, side = (row[cost], row["robustness"]), "right" if row[cost] > middle else "left"
        ax.annotate(label(name), place, (0, 5), textcoords="offset points", fontsize="small", ha=side)
    return legend(ax)


def before_and_after(improvement: "Improvement", ax: Axes | None = None) -> Axes:
    """What a change did to the deviation, the relevance and the error, each as a multiple of its value before."""
    before, after = improvement.before, improvement.after
    ratios = {text: after[name] / before[name] for name, text in _CHANGES.items() if before[name]}
    ax = axes(ax, "after / before (less is better)")
    bars = ax.barh(list(ratios), finite(list(ratios.values())), color=MEASURED)
    ax.bar_label(bars, fmt="%.3g", padding=3, fontsize="small")
    ax.axvline(1, color=MUTED, linestyle=":")
    ax.margins(x=0.15)
    ax.invert_yaxis()
    return ax


def relevance_profiles(before: Sensitivity, after: Sensitivity, ax: Axes | None = None) -> Axes:
    """The neurons' relevance in falling order, before and after a change."""
    ax = axes(ax, "neurons, most relevant first", "relevance")
    for name, sensitivity, colour in (("before", before, MUTED), ("after", after, MEASURED)):
        falling = np.sort(sensitivity.relevance)[::-1]
        ax.stairs(falling, np.arange(len(falling) + 1), baseline=None, color=colour, linewidth=1.5, label=name)
    ax.set_ylim(bottom=0)
    return legend(ax)
