"""faultsim beside JAX."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from . import page
from .jobs import KINDS
from .machine import cores_in_words
from .timing import Stopwatch
from .workloads import ANALYZE, Workload


class Contest(NamedTuple):
    workload: str
    job: str
    rate: float
    jax_rate: float
    multiply_adds_a_second: float

    @property
    def ratio(self) -> float:
        return self.rate / self.jax_rate


ByCores = Mapping[int, Sequence[Contest]]


def hold(entries: Sequence[tuple[Workload, str]], stopwatch: Stopwatch) -> list[Contest]:
    """Time each (workload, job) on both sides."""
    from tqdm import tqdm

    from . import in_jax  # only now: JAX sizes its thread pool by the cores of the process that loads it

    contests = []
    for workload, name in tqdm(entries, leave=False, disable=None):
        sized = workload.with_many_inputs() if name == ANALYZE[1] else workload
        job = KINDS[name].job(sized)
        ours, theirs = stopwatch.race(job.call, getattr(in_jax, KINDS[name].program)(sized))
        contests.append(Contest(workload.name, name, job.work / ours, job.work / theirs, job.multiply_adds / ours))
    return contests


def table(results: ByCores, peak: float) -> str:
    """The rates on the fewest cores, and what more cores change."""
    fewest, *more = sorted(results)
    heading = ["Network", "Job", "Unit", "faultsim", "JAX", f"Ratio, {cores_in_words(fewest)}", "Of peak"]
    rows = [
        [
            *(each.workload, each.job, f"{KINDS[each.job].unit}/s"),
            *(page.number(each.rate), page.number(each.jax_rate), page.times(each.ratio)),
            f"{each.multiply_adds_a_second / (fewest * peak):.0%}",
        ]
        for each in results[fewest]
    ]
    for cores in more:
        heading += [f"Ratio, {cores} cores", f"Gain, {cores} cores"]
        for row, base, each in zip(rows, results[fewest], results[cores], strict=True):
            row += [page.times(each.ratio), page.times(each.rate / base.rate)]
    return page.table(heading, rows, words=3)
