"""Large arrays kept in a nameless temporary file, and read like any other.

A camera sees a few hundred rows of a mosaic at a time. The rest need not stay in memory, which a board that
tests itself shares with the flight.
"""

import mmap
import tempfile
from typing import Any

import numpy as np
from numpy.typing import NDArray


def paged(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only copy, which takes memory only for the parts that have been read."""
    with tempfile.TemporaryFile() as file:
        file.write(np.ascontiguousarray(array).data)
        file.flush()
        return np.ndarray(array.shape, array.dtype, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def page_out(*arrays: NDArray[Any]) -> None:
    """Give back the memory of what has been read. They can be read again."""
    for array in arrays:
        if isinstance(array.base, mmap.mmap):
            array.base.madvise(mmap.MADV_DONTNEED)
