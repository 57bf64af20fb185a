"""What the jobs of one call have in common: the clock, the time budget and the checkpoint."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ..errors import InputError
from .job import Job
from .options import RunOptions, Settings, checked

if TYPE_CHECKING:
    from .checkpoint import Checkpoint


class Call:
    def __init__(self, settings: Settings, jobs: int = 1, identity: Mapping[str, object] | None = None) -> None:
        self.started = time.monotonic()
        self.jobs = jobs
        self.jobs_begun = 0
        self.checkpoint: Checkpoint | None = None
        if settings.checkpoint is not None:
            from . import checkpoint

            self.checkpoint = checkpoint.Checkpoint(settings.checkpoint, identity)

    def deadline(self, seconds: float | None) -> float:
        """When the present job's even share of the remaining time is over."""
        if seconds is None:
            return math.inf
        now = time.monotonic()
        return now + (self.started + seconds - now) / max(1, self.jobs - self.jobs_begun + 1)

    def last_block(self, job: Job, counts: tuple[int, ...]) -> int:
        """How many blocks the present job runs at most, given the ``blocks`` option."""
        if not counts:
            return job.blocks
        if 1 < len(counts) < self.jobs_begun:
            raise InputError(f"blocks holds {len(counts)} counts but the call runs more jobs; give one count a job")
        count = counts[min(self.jobs_begun, len(counts)) - 1]
        if count < job.blocks and count % job.stride:
            raise InputError(f"blocks is {count}, which would sample unevenly; give a multiple of {job.stride}")
        return min(count, job.blocks)

    def close(self) -> None:
        if self.checkpoint:
            self.checkpoint.close()


@contextmanager
def shared(run: RunOptions, *, jobs: int = 1, identity: Mapping[str, object] | None = None) -> Iterator[RunOptions]:
    """Options under which several jobs, run one after another, share one checkpoint file and one time budget.

        with shared(run, jobs=len(deltas), identity={"network": net, "data": x, "deltas": deltas}) as run:
            results = [inject(net, x, Uniform(delta), **run) for delta in deltas]

    ``jobs`` is how many are expected: each gets an even share of the time that is left, and at least one stride.

    ``identity`` describes the whole call, as `Job.identity` does a job. With it, another call's checkpoint is refused
    before any work, and the jobs may differ from one attempt to the next, as those of a search do. Without it, a
    checkpoint is refused at the first job that departs from those it holds.

    Inside another `shared`, the outer one rules.
    """
    settings = checked(run)
    if run.get("within"):
        yield run
        return
    call = Call(settings, jobs, identity or {})
    try:
        yield {**run, "within": call}
    finally:
        call.close()
