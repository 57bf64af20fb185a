"""A running total that Ctrl-C cannot leave half merged."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType

from .job import Job, Sums


@dataclass
class Tally:
    """The total of a job's first ``blocks`` blocks."""

    total: Sums
    blocks: int = 0
    past_precision: bool = False
    """Whether a replay went on where the job was already precise enough."""
    merging: bool = False
    """Stays set if a merge fails: the total then holds part of a block, and must never be saved."""
    interrupt: Callable[[], object] | None = None

    def add(self, job: Job, part: Sums) -> None:
        self.merging = True
        job.merge(self.total, self.blocks, part)
        self.blocks += 1
        self.merging = False
        if self.interrupt:
            interrupt, self.interrupt = self.interrupt, None
            interrupt()


@contextmanager
def whole_merges(tally: Tally) -> Iterator[None]:
    """Make a Ctrl-C that falls within a merge wait for its end."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        if tally.merging:
            tally.interrupt = partial(usual, number, frame)
        else:
            usual(number, frame)

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
