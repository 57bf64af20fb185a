"""Tables of numbers, from files as people save them."""

from .datasets import Dataset, load_dataset, random_inputs
from .loading import load_table

__all__ = ["Dataset", "load_dataset", "load_table", "random_inputs"]
