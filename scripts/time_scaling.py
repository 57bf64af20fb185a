"""Measure what long campaigns cost, as a table for docs/scaling.md. Needs the dask extra and a quiet machine."""

import argparse
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from distributed import Client, LocalCluster

import faultsim as fs
from faultsim.running.options import usable_cores

Row = tuple[str, str]


class Timing(NamedTuple):
    seconds: float
    processor_seconds: float
    blocks: int


@dataclass(frozen=True)
class Campaign:
    sizes: Sequence[int]
    inputs: int
    passes: int

    def run(self, **options: Any) -> Timing:
        net = fs.Network.random(self.sizes)
        x = np.random.default_rng(0).random((self.inputs, self.sizes[0]))
        wall, processor = time.perf_counter(), time.process_time()
        result = fs.inject(net, x, fs.Uniform(0.1), passes=self.passes, progress=False, **options)
        return Timing(time.perf_counter() - wall, time.process_time() - processor, result.blocks)

    def best(self, **options: Any) -> float:
        return min(self.run(**options).seconds for _ in range(3))

    def lasting(self, seconds: float) -> "Campaign":
        """This campaign with the passes that take so long on threads."""
        trial = self
        trial.run()
        while (taken := trial.run().seconds) < seconds / 15:
            trial = replace(trial, passes=2 * trial.passes)
        return replace(trial, passes=max(1, round(trial.passes * seconds / taken)))

    def multiply_adds(self) -> float:
        """One clean pass an input, then for each fault a column of the next layer and all the layers after that."""
        layers = [n_in * n_out for n_in, n_out in pairwise(self.sizes)]
        faults = sum(n_in * (n_out + sum(layers[k + 1 :])) for k, (n_in, n_out) in enumerate(pairwise(self.sizes)))
        return self.inputs * (sum(layers) + self.passes * faults / sum(self.sizes[:-1]))


DEEP = Campaign((5, 50, 50, 50, 50, 50, 50, 5), inputs=1000, passes=100)
WIDE = Campaign((2, 200, 2), inputs=1000, passes=1000)


def idle_load(seconds: float) -> float:
    """The share of a core that this process takes while it waits."""
    before = time.process_time()
    time.sleep(seconds)
    return (time.process_time() - before) / seconds


def overheads(seconds: float, repeats: int, folder: Path) -> Iterator[Row]:
    campaign = DEEP.lasting(seconds)
    threads, saving = [], []
    with (
        LocalCluster(
            n_workers=usable_cores(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        campaign.run(executor=client, seconds=seconds / 10)  # The workers load the kernels.
        idle = idle_load(seconds / 10)
        dask = [campaign.run(executor=client) for _ in range(repeats)]
    for repeat in range(repeats):  # Without the cluster, which takes processor time even when idle.
        threads.append(campaign.run())
        saving.append(campaign.run(checkpoint=folder / f"overhead{repeat}"))
    base = statistics.median(run.seconds for run in threads)
    yield f"5-50x6-5 on {usable_cores()} threads", f"{base:.1f} s"
    for name, runs in (("with a checkpoint", saving), (f"on a local Dask cluster of {usable_cores()} workers", dask)):
        yield f"The same {name}", f"{statistics.median(run.seconds for run in runs) / base - 1:+.1%}"

    # The scheduler runs in this process, so this process's time is all that the workers wait for.
    computing = statistics.median(run.processor_seconds / run.blocks for run in threads)
    feeding = statistics.median((run.processor_seconds - idle * run.seconds) / run.blocks for run in dask)
    yield (
        "Processor time a block: worker; client and scheduler, above idle",
        f"{computing * 1e3:.1f} ms; {feeding * 1e3:.2f} ms",
    )
    yield "Worker threads that one scheduler can feed (an estimate: their ratio)", f"{computing / feeding:.0f}"


def memory(presentations: int) -> Iterator[Row]:
    campaign = replace(WIDE, passes=presentations // WIDE.inputs)
    WIDE.run()
    process, over, samples = psutil.Process(), threading.Event(), []

    def sample() -> None:
        while not over.wait(0.01):
            samples.append(process.memory_info().rss / 2**20)

    threading.Thread(target=sample, daemon=True).start()
    seconds = campaign.run().seconds
    over.set()
    yield (
        f"Peak memory over {presentations:.0e} presentations of 2-200-2 ({seconds:.0f} s): first tenth; whole run",
        f"{max(samples[: len(samples) // 10 + 1]):.0f} MiB; {max(samples):.0f} MiB",
    )


def growth(seconds: float) -> Iterator[Row]:
    small = WIDE.lasting(seconds)
    base = small.best()
    yield f"Speed of {usable_cores()} threads over one", f"{small.best(threads=1) / base:.2f}x"
    for name, large in (
        ("inputs", replace(small, inputs=10 * small.inputs)),
        ("passes", replace(small, passes=10 * small.passes)),
        ("sites (2-2018-2, as many passes)", replace(small, sizes=(2, 2018, 2))),
    ):
        expected = large.multiply_adds() / small.multiply_adds()
        yield f"Ten times the {name}: time; multiply-adds", f"{large.best() / base:.1f}x; {expected:.1f}x"


def interruption(after: float, folder: Path) -> Iterator[Row]:
    DEEP.run()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    pressed = time.perf_counter() + after
    threading.Timer(after, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
    try:
        replace(DEEP, passes=10**8).run(checkpoint=folder / "interrupted")
    except KeyboardInterrupt:
        yield "From Ctrl-C to a saved checkpoint", f"{(time.perf_counter() - pressed) * 1e3:.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="short runs, to check the script: the figures mean little")
    parser.add_argument("--repeats", type=int, default=1, help="of the 30 s runs, whose medians are reported")
    arguments = parser.parse_args()
    print("| Measurement | Result |\n| --- | --- |")
    with tempfile.TemporaryDirectory(dir=".") as name:  # The system's own folder may be in memory, and flatter saves.
        for rows in (
            memory(10**8 if arguments.quick else 10**10),
            growth(0.03 if arguments.quick else 0.3),
            interruption(0.3 if arguments.quick else 2, Path(name)),
            overheads(1 if arguments.quick else 30, arguments.repeats, Path(name)),
        ):
            for label, figure in rows:
                print(f"| {label} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
