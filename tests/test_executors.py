"""The same bits from every kind of worker."""

import multiprocessing
import os
import signal
import socket
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from small_campaign import NET, X, after_block, bits, campaign, expected
from toy_job import Toy, holds

import faultsim as fs
from faultsim import InputError, WorkerError
from faultsim.running import connect, executors, parcel, run_blocks


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        connect(cluster.scheduler_address) as client,
    ):
        client.amm.stop()  # Every two seconds it drops the copies of idle workers, which would blur the counts below.
        yield client


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        yield pool


class Relay(Executor):
    """An executor of a kind that faultsim does not know, which notes what it is given."""

    def __init__(self, inner):
        self.inner, self.tasks = inner, []

    def submit(self, function, *arguments):
        self.tasks.append(arguments)
        return self.inner.submit(function, *arguments)


@pytest.fixture
def relay(pool):
    return Relay(pool)


@pytest.fixture
def thread_pool():
    with ThreadPoolExecutor(3) as pool:
        yield pool


@pytest.fixture(params=["thread_pool", "pool", "relay", "client"])
def executor(request):
    return request.getfixturevalue(request.param)


def test_the_bits_are_those_of_a_plain_loop_and_no_worker_unpacks_the_job_twice(executor, tmp_path):
    job = Toy(blocks=300, data=lambda: "only cloudpickle can send this", pause=0.001, log=tmp_path / "log")
    assert holds(run_blocks(job, executor=executor), 300)
    workers = set(job.processes("block")) - {os.getpid()}
    assert sorted(job.processes("unpacked")) == sorted(workers)
    assert bool(workers) != isinstance(executor, ThreadPoolExecutor)


def test_an_endless_job_stops_and_resumes(executor, tmp_path):
    job = Toy(blocks=10**9, stride=5, enough=100)
    assert holds(run_blocks(job, executor=executor, seconds=0, checkpoint=tmp_path / "run"), 5)
    assert holds(run_blocks(job, executor=executor, checkpoint=tmp_path / "run"), run_blocks(job).blocks)


def test_an_error_in_a_block_reaches_the_caller(executor):
    with pytest.raises(ValueError, match="non-negative"):
        run_blocks(Toy(seed=-1), executor=executor)


def test_quick_blocks_go_in_batches_and_few_batches_are_in_flight(relay):
    blocks = range(2000)
    for block, _ in zip(blocks, executors.parts_from_executor(Toy(2000), blocks, relay, threads=2), strict=True):
        assert len({batch for *_, batch in relay.tasks if batch.stop > block}) <= 2 * executors.BATCHES_AHEAD
    assert len(relay.tasks) < 200


def test_batches_are_sized_by_time_and_by_bytes():
    small, large = {"sums": np.zeros(1)}, {"sums": np.zeros(2**19)}
    assert executors.next_size(parcel.Batch([small] * 10, 0.125), seconds=0.25) == 20
    assert executors.next_size(parcel.Batch([small] * 10, 5.0), seconds=0.25) == 1
    assert executors.next_size(parcel.Batch([small] * 10, 0.0), seconds=0.25) == 40
    assert executors.next_size(parcel.Batch([large] * 10, 0.125), seconds=0.25) == 2


def test_a_worker_that_lacks_the_job_is_sent_it(relay, monkeypatch):
    submit = relay.submit
    monkeypatch.setattr(
        relay, "submit", lambda *task: submit(*task) if relay.tasks else submit(*task[:2], None, task[3])
    )
    assert holds(run_blocks(Toy(), executor=relay, threads=1), 40)


def test_a_pool_gets_the_job_through_a_file_that_is_removed(pool, monkeypatch):
    relay = Relay(pool)
    monkeypatch.setattr(executors, "ProcessPoolExecutor", Relay)
    run_blocks(Toy(), executor=relay)
    (path,) = {source for _, source, _ in relay.tasks}
    assert not path.parent.exists()


def test_a_job_that_cannot_travel_is_refused(pool):
    with pytest.raises(InputError, match="cannot be sent"):
        run_blocks(Toy(data=threading.Lock()), executor=pool)


def test_a_worker_with_another_version_refuses():
    with pytest.raises(WorkerError, match=r"not 0\.0\.1"):
        parcel.compute_batch(parcel.Parcel(b"", "0.0.1"), range(1))


@dataclass
class Fatal(Toy):
    def compute(self, block):
        if block == 20:
            os.kill(os.getpid(), signal.SIGKILL)
        return super().compute(block)


def test_a_broken_pool_is_reported_and_the_checkpoint_kept(tmp_path):
    with ProcessPoolExecutor(1) as pool, pytest.raises(WorkerError, match="lost its workers"):
        run_blocks(Fatal(), executor=pool, checkpoint=tmp_path / "run")
    assert holds(run_blocks(Toy(), checkpoint=tmp_path / "run"), 40)


def test_a_large_job_reaches_each_dask_worker_once_and_both_work(client, tmp_path):
    def arrivals():
        return sum(client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log)).values())

    before = arrivals()
    job = Toy(blocks=200, data=np.zeros(2 * 10**6), pause=0.005, log=tmp_path / "log")
    assert holds(run_blocks(job, executor=client), 200)
    assert len(set(job.processes("block"))) == len(job.processes("unpacked")) == 2
    assert arrivals() - before == 1  # One worker has it from the scheduler, and the other from that worker.


def test_a_real_campaign_on_a_process_pool(pool):
    assert bits(campaign(executor=pool)) == expected()


def test_a_real_campaign_on_a_dask_cluster(client):
    assert bits(campaign(executor=client)) == expected()


def test_a_precision_and_a_sweep_on_a_dask_cluster(client):
    here, there = (campaign(passes=10**9, precision=0.002, **run) for run in ({"threads": 1}, {"executor": client}))
    assert here.stopped_by == there.stopped_by == "precision"
    assert bits(here) == bits(there)
    assert bits(fs.sweep(NET, X, fs.Uniform(0.1), executor=client)) == bits(fs.sweep(NET, X, fs.Uniform(0.1)))


def kill_midway(client, patch, victims):
    client.wait_for_workers(2)
    doomed = set(list(client.run(os.getpid).values())[:victims])
    after_block(patch, 3, lambda: [os.kill(pid, signal.SIGKILL) for pid in doomed])
    return doomed


def test_a_real_campaign_outlives_a_dask_worker(client, monkeypatch):
    whole = expected()
    doomed = kill_midway(client, monkeypatch, victims=1)
    assert bits(campaign(executor=client)) == whole
    client.wait_for_workers(2)
    assert not doomed & set(client.run(os.getpid).values())


def test_a_job_outlives_all_the_dask_workers_that_held_it(client, monkeypatch, tmp_path):
    doomed = kill_midway(client, monkeypatch, victims=2)
    job = Toy(blocks=100, pause=0.005, log=tmp_path / "log")
    assert holds(run_blocks(job, executor=client), 100)
    workers = set(job.processes("block"))
    assert workers - doomed
    assert len(job.processes("unpacked")) == len(set(job.processes("unpacked")))


def test_no_address_means_no_client():
    with connect(None) as client:
        assert client is None


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tcp://127.0.0.1:port", "http://127.0.0.1:1"])
def test_a_malformed_address_is_refused(address):
    pytest.importorskip("distributed")
    with pytest.raises(InputError, match="tcp://HOST:PORT"), connect(address):
        pass


def test_an_address_without_a_scheduler_is_refused():
    pytest.importorskip("distributed")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(WorkerError, match="no Dask scheduler answers"), connect(address, timeout=0.2):
            pass
