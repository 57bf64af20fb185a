"""Compute blocks on an executor, which does all the scheduling and any retries."""

import pickle
import sys
import tempfile
import time
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator
from concurrent.futures import BrokenExecutor, CancelledError, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from .. import files
from .errors import WorkerError
from .job import Job, Sums
from .parcel import Batch, Parcel, compute_batch, compute_kept, new_key

BATCHES_AHEAD = 3  # for each worker
FEW_WORKERS = 25  # Fewer get batches as long as so many would: the scheduler may share their cores.
BATCH_BYTES = 8 * 2**20
RECOUNT_SECONDS = 2.0


def parts_from_executor(job: Job, blocks: range, executor: Any, threads: int) -> Generator[Sums, None, None]:
    with closing(_workers(job, executor, threads)) as workers:
        flying: deque[tuple[range, Any]] = deque()
        size = 1
        try:
            while blocks or flying:
                count = workers.count()
                while blocks and len(flying) < BATCHES_AHEAD * count:
                    # Batches shrink towards the end, so that the workers finish together.
                    length = max(1, min(size, len(blocks) // (BATCHES_AHEAD * count)))
                    flying.append((blocks[:length], workers.submit(blocks[:length])))
                    blocks = blocks[length:]
                batch = workers.collect(*flying[0])
                flying.popleft()
                size = next_size(batch, workers.interval * max(count, FEW_WORKERS))
                yield from batch.parts
        except workers.failures as error:
            raise WorkerError(
                f"the executor lost its workers or was closed ({type(error).__name__}); "
                "see the workers' logs, then repeat the call, which resumes if it has a checkpoint"
            ) from error
        finally:
            workers.cancel([future for _, future in flying])


def next_size(batch: Batch, seconds: float) -> int:
    """How many blocks like those of ``batch`` last ``seconds``, within bounds on memory and on growth."""
    size = sum(sums.nbytes for part in batch.parts for sums in part.values())
    growth = min(4, seconds / max(batch.seconds, 1e-9), BATCH_BYTES / max(size, 1))
    return max(1, int(len(batch.parts) * growth))


class Workers(ABC):
    """An executor that has been given one job."""

    failures: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)
    interval = 0.003
    """The seconds to aim for between one batch and the next, from any worker: several times a task's overhead."""

    def __init__(self, executor: Any, threads: int) -> None:
        self._executor = executor
        self._count: int = getattr(executor, "_max_workers", threads)
        self._key = new_key()

    def count(self) -> int:
        return self._count

    @abstractmethod
    def submit(self, blocks: range) -> Any:
        """A future of the blocks' `Batch`."""

    def collect(self, blocks: range, future: Any) -> Batch:
        batch: Batch = future.result()
        return batch

    def cancel(self, futures: list[Any]) -> None:
        for future in futures:
            future.cancel()

    def close(self) -> None:  # noqa: B027
        """Free what held the job."""


class ThreadWorkers(Workers):
    """Threads see the job itself."""

    def __init__(self, job: Job, executor: Any, threads: int) -> None:
        super().__init__(executor, threads)
        self._job = job

    def submit(self, blocks: range) -> Any:
        return self._executor.submit(compute_batch, self._job, blocks)


class ProcessWorkers(Workers):
    """A pool cannot address its processes, so each reads the job from a private temporary file."""

    def __init__(self, job: Job, executor: Any, threads: int) -> None:
        super().__init__(executor, threads)
        parcel = Parcel.of(job)
        with files.writing(tempfile.gettempdir()):
            self._folder = tempfile.TemporaryDirectory(prefix="faultsim-", ignore_cleanup_errors=True)
            self._path = Path(self._folder.name, "job")
            self._path.write_bytes(pickle.dumps(parcel))

    def submit(self, blocks: range) -> Any:
        return self._executor.submit(compute_kept, self._key, self._path, blocks)

    def close(self) -> None:
        self._folder.cleanup()


class UnknownWorkers(Workers):
    """Workers that may be anywhere. The job goes with the first batches, and again with any that finds it missing."""

    def __init__(self, job: Job, executor: Any, threads: int) -> None:
        super().__init__(executor, threads)
        self._parcel = Parcel.of(job)
        self._owed = self._count

    def submit(self, blocks: range) -> Any:
        parcel = self._parcel if self._owed else None
        self._owed = max(0, self._owed - 1)
        return self._executor.submit(compute_kept, self._key, parcel, blocks)

    def collect(self, blocks: range, future: Any) -> Batch:
        batch: Batch = future.result() or self._executor.submit(compute_kept, self._key, self._parcel, blocks).result()
        return batch


class DaskWorkers(Workers):
    """The job is a task's result, not scattered data, so Dask can make it again when its holders die."""

    interval = 0.02

    def __init__(self, job: Job, executor: Any, threads: int) -> None:
        import distributed

        super().__init__(executor, threads)
        self.failures += (distributed.KilledWorker, distributed.comm.CommClosedError)
        if executor.status != "running":
            raise WorkerError(f"the Dask client is {executor.status}; give one that is connected")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            self._parcel = executor.submit(_hold, Parcel.of(job), key=f"job-{self._key}")
        self._recount = time.monotonic()

    def count(self) -> int:
        if time.monotonic() >= self._recount:  # Clusters grow as their queued jobs start.
            self._count = max(1, sum(self._executor.nthreads().values()))
            self._recount = time.monotonic() + RECOUNT_SECONDS
        return self._count

    def submit(self, blocks: range) -> Any:
        return self._executor.submit(compute_batch, self._parcel, blocks, key=(self._key, blocks.start))

    def cancel(self, futures: list[Any]) -> None:
        # Dask drops tasks that nobody wants; unlike cancelling, releasing waits for no answer.
        for future in futures:
            future.release()

    def close(self) -> None:
        self._parcel.release()


def _hold(parcel: Parcel) -> Parcel:
    return parcel


def _workers(job: Job, executor: Any, threads: int) -> Workers:
    distributed = sys.modules.get("distributed")
    if distributed and isinstance(executor, distributed.Client):
        return DaskWorkers(job, executor, threads)
    if type(executor) is ThreadPoolExecutor:
        return ThreadWorkers(job, executor, threads)
    if isinstance(executor, ProcessPoolExecutor):
        return ProcessWorkers(job, executor, threads)
    return UnknownWorkers(job, executor, threads)
