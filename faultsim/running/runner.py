"""Run a job's blocks and merge them in order, so that the bits never depend on who computed them."""

import time
from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal, Unpack

from ..errors import InputError
from .call import Call
from .job import Job, Sums
from .options import RunOptions, Settings, checked, usable_cores
from .progress import Progress
from .tally import Tally, whole_merges
from .threads import parts_from_threads

Reason = Literal["end", "precision", "seconds", "blocks"]


@dataclass(frozen=True)
class Finished:
    total: Sums
    blocks: int
    stopped_by: Reason


def run_blocks(job: Job, **options: Unpack[RunOptions]) -> Finished:
    """Run ``job`` to its end, or until it is precise enough or the options stop it."""
    settings = checked(options)
    if call := options.get("within"):
        return _run_in(call, job, settings)
    if len(settings.blocks) > 1:
        raise InputError(f"blocks holds {len(settings.blocks)} counts but the call runs one job; give one count")
    call = Call(settings)
    try:
        return _run_in(call, job, settings)
    finally:
        call.close()


def _run_in(call: Call, job: Job, settings: Settings) -> Finished:
    call.jobs_begun += 1
    last = call.last_block(job, settings.blocks)
    if call.checkpoint and settings.checkpoint is not None:
        tally = call.checkpoint.tally_of(job)
        # A total cannot be wound back. If it is past where this run stops, start afresh and leave it as it is.
        if tally.blocks <= last and (settings.blocks or not tally.past_precision):
            with whole_merges(tally):
                reason = _advance(call, job, settings, tally, last)
            return Finished({name: sums.copy("K") for name, sums in tally.total.items()}, tally.blocks, reason)
    tally = Tally(job.start())
    reason = _advance(call, job, settings, tally, last)
    return Finished(tally.total, tally.blocks, reason)


def _advance(call: Call, job: Job, settings: Settings, tally: Tally, last: int) -> Reason:
    """Merge blocks into ``tally`` until there is a reason to stop."""
    deadline = call.deadline(settings.seconds)
    first = tally.blocks
    boundaries = _boundaries(job.stride, first)
    boundary = next(boundaries)
    parts = _parts(job, range(first, last), settings)
    progress = Progress(job, last, call, settings.progress)
    try:
        while tally.blocks < last:
            if tally.blocks == boundary:
                boundary = next(boundaries)
                if job.precise_enough(tally.total, tally.blocks):
                    if not settings.blocks:
                        return "precision"
                    tally.past_precision = True
            now = time.monotonic()
            if now >= deadline and tally.blocks > first and tally.blocks % job.stride == 0:
                return "seconds"
            progress.show(tally.blocks, now)
            tally.add(job, next(parts))
            if call.checkpoint:
                call.checkpoint.save_if_due()
        return "end" if last == job.blocks else "blocks"
    finally:
        progress.close(tally.blocks)
        parts.close()


def _boundaries(stride: int, first: int) -> Generator[int, None, None]:
    """The block counts, from ``first`` on, at which precision is tested: few, so that testing costs little."""
    strides = 1
    while True:
        if strides * stride >= first:
            yield strides * stride
        strides += max(1, strides // 5)


def _parts(job: Job, blocks: range, settings: Settings) -> Generator[Sums, None, None]:
    """The blocks' sums, in order. Nothing is computed before the first is asked for."""
    if settings.executor is not None:
        from .executors import parts_from_executor

        return parts_from_executor(job, blocks, settings.executor, settings.threads or usable_cores())
    threads = min(settings.threads or usable_cores(), len(blocks)) if len(blocks) > 1 else 1
    return parts_from_threads(job, blocks, threads) if threads > 1 else (job.compute(block) for block in blocks)
