"""The block runner, through which every verb does its work."""

from .call import shared
from .cluster import connect
from .job import Job, Sums
from .options import RunOptions
from .runner import Finished, run_blocks

__all__ = ["Finished", "Job", "RunOptions", "Sums", "connect", "run_blocks", "shared"]
