import errno
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import pytest
from toy_job import Toy, holds

from faultsim import CheckpointError, WriteError, files
from faultsim.running import checkpoint, run_blocks, shared


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


@pytest.fixture
def job(tmp_path):
    return Toy(log=tmp_path / "log")


@pytest.fixture
def saving_always(monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(checkpoint, "PAUSE_PER_SAVE", 0)


def header(path):
    with np.load(path, allow_pickle=False) as archive:
        return json.loads(archive["header"].item())


def saved_blocks(path):
    return [job["blocks"] for job in header(path)["jobs"]]


def refused(path, message, job=None):
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match=message) as refusal:
        run_blocks(job or Toy(), checkpoint=path)
    return path.read_bytes() == before and "\n" not in str(refusal.value)


def test_stopped_runs_continue_and_no_block_is_computed_twice(job, path):
    run = {"checkpoint": path, "threads": 1}
    assert holds(run_blocks(job, blocks=10, **run), 10)
    assert holds(run_blocks(job, seconds=0, **run), 11)
    assert holds(run_blocks(job, **run), 40)
    again = run_blocks(job, **run)
    assert holds(again, 40)
    assert again.stopped_by == "end"
    assert len(job.processes("block")) == 40


@pytest.mark.parametrize("first", [5, 21, 25, 26, 39])
def test_the_precision_stops_a_resumed_run_where_it_stops_a_whole_one(path, first):
    job = Toy(enough=20)
    whole = run_blocks(job)
    assert holds(run_blocks(job, blocks=first, checkpoint=path), first)
    for _ in range(2):
        resumed = run_blocks(job, checkpoint=path)
        assert holds(resumed, whole.blocks)
        assert resumed.stopped_by == "precision"


def test_a_replay_shorter_than_the_checkpoint_is_right_and_leaves_it(path):
    run_blocks(Toy(), checkpoint=path)
    assert holds(run_blocks(Toy(), blocks=10, checkpoint=path), 10)
    assert saved_blocks(path) == [40]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed"),
        ({"data": np.ones(2), "seed": 1, "blocks": 41}, "data, seed"),
        ({"blocks": 41}, "division into blocks"),
        ({"stride": 2}, "division into blocks"),
    ],
)
def test_another_run_is_refused_by_name(path, change, cause):
    run_blocks(Toy(), blocks=10, checkpoint=path)
    assert refused(path, f"differs in: {cause};", Toy(**change))


def test_another_version_of_faultsim_or_of_the_format_is_refused(path, monkeypatch):
    run_blocks(Toy(), checkpoint=path)
    monkeypatch.setattr(checkpoint, "__version__", "99")
    assert refused(path, "differs in: version of faultsim")
    monkeypatch.setattr(checkpoint, "FORMAT_VERSION", 2)
    assert refused(path, "format version 1, not 2")


def test_damaged_and_foreign_files_are_refused(path):
    total = run_blocks(Toy(), checkpoint=path).total["sum"].tobytes()
    good = path.read_bytes()
    with path.open("wb") as file:
        np.savez(file, header=np.array([{}], object))
    for content in (path.read_bytes(), b"x,y\n1,2\n", good[:-30], good.replace(total, total[::-1])):
        path.write_bytes(content)
        assert refused(path, "damaged or not a checkpoint")


def test_an_empty_file_is_a_new_checkpoint(path):
    path.touch()
    assert holds(run_blocks(Toy(), checkpoint=str(path)), 40)


def test_a_bad_place_is_found_before_any_work(job, path):
    with pytest.raises(WriteError, match="create the folder"):
        run_blocks(job, checkpoint=path / "run")
    with pytest.raises(CheckpointError, match="not a file"):
        run_blocks(job, checkpoint=path.parent)
    assert not job.processes("block")


def test_a_checkpoint_in_use_is_refused_under_any_name(path):
    run_blocks(Toy(), checkpoint=path)
    (link := path.with_name("link")).symlink_to(path)
    with pytest.raises(CheckpointError, match="kind of call"), shared({"checkpoint": path}):
        pass
    path.write_bytes(b"")
    with shared({"checkpoint": path}):
        assert refused(path, "in use")
        assert refused(link, "in use")


def test_a_checkpoint_works_off_the_main_thread(path):
    with ThreadPoolExecutor(1) as pool:
        assert holds(pool.submit(run_blocks, Toy(), checkpoint=path).result(), 40)


def test_a_full_disk_loses_nothing_that_was_saved(path, monkeypatch, saving_always):
    run_blocks(Toy(), blocks=10, checkpoint=path)

    def fill(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(WriteError, match="No space left"):
        patch.setattr(np, "savez", fill)
        run_blocks(Toy(), checkpoint=path)
    assert saved_blocks(path) == [10]
    assert holds(run_blocks(Toy(), checkpoint=path), 40)


def test_the_draft_of_a_killed_save_is_cleared_but_not_that_of_another_file(path):
    drafts = [files.replacing(target) for target in (path, path.with_name("other"))]
    own, other = (draft.__enter__().name for draft in drafts)
    run_blocks(Toy(), checkpoint=path)
    names = set(map(str, path.parent.iterdir()))
    assert own not in names
    assert other in names


def test_slow_saves_are_made_seldom(path, monkeypatch):
    clock, saves, save = [0.0], [], np.savez
    monkeypatch.setattr(checkpoint.time, "monotonic", lambda: clock[0])

    class OneSecondABlock(Toy):
        def compute(self, block):
            clock[0] += 1
            return super().compute(block)

    def two_second_save(file, **arrays):
        clock[0] += 2
        saves.append(save(file, **arrays))

    monkeypatch.setattr(np, "savez", two_second_save)
    run_blocks(OneSecondABlock(300), checkpoint=path, threads=1)
    assert 3 <= len(saves) <= 300 * 0.05 / 2


@dataclass
class Troubled(Toy):
    """Trouble comes in block 12: in its computation, or between the two halves of its merge."""

    in_compute: object = int
    in_merge: object = int

    def compute(self, block):
        if block == 12:
            self.in_compute()
        return super().compute(block)

    def merge(self, total, block, part):
        total["sum"] += part["values"]
        if block == 12:
            self.in_merge()
        total["count"] += 1


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def keyboard():
    """Background processes inherit an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("moment", "kept"), [("in_compute", 12), ("in_merge", 13)])
def test_ctrl_c_saves_whole_blocks(path, keyboard, moment, kept):
    with pytest.raises(KeyboardInterrupt):
        run_blocks(Troubled(**{moment: press_ctrl_c}), checkpoint=path, threads=1)
    assert saved_blocks(path) == [kept]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert holds(run_blocks(Troubled(), checkpoint=path), 40)


def test_a_failed_merge_is_never_saved(path):
    run_blocks(Troubled(), blocks=5, checkpoint=path)
    with pytest.raises(ZeroDivisionError):
        run_blocks(Troubled(in_merge=lambda: 1 / 0), checkpoint=path)
    assert holds(run_blocks(Troubled(), checkpoint=path), 40)


def several(job, seeds, identity=None, **options):
    with shared(options | {"threads": 1}, identity=identity) as run:
        return [run_blocks(replace(job, seed=seed), **run) for seed in seeds]


def test_several_jobs_resume_from_one_file(job, path):
    several(job, [0, 1], checkpoint=path, blocks=[40, 7])
    assert saved_blocks(path) == [40, 7]
    for _ in range(2):
        assert all(holds(result, 40, seed) for seed, result in enumerate(several(job, [0, 1, 2], checkpoint=path)))
    assert len(job.processes("block")) == 120


def test_several_jobs_refuse_the_checkpoint_of_another_call(job, path):
    several(job, [0, 1], checkpoint=path)
    assert refused(path, "kind of call")
    with pytest.raises(CheckpointError, match="differs in: seed"):
        several(job, [0, 2], checkpoint=path)
    assert saved_blocks(path) == [40, 40]


def test_a_search_known_by_its_identity_may_take_another_path(job, path):
    several(job, [0, 1], {"target": 0.5}, checkpoint=path)
    assert holds(several(job, [0, 2], {"target": 0.5}, checkpoint=path)[1], 40, seed=2)
    with pytest.raises(CheckpointError, match="differs in: target"):
        several(job, [0], {"target": 0.6}, checkpoint=path)


def test_changing_a_result_does_not_change_what_is_saved(path):
    for _ in range(2):
        with shared({"checkpoint": path}) as run:
            finished = run_blocks(Toy(), **run)
            assert holds(finished, 40)
            finished.total["sum"][:] = 0


def test_no_count_wraps_at_a_late_block(path):
    job, first = Toy(blocks=2**32 + 5), 2**32 - 5
    with closing(checkpoint.Checkpoint(path, None)) as saved:
        tally = saved.tally_of(job)
        tally.blocks = tally.total["count"][()] = first
    finished = run_blocks(job, checkpoint=path)
    assert [finished.blocks] == saved_blocks(path) == [2**32 + 5]
    assert (finished.total["sum"] == sum(job.compute(block)["values"] for block in range(first, job.blocks))).all()
