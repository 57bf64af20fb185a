"""The options that say how, not what, a verb computes."""

from os import PathLike
from typing import Any, TypedDict


class RunOptions(TypedDict, total=False):
    threads: int | None
    executor: Any
    checkpoint: str | PathLike[str] | None
    progress: bool | None
    seconds: float | None
    blocks: int | None
