"""Order, stopping, options and progress, on a toy job."""

import io
import os
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import pytest
from toy_job import Toy, holds

from faultsim import InputError
from faultsim.running import call, progress, run_blocks, shared


@dataclass
class Watched(Toy):
    asked: list = field(default_factory=list)
    threads: set = field(default_factory=set)

    def compute(self, block):
        self.threads.add(threading.get_ident())
        return super().compute(block)

    def precise_enough(self, total, blocks):
        self.asked.append(blocks)
        return super().precise_enough(total, blocks)


@pytest.mark.parametrize("threads", [None, 1, 2, 7, 100])
def test_blocks_merge_in_order_whatever_the_threads(threads):
    finished = run_blocks(Toy(pause=0.0005), threads=threads)
    assert holds(finished, 40)
    assert finished.stopped_by == "end"


def test_a_job_without_blocks_gives_its_start():
    assert holds(run_blocks(Toy(blocks=0)), 0)


@pytest.mark.parametrize("cores", [1, 3])
def test_threads_default_to_the_cores_that_the_process_may_use(monkeypatch, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)), raising=False)
    run_blocks(job := Watched(pause=0.001))
    assert len(job.threads) == cores


def test_one_block_needs_no_thread_and_no_library():
    run_blocks(job := Watched(blocks=1), threads=8)
    assert job.threads == {threading.get_ident()}
    program = "import sys, toy_job, faultsim.running as r; r.run_blocks(toy_job.Toy(1)); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parent, text=True).split()
    assert not {"tqdm", "filelock", "cloudpickle", "distributed", "multiprocessing"} & set(loaded)


def test_precision_is_tested_at_fixed_boundaries_that_grow():
    one, many = (Watched(blocks=10**9, stride=3, enough=500) for _ in range(2))
    finished = run_blocks(one, threads=1)
    assert holds(run_blocks(many, threads=4), finished.blocks)
    assert finished.stopped_by == "precision"
    assert one.asked == many.asked
    assert (one.asked[0], one.asked[-1]) == (3, finished.blocks)
    assert one.asked[-2] < 500 <= one.asked[-1]
    assert all(b % 3 == 0 and a * 1.1 <= b <= max(a + 3, a * 1.2) for a, b in pairwise(one.asked))


def test_few_blocks_are_computed_ahead_of_a_slow_merge(tmp_path):
    class SlowMerge(Toy):
        def merge(self, *arguments):
            time.sleep(0.02)
            super().merge(*arguments)

    run_blocks(job := SlowMerge(blocks=10**9, enough=3, log=tmp_path / "log"), threads=2)
    assert len(job.processes("block")) <= 3 + 8


@pytest.mark.parametrize("seconds", [0, 0.03])
def test_a_time_budget_stops_at_a_stride_and_can_be_replayed(seconds):
    job = Toy(blocks=10**9, stride=7)
    finished = run_blocks(job, seconds=seconds)
    assert finished.stopped_by == "seconds"
    assert finished.blocks in range(7, 10**9, 7)
    assert holds(finished, finished.blocks)
    replay = run_blocks(job, blocks=finished.blocks)
    assert holds(replay, finished.blocks)
    assert replay.stopped_by == "blocks"


def test_a_replay_passes_the_precision_but_not_the_end():
    assert holds(run_blocks(Toy(enough=2), blocks=30), 30)
    finished = run_blocks(Toy(stride=7), blocks=1000)
    assert holds(finished, 40)
    assert finished.stopped_by == "end"


def test_jobs_share_a_time_budget_evenly(monkeypatch):
    clock = [0]
    monkeypatch.setattr(call.time, "monotonic", lambda: clock[0])

    class OneSecondABlock(Toy):
        def compute(self, block):
            clock[0] += 1
            return super().compute(block)

    with shared({"seconds": 32, "threads": 1}, jobs=4) as run, shared(run) as inner:
        counts = [run_blocks(OneSecondABlock(blocks), **inner).blocks for blocks in (2, 99, 99, 99, 99)]
    assert counts == [2, 10, 10, 10, 1]


def test_several_jobs_replay_with_a_count_each():
    with shared({"blocks": [3, 5]}) as run:
        assert holds(run_blocks(Toy(), **run), 3)
        assert holds(run_blocks(Toy(), **run), 5)
        with pytest.raises(InputError, match="one count a job"):
            run_blocks(Toy(), **run)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_in_a_block_reaches_the_caller_and_ends_the_threads(threads):
    class Failing(Watched):
        def compute(self, block):
            return {"values": super().compute(block)["values"] + 1 / (block - 9)}

    with pytest.raises(ZeroDivisionError):
        run_blocks(Failing(10**9), threads=threads)
    for thread in threading.enumerate():
        if thread.name == "faultsim":
            thread.join(10)
            assert not thread.is_alive()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads is 0"),
        ({"threads": 10**6}, "past the limit"),
        ({"executor": "tcp://127.0.0.1:8786"}, "give a dask.distributed.Client"),
        ({"checkpoint": True}, "path of a file"),
        ({"checkpoint": ""}, "path of a file"),
        ({"progress": "yes"}, "progress is 'yes'"),
        ({"seconds": -1}, "seconds is -1"),
        ({"seconds": float("nan")}, "seconds is nan"),
        ({"blocks": 0}, "blocks is 0"),
        ({"blocks": []}, r"blocks is \[\]"),
        ({"blocks": 6}, "multiple of 4"),
        ({"blocks": [4, 8]}, "one job"),
        ({"blocks": 4, "seconds": 1}, "leave out seconds"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        run_blocks(Toy(stride=4), **options)


def test_an_unknown_option_is_a_type_error_and_none_is_the_default():
    with pytest.raises(TypeError, match="'thread'"):
        run_blocks(Toy(), thread=2)
    nothing = dict.fromkeys(["threads", "executor", "checkpoint", "progress", "seconds", "blocks"])
    assert holds(run_blocks(Toy(), **nothing), 40)


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("stream", "wanted", "long", "shown"),
    [
        (Terminal, None, True, True),
        (Notebook, None, True, True),
        (Terminal, None, False, False),
        (io.StringIO, None, True, False),
        (Terminal, False, True, False),
        (io.StringIO, True, False, True),
    ],
)
def test_the_bar_is_shown_to_those_who_watch_a_long_run(monkeypatch, capsys, stream, wanted, long, shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1000)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", screen := stream())
    run_blocks(Toy(), progress=wanted)
    text = screen.getvalue()
    assert ("20.0k/40.0k" in text and "presentations/s" in text and "<00:0" in text) if shown else not text
    assert not capsys.readouterr().out
