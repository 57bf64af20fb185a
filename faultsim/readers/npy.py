"""The header of a .npy array, which the readers of models and of tables check before they load it."""

from typing import IO, Any

import numpy as np
from numpy.lib import format as npy


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The declared shape and type. The file is left at the first value."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read(file)
    return shape, dtype
