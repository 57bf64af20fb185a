"""Figures of where a network's relevance lies.

Each takes the result of `analyze`, or any Series by layer and neuron, such as ``inject(...).sites["D"]``.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..analysis import Sensitivity
from ..names import layer_name, neuron_name
from .canvas import HEAT, MEASURED, MUTED, axes, finite, label, legend, name_rows

if TYPE_CHECKING:
    import pandas as pd

Relevance: TypeAlias = "Sensitivity | pd.Series"

_MOST_STRIPES = 200


def _series(relevance: Relevance) -> "pd.Series":
    return relevance.relevance if isinstance(relevance, Sensitivity) else relevance


def relevance_map(relevance: Relevance, ax: Axes | None = None) -> Axes:
    """A strip for each layer, with its neurons in order, coloured by relevance."""
    ax, values = axes(ax, "neurons, first to last"), _series(relevance)
    shades = PowerNorm(0.5, 0, np.nan_to_num(finite(values)).max() or 1)
    layers = list(values.groupby(level="layer"))
    for row, (_, each) in enumerate(layers):
        # Where neurons must share a stripe, the most relevant of them shows.
        edges = np.unique(np.linspace(0, len(each), _MOST_STRIPES + 1).astype(int))
        stripes = np.fmax.reduceat(finite(each), edges[:-1])
        strip = ax.pcolormesh(edges / len(each), [row - 0.45, row + 0.45], stripes[None], cmap=HEAT, norm=shades)
    ax.set_xticks([])
    name_rows(ax, [f"{layer_name(layer)} ({len(each)})" for layer, each in layers])
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(strip, ax=ax, label="relevance")
    return ax


def ranked_neurons(
    relevance: Relevance, count: int = 12, input_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The ``count`` most relevant neurons, inputs under their columns' names."""
    if isinstance(relevance, Sensitivity):
        input_names = input_names or relevance.input_names
    ax, top = axes(ax, "relevance"), _series(relevance).nlargest(count)
    ax.barh(range(len(top)), finite(top), color=MEASURED)
    ax.set_yticks(range(len(top)), [label(neuron_name(layer, neuron, input_names)) for layer, neuron in top.index])
    ax.invert_yaxis()
    ax.xaxis.set_major_locator(MaxNLocator(5))
    return ax


def relevance_spread(relevance: Relevance, ax: Axes | None = None) -> Axes:
    """The share of the relevance that the most relevant neurons hold. The diagonal is an even spread."""
    ax = axes(ax, "share of the neurons, most relevant first", "share of the relevance")
    held = np.cumsum([0, *np.sort(np.nan_to_num(finite(_series(relevance))))[::-1]])
    ax.plot(np.linspace(0, 1, len(held)), held / (held[-1] or 1), color=MEASURED, label="this network")
    ax.plot([0, 1], [0, 1], color=MUTED, linestyle=":", label="evenly spread")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return legend(ax)
