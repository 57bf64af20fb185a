"""A job packed for another process, and what that process does with it."""

import os
import pickle
import threading
import time
from pathlib import Path
from typing import NamedTuple

import cloudpickle

from .. import __version__
from ..errors import InputError
from .errors import WorkerError
from .job import Job, Sums

JOBS_KEPT = 4  # by a pool's worker, which is never told that a run is over


class Batch(NamedTuple):
    """The sums of consecutive blocks, unmerged, and how long they took."""

    parts: list[Sums]
    seconds: float


class Parcel:
    """A job as bytes, which a worker unpacks once however many threads it has."""

    def __init__(self, packed: bytes, version: str = __version__) -> None:
        self._packed, self._version = packed, version
        self._job: Job | None = None
        self._unpacking = threading.Lock()

    @classmethod
    def of(cls, job: Job) -> "Parcel":
        try:
            return cls(cloudpickle.dumps(job))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the run cannot be sent to other processes ({error}); leave out executor") from error

    def __reduce__(self) -> tuple[type["Parcel"], tuple[bytes, str]]:
        return Parcel, (self._packed, self._version)

    def job(self) -> Job:
        if self._version != __version__:
            raise WorkerError(f"a worker has faultsim {__version__}, not {self._version}; install the same on all")
        with self._unpacking:
            if self._job is None:
                self._job = pickle.loads(self._packed)
            return self._job


def compute_batch(job: Job | Parcel, blocks: range) -> Batch:
    unpacked = job.job() if isinstance(job, Parcel) else job
    began = time.perf_counter()
    parts = [unpacked.compute(block) for block in blocks]
    return Batch(parts, time.perf_counter() - began)


_kept: dict[str, Parcel] = {}
_keeping = threading.Lock()


def compute_kept(key: str, source: Parcel | Path | None, blocks: range) -> Batch | None:
    """Compute with the parcel kept under ``key``, or else with that from ``source``. None if there is neither."""
    with _keeping:
        parcel = _kept.pop(key, None) or (pickle.loads(source.read_bytes()) if isinstance(source, Path) else source)
        if parcel is None:
            return None
        _kept[key] = parcel
        if len(_kept) > JOBS_KEPT:
            del _kept[next(iter(_kept))]
    return compute_batch(parcel, blocks)


def new_key() -> str:
    return f"faultsim-{os.urandom(16).hex()}"
