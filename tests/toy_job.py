"""A job without kernels, whose sum shows any change in the order of merging."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faultsim.running import Job


@dataclass
class Toy(Job):
    blocks: int = 40
    stride: int = 1
    seed: int = 0
    data: object = None
    enough: float = np.inf
    pause: float = 0.0
    log: Path | None = None

    def identity(self):
        return {"data": self.data, "seed": self.seed, "precision": self.enough}

    def compute(self, block):
        self.note(f"block {block}")
        if self.pause:
            time.sleep(self.pause * (block % 3))
        rng = np.random.default_rng([self.seed, block])
        return {"values": rng.normal(size=8) * 10.0 ** rng.integers(-8, 8, size=8)}

    def work(self, blocks):
        return 1000 * blocks

    def start(self):
        return {"sum": np.zeros(8), "count": np.zeros((), np.int64)}

    def merge(self, total, block, part):
        assert block == total["count"]
        total["sum"] = total["sum"] + part["values"]
        total["count"] += 1

    def precise_enough(self, total, blocks):
        return blocks >= self.enough

    def __setstate__(self, state):
        vars(self).update(state)
        self.note("unpacked")

    def note(self, event):
        if self.log:
            with self.log.open("a") as file:
                file.write(f"{os.getpid()} {event}\n")

    def processes(self, event):
        """The process of each logged event of this kind."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [int(line.split()[0]) for line in lines if line.split()[1] == event]


def holds(finished, blocks, seed=0):
    """Whether the total is, bit for bit, that of a plain loop over so many blocks."""
    expected = np.zeros(8)
    for block in range(blocks):
        expected += Toy(seed=seed).compute(block)["values"]
    total = finished.total
    return finished.blocks == total["count"] == blocks and total["sum"].tobytes() == expected.tobytes()
