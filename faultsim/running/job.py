"""What a verb hands to the runner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Sums = dict[str, NDArray[Any]]


class Job(ABC):
    """Work cut into short numbered blocks. How it is cut never depends on who runs it.

    A job is picklable, and `compute` may be called from several threads at once.
    """

    blocks: int
    """How many blocks there are."""

    unit: str = "presentations"
    """What `work` counts."""

    stride: int = 1
    """Stopping early is unbiased only after a multiple of this many blocks."""

    @abstractmethod
    def identity(self) -> Mapping[str, object]:
        """All that decides the result, by the names that users know ("network", "data", "fault", "seed", ...).

        Values are arrays, plain values, dataclasses, and sequences or mappings of them.
        """

    @abstractmethod
    def compute(self, block: int) -> Sums:
        """The sums of one block: a pure function of the job and ``block``."""

    @abstractmethod
    def work(self, blocks: int) -> int:
        """How much work the first ``blocks`` blocks hold."""

    @abstractmethod
    def start(self) -> Sums:
        """The total before any block."""

    def merge(self, total: Sums, block: int, part: Sums) -> None:
        """Add a block to the total, in place. Blocks arrive in order."""
        for name, values in part.items():
            total[name] += values

    def precise_enough(self, total: Sums, blocks: int) -> bool:
        """Whether to stop after ``blocks`` blocks. Asked only at boundaries fixed by the block number."""
        return False
