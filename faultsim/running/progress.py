"""A progress bar that costs nothing until it is shown."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .. import checks
from .call import Call
from .job import Job

QUIET_SECONDS = 1.0
REFRESH_SECONDS = 0.1


class Progress:
    def __init__(self, job: Job, last: int, call: Call, wanted: bool | None) -> None:
        self._job, self._last, self._call, self._wanted = job, last, call, wanted
        self._due = call.started + QUIET_SECONDS if wanted is None else -math.inf if wanted else math.inf
        self._bar: Any = None

    def show(self, blocks: int, now: float) -> None:
        if now < self._due:
            return
        self._due = now + REFRESH_SECONDS
        if self._bar is not None:
            self._bar.update(self._job.work(blocks) - self._bar.n)
        elif self._wanted or _is_watched():
            self._bar = self._open(blocks)
        else:
            self._due = math.inf

    def close(self, blocks: int) -> None:
        if self._bar is not None:
            self._bar.n = self._job.work(blocks)
            self._bar.close()

    def _open(self, blocks: int) -> Any:
        from tqdm import tqdm

        begun, jobs = self._call.jobs_begun, self._call.jobs
        return tqdm(
            desc=f"{begun} of {max(begun, jobs)}" if jobs > 1 else None,
            total=self._job.work(self._last),
            initial=self._job.work(blocks),
            unit=f" {self._job.unit}",
            unit_scale=True,
            file=sys.stderr,
            leave=bool(self._wanted),
            dynamic_ncols=True,
            mininterval=0,
            miniters=0,
            smoothing=0,  # Executors deliver in bursts; only the mean rate is steady.
        )


@contextmanager
def counter(total: int, unit: str, wanted: bool | None) -> Iterator[Callable[[], object]]:
    """The same bar for work that is no job: a function to call after each step."""
    from tqdm import tqdm

    checks.one_of(wanted, "progress", (True, False, None))
    hidden, delay = not (_is_watched() if wanted is None else wanted), 0 if wanted else QUIET_SECONDS
    with tqdm(total=total, unit=f" {unit}", leave=bool(wanted), disable=hidden, delay=delay, dynamic_ncols=True) as bar:
        yield bar.update


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's cell."""
    return sys.stderr is not None and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))
