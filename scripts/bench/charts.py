"""The figures of docs/performance.md."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faultsim.files import replacing
from faultsim.plots import canvas

from . import page
from .contests import Contest
from .workloads import ANALYZE


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=90)


def speed(contests: Sequence[Contest], title: str) -> Figure:
    """A bar for each job and network: faultsim's rate over JAX's."""
    shown = [each for each in contests if each.job != ANALYZE[0]]
    jobs, networks = (list(dict.fromkeys(getattr(each, name) for each in shown)) for name in ("job", "workload"))
    figure = Figure((9, 3.4), layout="constrained")
    ax = canvas.axes(figure.add_subplot(), ylabel="times the speed of JAX")
    for network in networks:
        bars = [each for each in shown if each.workload == network]
        places = []
        for bar in bars:
            group = [each for each in shown if each.job == bar.job]
            places.append(jobs.index(bar.job) + (group.index(bar) - (len(group) - 1) / 2) / (len(networks) + 0.6))
        drawn = ax.bar(places, [each.ratio for each in bars], 1 / (len(networks) + 1), label=network)
        ax.bar_label(drawn, [page.times(each.ratio)[:-1] for each in bars], fontsize="x-small")
    ax.axhline(1, color=canvas.MUTED, linestyle="--", linewidth=1)
    ax.set_xticks(np.arange(len(jobs)), [job.replace(", ", ",\n") for job in jobs])
    ax.set_title(title, fontsize="medium")
    canvas.legend(ax)
    return figure
