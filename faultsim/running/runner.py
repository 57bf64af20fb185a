"""Run a job's blocks and merge them in order."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, Unpack

from .job import Job, Sums
from .options import RunOptions


@dataclass(frozen=True)
class Finished:
    total: Sums
    blocks: int
    stopped_by: Literal["end", "precision", "seconds", "blocks"]


def run_blocks(job: Job, **options: Unpack[RunOptions]) -> Finished:
    threads = min(options.get("threads") or os.cpu_count() or 1, job.blocks)
    total = job.start()
    with ThreadPoolExecutor(threads) as pool:
        for block, part in enumerate((pool.map if threads > 1 else map)(job.compute, range(job.blocks))):
            job.merge(total, block, part)
    return Finished(total, job.blocks, "end")
