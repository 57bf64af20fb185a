"""Each kernel's throughput against width, depth and threads, and the time of the mu sweep against NC.

A kernel is reached through the public call that feeds it, on so many inputs that the call's fixed cost does not show.
"""

import argparse
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

import faultsim as fs
from bench import charts, jobs, machine, page
from bench.jobs import Job
from bench.timing import CLOCKS, Stopwatch
from bench.workloads import Workload, network
from faultsim.files import check_writable
from faultsim.plots import canvas
from faultsim.running.options import usable_cores

WIDTHS, DEPTHS = (4, 16, 64, 256), (1, 2, 4, 8, 16)
BASE_WIDTH, BASE_DEPTH = 32, 2
FIGURE = page.DOCS / "profile.png"
_MOST_VALUES = 2**23  # in a workload's inputs
_STEPS = 8


def _training(workload: Workload) -> Job:
    x = workload.rows()
    y = np.sin(x.sum(axis=1, keepdims=True)).repeat(workload.net.n_outputs, axis=1)
    return Job(partial(fs.train, workload.net, x, y, max_iterations=_STEPS), _STEPS * len(x), math.nan)


def _in_rows(index: Callable[..., Job], workload: Workload, **options: Any) -> Job:
    job = index(workload, eta=0.9, **options)
    return job._replace(work=job.work * workload.inputs)


class Kernel(NamedTuple):
    job: Callable[..., Job]
    unit: str
    threaded: bool = True


KERNELS = {
    "forward, float64": Kernel(jobs.forward, "inputs", threaded=False),
    "mu": Kernel(jobs.analysis, "inputs"),
    "mu and the paper's lambda": Kernel(partial(jobs.analysis, curvature="paper"), "inputs"),
    "mu and exact lambda": Kernel(partial(jobs.analysis, curvature="exact"), "inputs"),
    "noise, independent": Kernel(partial(jobs.campaign, sampling="independent"), "presentations"),
    "noise, balanced": Kernel(partial(jobs.campaign, sampling="balanced"), "presentations"),
    "bit flips": Kernel(partial(jobs.campaign, sampling="independent", fault=fs.BitFlip("float32")), "presentations"),
    "index, open loop": Kernel(partial(_in_rows, jobs.open_loop), "draws x inputs"),
    "index, closed loop": Kernel(partial(_in_rows, jobs.closed_loop), "draws x steps"),
    "training": Kernel(_training, "steps x inputs", threaded=False),
}


class Throughput(NamedTuple):
    rate: float
    multiply_adds: float


class Profiler(NamedTuple):
    stopwatch: Stopwatch
    activation: str
    seconds: float
    """How long a call must last."""
    fewest_inputs: int = 1024
    """So that drawing the parameters, or the optimiser's own step, does not pass for the kernel."""

    def net(self, width: int = BASE_WIDTH, depth: int = BASE_DEPTH, outputs: int = 2) -> fs.Network:
        return network((8, *[width] * depth, outputs), self.activation, "linear")

    def _sized(self, job: Callable[[Workload], Job], net: fs.Network, seconds: float, draws: int = 128) -> Workload:
        workload = Workload("", net, self.fewest_inputs, passes=256, draws=draws, loop_draws=draws)
        job(workload).call()
        most = _MOST_VALUES // net.n_inputs
        while (taken := self.stopwatch.once(job(workload).call)) < seconds and workload.inputs < most:
            growth = min(max(1.2 * seconds / max(taken, 1e-6), 1.5), 16)
            workload = replace(workload, inputs=min(64 * math.ceil(growth * workload.inputs / 64), most))
        return workload

    def on_one_thread(self, kernel: Kernel, nets: Sequence[fs.Network]) -> list[Throughput]:
        make = partial(kernel.job, threads=1) if kernel.threaded else kernel.job
        return self._race([make(self._sized(make, net, self.seconds)) for net in nets])

    def by_threads(self, kernel: Kernel, counts: Sequence[int]) -> list[Throughput]:
        """On a call long enough for every thread to get many blocks."""
        make, most = partial(kernel.job, threads=1), max(counts)
        workload = self._sized(make, self.net(), 4 * most * self.seconds, draws=1024 * most)
        return self._race([kernel.job(workload, threads=threads) for threads in counts])

    def _race(self, sized: Sequence[Job]) -> list[Throughput]:
        times = self.stopwatch.race(*(job.call for job in sized))
        return [Throughput(job.work / t, job.multiply_adds / t) for job, t in zip(sized, times, strict=True)]


class Curves(NamedTuple):
    """Each kernel's throughput at each value of one quantity."""

    quantity: str
    values: Sequence[int]
    kernels: Mapping[str, Sequence[Throughput]]

    def table(self, peak: float) -> str:
        def cell(point: Throughput, first: Throughput) -> str:
            if self.quantity == "threads":
                return f"{page.number(point.rate)} ({page.times(point.rate / first.rate)})"
            share = "" if math.isnan(point.multiply_adds) else f" ({point.multiply_adds / peak:.0%})"
            return page.number(point.rate) + share

        heading = ["Kernel", "Unit", *(f"{self.quantity.capitalize()} {value}" for value in self.values)]
        rows = [
            [name, f"{KERNELS[name].unit}/s", *(cell(point, points[0]) for point in points)]
            for name, points in self.kernels.items()
        ]
        return page.table(heading, rows, words=2)


class Law(NamedTuple):
    """The time of the mu sweep against NC, both for one input."""

    shapes: Sequence[str]
    neuron_calls: Sequence[int]
    seconds: Sequence[float]

    def fit(self) -> tuple[float, float]:
        """The exponent of the best power law, and the share of the variance of log(time) that it explains."""
        logs = np.log([self.neuron_calls, self.seconds])
        return float(np.polyfit(logs[0], logs[1], 1)[0]), float(np.corrcoef(logs)[0, 1] ** 2)

    def table(self) -> str:
        rows = [
            [shape, f"{calls:,}", f"{time * 1e9:,.0f}", f"{time / calls * 1e12:.1f}"]
            for shape, calls, time in sorted(zip(*self, strict=True), key=lambda row: row[1])
        ]
        exponent, explained = self.fit()
        return (
            f"{page.table(['Network', 'NC an input', 'ns an input', 'ps for each of NC'], rows)}\n\n"
            f"Time grows as NC to the power {exponent:.2f}, which explains {explained:.1%} of the variance of its log."
        )


def mu_against_neuron_calls(profiler: Profiler) -> Law:
    """Width, depth and outputs vary apart, so that no one of them stands in for NC."""
    shapes = [(w, d, o) for w, d in ((16, 2), (32, 2), (32, 8), (64, 4), (128, 2), (256, 4)) for o in (2, 16)]
    nets = [profiler.net(*shape) for shape in shapes]
    return Law(
        [f"8-{width}x{depth}-{outputs}" for width, depth, outputs in shapes],
        [fs.analyze(net, np.zeros((1, net.n_inputs)), None).neuron_calls for net in nets],
        [1 / point.rate for point in profiler.on_one_thread(KERNELS["mu"], nets)],
    )


def figure(curves: Sequence[Curves], law: Law) -> Figure:
    drawing = Figure((3 * len(curves) + 3, 4), layout="constrained")
    *panels, last = drawing.subplots(1, len(curves) + 1)
    for ax, each in zip(panels, curves, strict=True):
        gain = each.quantity == "threads"
        canvas.axes(ax, each.quantity, "speed over one thread" if gain else "units a second")
        for name, points in each.kernels.items():
            rates = [point.rate / (points[0].rate if gain else 1) for point in points]
            ax.plot(each.values, rates, ".-", color=f"C{list(KERNELS).index(name)}", label=name)
        ax.set(xscale="log", yscale="linear" if gain else "log")
        ax.set_xticks(each.values, map(str, each.values))
        ax.set_xticks([], minor=True)
    drawing.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    canvas.axes(last, "NC an input", "mu: seconds an input").loglog(law.neuron_calls, law.seconds, "o")
    ends = np.array([min(law.neuron_calls), max(law.neuron_calls)])
    slope = np.median(np.divide(law.seconds, law.neuron_calls))
    last.plot(ends, slope * ends, "--", color=canvas.MUTED, label="in proportion")
    canvas.legend(last)
    return drawing


def profile(profiler: Profiler, names: Sequence[str]) -> list[Curves]:
    def along(quantity: str, values: Sequence[int]) -> Curves:
        nets = [profiler.net(**{quantity: value}) for value in values]
        return Curves(quantity, values, {name: profiler.on_one_thread(KERNELS[name], nets) for name in names})

    curves = [along("width", WIDTHS), along("depth", DEPTHS)]
    if profiler.stopwatch.clock == "wall":
        counts = sorted({*(2**k for k in range(usable_cores().bit_length())), usable_cores()})
        threaded = {name: profiler.by_threads(KERNELS[name], counts) for name in names if KERNELS[name].threaded}
        curves.append(Curves("threads", counts, threaded))
    return curves


def main(words: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--activation", default="sigmoid", metavar="NAME", help="of the hidden layers (sigmoid)")
    add("--only", default="", metavar="TEXT", help="only kernels whose name holds this")
    add("--clock", choices=CLOCKS, default="wall", help="cpu is steadier on a busy machine, and leaves out threads")
    add("--figure", type=Path, metavar="FILE", help="draw the figure into this PNG file")
    add("--write", action="store_true", help="put the tables and the figure into docs/")
    options = parser.parse_args(words)
    if not (names := [name for name in KERNELS if options.only in name]):
        parser.error(f"no kernel's name holds {options.only!r}; choose from {'; '.join(KERNELS)}")
    if options.write and (options.only, options.clock, options.activation) != ("", "wall", "sigmoid"):
        parser.error("the docs hold the default profile; leave out --write, or the other options")
    try:
        if options.figure:
            check_writable(options.figure.parent)
        profiler = Profiler(Stopwatch(options.clock, least=0.01), options.activation, seconds=0.03)
        # Where an activation has a kink, analyze works out no lambda.
        names = [name for name in names if "lambda" not in name or not fs.Activation(options.activation).has_kink]
        curves, law = profile(profiler, names), mu_against_neuron_calls(profiler)
        peak = machine.peak(profiler.stopwatch)
        credit = f"From `python scripts/profile_kernels.py` on {machine.description()}."
        content = "\n\n".join([*(each.table(peak) for each in curves), law.table(), credit])
        print(content)
        for path in filter(None, (options.figure, options.write and FIGURE)):
            charts.save(figure(curves, law), path)
        if options.write:
            page.fill(page.PAGE, "profile", f"![Throughput of the kernels]({FIGURE.name})\n\n{content}")
    except fs.FaultsimError as error:
        parser.error(str(error))
    return 0


if __name__ == "__main__":
    sys.exit(main())
