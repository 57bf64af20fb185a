"""The checkpoint file: a NumPy .npz archive of the jobs' totals, with a JSON header that says whose they are."""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from .. import __version__, files
from .errors import CheckpointError
from .fingerprint import fingerprints
from .job import Job
from .tally import Tally

FORMAT = "faultsim checkpoint"
FORMAT_VERSION = 1
LEAST_PAUSE_SECONDS = 1.0
PAUSE_PER_SAVE = 30  # The pause after a save is this many times its length, so saving takes about 3% of a run.
KIND = "kind of call"
CUT = "division into blocks"

Prints = dict[str, str]


@dataclass
class Entry:
    job: Prints
    tally: Tally
    saved_blocks: int
    claimed: bool = False


class Checkpoint:
    """The file at ``path``, locked until `close`. ``identity`` is that of a call of several jobs, or None."""

    def __init__(self, path: str | os.PathLike[str], identity: Mapping[str, object] | None) -> None:
        self._name = os.fspath(path)
        self._path = Path(path).expanduser().resolve()
        self._call = {KIND: "one job" if identity is None else "several jobs"}
        self._call |= {"version of faultsim": __version__, **fingerprints(identity or {})}
        self._any_jobs = bool(identity)
        if self._path.exists() and not self._path.is_file():
            raise CheckpointError(f"the checkpoint {self._name} is not a file; give the path of a file")
        files.check_writable(self._path.parent)
        self._lock = filelock.FileLock(f"{self._path}.lock", thread_local=False)
        with files.writing(self._name):
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise CheckpointError(
                    f"the checkpoint {self._name} is in use by another run; wait for its end or give another path"
                ) from None
        try:
            self._entries = self._read() if self._path.exists() and self._path.stat().st_size else []
            files.remove_drafts(self._path)
        except BaseException:
            self._lock.release()
            raise
        self._due = time.monotonic() + LEAST_PAUSE_SECONDS

    def tally_of(self, job: Job) -> Tally:
        """The job's saved total, or a new one. What is added to it is saved from now on."""
        prints = fingerprints(job.identity()) | {CUT: f"{job.blocks} by {job.stride}"}
        entry = next((entry for entry in self._entries if entry.job == prints), None)
        if entry is None:
            expected = next((entry for entry in self._entries if not entry.claimed), None)
            if expected and not self._any_jobs:
                raise self._refusal(expected.job, prints)
            entry = Entry(prints, Tally(job.start()), saved_blocks=0)
            self._entries.append(entry)
        entry.claimed = True
        return entry.tally

    def save_if_due(self) -> None:
        if (began := time.monotonic()) >= self._due:
            self._save()
            ended = time.monotonic()
            self._due = ended + max(LEAST_PAUSE_SECONDS, PAUSE_PER_SAVE * (ended - began))

    def close(self) -> None:
        try:
            self._save()
        finally:
            self._lock.release()

    def _save(self) -> None:
        entries = self._entries
        if any(entry.tally.merging for entry in entries) or all(e.tally.blocks == e.saved_blocks for e in entries):
            return
        jobs = [
            {"job": e.job, "blocks": e.tally.blocks, "past_precision": e.tally.past_precision, "sums": [*e.tally.total]}
            for e in entries
        ]
        header = json.dumps({"format": FORMAT, "version": FORMAT_VERSION, "call": self._call, "jobs": jobs})
        arrays: dict[str, Any] = {
            f"{number}/{name}": sums for number, e in enumerate(entries) for name, sums in e.tally.total.items()
        }
        with files.replacing(self._path) as file:
            np.savez(file, header=header.encode(), **arrays)
        for entry in entries:
            entry.saved_blocks = entry.tally.blocks

    def _read(self) -> list[Entry]:
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(archive["header"].item())
                if (header["format"], header["version"]) != (FORMAT, FORMAT_VERSION):
                    raise CheckpointError(f"the checkpoint {self._name} has format version {header['version']}, not "
                                          f"{FORMAT_VERSION}; resume it with the faultsim that wrote it")  # fmt: skip
                if header["call"] != self._call:
                    raise self._refusal(header["call"], self._call)
                entries = []
                for number, saved in enumerate(header["jobs"]):
                    total = {name: archive[f"{number}/{name}"] for name in saved["sums"]}
                    tally = Tally(total, saved["blocks"], saved["past_precision"])
                    entries.append(Entry(saved["job"], tally, tally.blocks))
                return entries
        except CheckpointError:
            raise
        except PermissionError as error:
            raise CheckpointError(f"the checkpoint {self._name} may not be read; change its permissions") from error
        except Exception as error:  # A damaged archive fails in zipfile, NumPy or json, each in several ways.
            raise CheckpointError(f"{self._name} is damaged or not a checkpoint; give another path") from error

    def _refusal(self, saved: Prints, wanted: Prints) -> CheckpointError:
        names = [name for name in saved if name in wanted and saved[name] != wanted[name]]
        # The division follows from the rest, so it is named only when nothing else explains it.
        causes = [name for name in names if name != CUT] or names
        if saved.keys() != wanted.keys():
            causes = [KIND]
        return CheckpointError(f"the checkpoint {self._name} is of another run, which differs in: {', '.join(causes)}; "
                               "repeat that run's call, or give another path")  # fmt: skip
