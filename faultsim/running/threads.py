"""Compute blocks on threads of this process.

The threads live for one run, so there is no pool to break in a fork or to share between callers. They are daemons,
unlike those of a ThreadPoolExecutor, so that Ctrl-C need not wait for one that is compiling a kernel.
"""

import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Event, Thread

from .job import Job, Sums

BLOCKS_AHEAD = 4  # for each thread: enough that one slow block idles no other thread
PATIENCE_SECONDS = 0.1  # for blocks that were begun and are no longer wanted

Reply = SimpleQueue[Sums | BaseException]


def parts_from_threads(job: Job, blocks: range, threads: int) -> Generator[Sums, None, None]:
    requests: SimpleQueue[tuple[int, Reply] | None] = SimpleQueue()
    over = Event()

    def request(block: int) -> Reply:
        reply: Reply = SimpleQueue()
        requests.put((block, reply))
        return reply

    def answer(block: int, reply: Reply, caught: type[BaseException]) -> None:
        try:
            reply.put(job.compute(block))
        except caught as error:
            reply.put(error)

    def serve() -> None:
        while (task := requests.get()) and not over.is_set():
            answer(*task, BaseException)

    upcoming = map(request, blocks)
    replies = deque(islice(upcoming, BLOCKS_AHEAD * threads))
    workers = [Thread(target=serve, name="faultsim", daemon=True) for _ in range(threads - 1)]
    try:
        for worker in workers:
            worker.start()
        while replies:
            # The caller computes too: waking it for every block would cost short jobs much of their gain.
            with suppress(Empty):
                while replies[0].empty() and (task := requests.get_nowait()):
                    answer(*task, Exception)  # Ctrl-C goes straight through
            part = replies.popleft().get()
            if isinstance(part, BaseException):
                raise part
            replies.extend(islice(upcoming, 1))
            yield part
    finally:
        over.set()
        for _ in workers:
            requests.put(None)
        give_up = time.monotonic() + PATIENCE_SECONDS
        for worker in filter(Thread.is_alive, workers):
            worker.join(give_up - time.monotonic())
