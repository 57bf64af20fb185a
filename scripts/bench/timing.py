"""Timing in turns, in a process that is held to some of the cores."""

import math
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any, TypeVar

from faultsim.running.options import usable_cores

Result = TypeVar("Result")

CAN_PIN = hasattr(os, "sched_setaffinity")
CLOCKS = {"wall": time.perf_counter, "cpu": time.process_time}


@dataclass(frozen=True)
class Stopwatch:
    clock: str = "wall"
    turns: int = 3
    least: float = 0.03
    """A turn repeats its call for so many seconds, so that a short call is not timed on its rival's caches."""

    def once(self, call: Callable[[], object]) -> float:
        now = CLOCKS[self.clock]
        start = now()
        call()
        return now() - start

    def race(self, *calls: Callable[[], object]) -> list[float]:
        """The shortest time of each call, after one run that compiles. They take turns, so that noise hits all."""
        for call in calls:
            call()
        best = [math.inf] * len(calls)
        for _ in range(self.turns):
            for k, call in enumerate(calls):
                times = [self.once(call)]
                while sum(times) < self.least:
                    times.append(self.once(call))
                best[k] = min(best[k], *times)
        return best


def on_cores(cores: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call ``function`` in a new process that has only so many cores from its start, before any thread pool exists."""
    allowed: Sequence[int] = sorted(os.sched_getaffinity(0)) if cores < usable_cores() else ()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        if allowed:
            os.sched_setaffinity(0, allowed[-cores:])  # the child inherits it; the first core serves most interrupts
        try:
            future = pool.submit(function, *arguments)
        finally:
            if allowed:
                os.sched_setaffinity(0, allowed)
        return future.result()
