"""Figures of a campaign's outcomes, and of what protection buys. A harmful fault is a critical or non-finite one."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .. import checks
from ..injection.measurement import OUTCOMES, Measurement
from ..names import layer_name
from .canvas import HEAT, MEASURED, MUTED, PREDICTED, axes, legend, name_rows

if TYPE_CHECKING:
    import pandas as pd

_COLOURS = dict(zip(OUTCOMES, ("#D5D9E0", "#9CC7E4", PREDICTED, "#3B1F4A"), strict=True))


def bit_heat_map(
    measured: Measurement,
    outcome: Literal["harmful", "masked", "tolerable", "critical", "non_finite"] = "harmful",
    ax: Axes | None = None,
) -> Axes:
    """An outcome's rate for each bit of each layer. Bits that were not struck are left white."""
    checks.one_of(outcome, "outcome", ("harmful", *OUTCOMES))
    table = measured.rates_by("layer", "bit")
    parts = ("critical", "non_finite") if outcome == "harmful" else (outcome,)
    rates = table[[f"{part}_rate" for part in parts]].sum(axis=1).unstack("bit")
    bits = np.arange(rates.columns.min(), rates.columns.max() + 1)
    ax, shades = axes(ax, "bit (0 is the lowest)"), PowerNorm(0.5, 0, rates.max(axis=None) or 1)
    cells = ax.pcolormesh(
        np.append(bits, bits[-1] + 1) - 0.5,
        np.arange(len(rates) + 1) - 0.5,
        rates.reindex(columns=bits),
        cmap=HEAT,
        norm=shades,
    )
    ax.invert_xaxis()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    name_rows(ax, [layer_name(layer) for layer in rates.index])
    ax.figure.colorbar(cells, ax=ax, label=f"{outcome.replace('_', '-')} rate", format=PercentFormatter(1))
    return ax


def outcomes_by_layer(measured: Measurement, ax: Axes | None = None) -> Axes:
    """Each layer's faults, split by outcome, the worst first."""
    ax, table = axes(ax, "share of the layer's faults"), measured.rates_by("layer")
    left = np.zeros(len(table))
    for name in reversed(OUTCOMES):
        if table[name].any():
            rates = table[f"{name}_rate"].to_numpy()
            ax.barh(range(len(table)), rates, left=left, color=_COLOURS[name], label=name.replace("_", "-"))
            left = left + rates
    name_rows(ax, [layer_name(layer) for layer in table.index])
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax


def protection_curve(curves: "pd.DataFrame", ax: Axes | None = None) -> Axes:
    """The harmful rate that remains against the cost, from `shielding_curve` or `compare_protections`."""
    ax = axes(ax, "cost: share of the stored bits shielded", "critical or non-finite")
    curves = curves if "clipped" in curves else curves.assign(clipped=False)
    for (clipped, protection), curve in curves.groupby(["clipped", "protection"]):
        ax.plot(
            curve["cost"],
            curve["critical"] + curve["non_finite"],
            label=f"shield {protection}" + ", and clip" * bool(clipped),
            color=MEASURED if protection == "sites" else PREDICTED,
            linestyle="--" if clipped else "-",
            marker="." if protection == "bits" else "",
        )
    ax.axhline(0, color=MUTED, linewidth=0.6, zorder=0)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return legend(ax)
