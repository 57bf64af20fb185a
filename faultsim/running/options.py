"""The options that say how, not what, a verb computes."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict

from .. import checks, limits
from ..errors import InputError


class RunOptions(TypedDict, total=False):
    """None, like leaving an option out, means its default."""

    threads: int | None
    """How many threads compute. By default, one for each core that this process may use."""
    executor: Any
    """A `dask.distributed.Client` or a `concurrent.futures` executor, to compute instead of the threads."""
    checkpoint: str | os.PathLike[str] | None
    """A file that keeps the progress, from which the same call resumes."""
    progress: bool | None
    """Whether to show a bar. By default, on a terminal or in a notebook once a second has passed."""
    seconds: float | None
    """A time budget."""
    blocks: int | Sequence[int] | None
    """Run exactly so many blocks, to replay a run that a budget stopped. A call of several jobs takes one a job."""
    within: Any
    """Set by `shared` alone."""


class Settings(NamedTuple):
    """`RunOptions`, checked."""

    threads: int | None
    executor: Any
    checkpoint: str | os.PathLike[str] | None
    progress: bool | None
    seconds: float | None
    blocks: tuple[int, ...]


def checked(options: RunOptions) -> Settings:
    for name in options:
        if name not in RunOptions.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    threads, executor, checkpoint = options.get("threads"), options.get("executor"), options.get("checkpoint")
    progress, seconds, blocks = options.get("progress"), options.get("seconds"), options.get("blocks")
    if threads is not None:
        threads = checks.count(threads, "threads")
        limits.THREADS.check(threads, "threads")
    if executor is not None and (isinstance(executor, type) or not hasattr(executor, "submit")):
        raise InputError(f"executor is {executor!r}; give a dask.distributed.Client or a concurrent.futures executor")
    if checkpoint is not None and not (isinstance(checkpoint, str | os.PathLike) and os.fspath(checkpoint)):
        raise InputError(f"checkpoint is {checkpoint!r}; give the path of a file")
    if progress is not None:
        checks.one_of(progress, "progress", (True, False, None))
    if seconds is not None:
        seconds = checks.finite(seconds, "seconds", least=0)
    if blocks is None:
        return Settings(threads, executor, checkpoint, progress, seconds, ())
    if seconds is not None:
        raise InputError("both seconds and blocks are given; blocks replays a run exactly, so leave out seconds")
    counts = blocks if isinstance(blocks, list | tuple) and blocks else [blocks]
    return Settings(threads, executor, checkpoint, progress, None, tuple(checks.count(n, "blocks") for n in counts))


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
