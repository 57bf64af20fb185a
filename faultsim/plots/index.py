"""Figures of the robustness index and of its design questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from ..names import layer_name
from .canvas import MARKED, MEASURED, MUTED, PREDICTED, axes, finite, label, legend, name_rows, scale

if TYPE_CHECKING:
    from ..index.result import RobustnessIndex
    from ..index.tables import AccuracyCurve, IndexTable, Tolerance

_CURVE_POINTS = 2000
_KEYS = {"size": "size of the perturbation", "rate": "bit error rate", "bits": "bits a word"}


def loss_curve(index: RobustnessIndex, ax: Axes | None = None) -> Axes:
    """Pr(loss <= gamma) with its band, the index and the nominal loss."""
    ax, curve = axes(ax, f"gamma ({index.loss})", "Pr(loss ≤ gamma)"), index.curve
    curve = curve.iloc[np.unique(np.linspace(0, len(curve) - 1, min(len(curve), _CURVE_POINTS)).astype(int))]
    ax.fill_between(curve["gamma"], curve["low"], curve["high"], step="post", color=MEASURED, alpha=0.2, linewidth=0)
    marker = "o" if len(curve) == 1 else ""
    ax.step(curve["gamma"], curve["probability"], where="post", color=MEASURED, marker=marker, label="draws")
    ax.set(xscale=scale(curve["gamma"]), ylim=(0, 1.03))
    if ax.get_xscale() == "linear":
        ax.locator_params("x", nbins=4)  # losses close to the nominal one need long labels
    if np.isfinite(index.gamma):
        ax.axvline(index.gamma, color=PREDICTED, linestyle="--", label=f"index, eta {index.eta:g}")
    if index.nominal:
        ax.axvline(index.nominal, color=MUTED, linestyle=":", label="unperturbed")
    return legend(ax)


def index_against_size(table: IndexTable, ax: Axes | None = None) -> Axes:
    """The index, the mean loss and its linearised prediction. A triangle at the top stands for an infinite index."""
    rows = table.to_frame().sort_values(table.key)
    ax, sizes = axes(ax, _KEYS.get(table.key, table.key), table.indices[0].loss), rows[table.key]
    ax.plot(sizes, finite(rows["gamma"]), "s-", color=MARKED, markersize=4, label="index gamma")
    ax.plot(sizes, finite(rows["mean"]), "o-", color=MEASURED, markersize=4, label="mean")
    if "predicted_mean" in rows:
        ax.plot(sizes, finite(rows["predicted_mean"]), "x--", color=PREDICTED, label="mean, linearised")
    _mark_infinite(ax, sizes[np.isinf(rows["gamma"])])
    ax.set(xscale="linear" if table.key == "bits" else scale(sizes), yscale=scale(rows["gamma"], rows["mean"]))
    return legend(ax)


def _mark_infinite(ax: Axes, sizes: ArrayLike) -> None:
    if np.size(sizes):
        top = np.full(np.size(sizes), 0.98)
        ax.plot(sizes, top, "^", color=MARKED, transform=ax.get_xaxis_transform(), label="infinite")


def index_of_each(table: IndexTable, ax: Axes | None = None) -> Axes:
    """The index of each layer or network, with a line down to the least that its true quantile can be."""
    rows = table.to_frame()
    ax, gammas = axes(ax, f"index gamma ({table.indices[0].loss})"), finite(rows["gamma"])
    slack = gammas - np.maximum(rows["gamma_low"], 0)
    ax.errorbar(gammas, range(len(rows)), xerr=[finite(slack), 0 * gammas], fmt="o", color=MEASURED)
    ax.grid(axis="y", linewidth=0.4)
    names = map(layer_name if table.key == "layer" else label, table.values)
    ticks = [name + " (infinite)" * bool(np.isnan(gamma)) for name, gamma in zip(names, gammas, strict=True)]
    name_rows(ax, ticks)
    ax.set_xscale(scale(gammas))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=4)
    return ax


def accuracy_curve(table: AccuracyCurve, ax: Axes | None = None) -> Axes:
    """Accuracy against the bit error rate: the mean, and what is assured with probability eta."""
    rows, eta = table.to_frame().sort_values("rate"), table.indices[0].eta
    ax = axes(ax, _KEYS["rate"], "accuracy")
    ax.axhline(rows["fault_free"].iloc[0], color=MUTED, linestyle=":", label="fault-free")
    ax.plot(rows["rate"], rows["accuracy"], "o-", color=MEASURED, markersize=4, label="mean")
    ax.plot(rows["rate"], rows["assured"], "s-", color=MARKED, markersize=4, label=f"assured, eta {eta:g}")
    ax.set(xscale=scale(rows["rate"]), ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return legend(ax)


def tolerance_search(tolerance: Tolerance, ax: Axes | None = None) -> Axes:
    """The index at every size that was tried, the limit, and the size that was confirmed."""
    key, rows = tolerance.search.key, tolerance.to_frame()
    ax = axes(ax, _KEYS[key], f"index gamma ({tolerance.index.loss})")
    if tolerance.size:  # Far from the answer, the first steps of the search would squeeze the rest.
        reach = 2 if key == "bits" else 100
        rows = rows[rows[key].between(tolerance.size / reach, tolerance.size * reach)]
    for stage, marker, colour in (("search", "x", MUTED), ("confirmation", "o", MEASURED)):
        tried = rows[rows["stage"] == stage]
        ax.plot(tried[key], finite(tried["gamma"]), marker, color=colour, markersize=4, label=stage)
    _mark_infinite(ax, rows[key][np.isinf(rows["gamma"])])
    ax.axhline(tolerance.limit, color=PREDICTED, linestyle="--", label="limit")
    ax.axvline(tolerance.size, color=MARKED, label=f"confirmed: {tolerance.size:.3g}")
    ax.set(xscale=scale(rows[key]), yscale=scale(rows["gamma"]))
    return legend(ax)
