"""Coarser copies of a raster, for work whose cost must not follow the number of cells."""

import numpy as np

from overfly.arrays import Floats, Mask, kernel


def pool(values: Floats | Mask, block: int) -> Floats:
    """float32 sums over squares of `block` cells, from the first row and column."""
    values = np.ascontiguousarray(values, np.float32)
    return values if block == 1 else _pool(values, block)


@kernel
def _pool(values: Floats, block: int) -> Floats:
    rows, columns = values.shape
    sums = np.zeros((-(-rows // block), -(-columns // block)), np.float32)
    line = np.empty(columns, np.float32)
    for i in range(len(sums)):
        line[:] = 0
        for row in range(i * block, min((i + 1) * block, rows)):
            for column in range(columns):
                line[column] += values[row, column]
        for j in range(sums.shape[1]):
            for column in range(j * block, min((j + 1) * block, columns)):
                sums[i, j] += line[column]
    return sums
