"""Kalman updates as low-rank factors: after some readings the covariance is P - UᵀU, a row of U a reading.

Noise is independent between readings, so they are taken one at a time and no matrix is ever inverted. The
inner loops run along whole rows, which the compiler turns into vector instructions.
"""

import math

import numpy as np

from overfly.arrays import Floats, Ints, kernel


@kernel
def add_rows(total: Floats, rows: Floats, which: Ints, scales: Floats, count: int) -> None:
    """total += Σ scales[j] * rows[which[j]], four at a pass because the stores are what takes the time."""
    j = 0
    while j + 4 <= count:
        a, b, c, d = rows[which[j]], rows[which[j + 1]], rows[which[j + 2]], rows[which[j + 3]]
        p, q, r, s = scales[j], scales[j + 1], scales[j + 2], scales[j + 3]
        for i in range(len(total)):
            total[i] += (p * a[i] + q * b[i]) + (r * c[i] + s * d[i])
        j += 4
    if j + 2 <= count:
        a, b, p, q = rows[which[j]], rows[which[j + 1]], scales[j], scales[j + 1]
        for i in range(len(total)):
            total[i] += p * a[i] + q * b[i]
        j += 2
    if j < count:
        a, p = rows[which[j]], scales[j]
        for i in range(len(total)):
            total[i] += p * a[i]


@kernel
def extend(
    covariance: Floats,
    factor: Floats,
    rank: int,
    cells: Ints,
    weights: Floats,
    noise_var: Floats,
    order: Ints,
    scales: Floats,
    spreads: Floats,
) -> int:
    """Append a look's rows to the first `rank` of `factor`, and return the new rank.

    `order` is 0, 1, 2 ... and `scales` is scratch, both as long as the factor. `spreads` receives the
    deviation of each new row's reading, given those before it. A reading without weights gets no row.
    """
    for i in range(len(cells)):
        at, weight = cells[i], weights[i]
        used = len(weight)
        while used and weight[used - 1] == 0:
            used -= 1
        if not used:
            continue
        variance = 0.0
        for k in range(used):
            for other in range(used):
                variance += weight[k] * weight[other] * covariance[at[k], at[other]]
        for j in range(rank):
            shared = 0.0
            for k in range(used):
                shared += weight[k] * factor[j, at[k]]
            scales[j] = shared
            variance -= shared * shared
        spreads[rank] = math.sqrt(max(variance, 0.0) + noise_var[i])
        scale = 1 / spreads[rank] if spreads[rank] > 0 else 0.0
        for j in range(rank):
            scales[j] *= -scale
        row, first, leading = factor[rank], covariance[at[0]], weight[0] * scale
        for cell in range(len(row)):
            row[cell] = leading * first[cell]
        if used > 1:
            own = scales[rank:]
            for k in range(1, used):
                own[k - 1] = weight[k] * scale
            add_rows(row, covariance, at[1:], own, used - 1)
        add_rows(row, factor, order, scales, rank)
        rank += 1
    return rank


@kernel
def workspace(rank: int, k: int, cells: int) -> tuple[Floats, Ints, Floats, Floats]:
    """`extend`'s factor, order, scales and spreads, for up to `rank` readings of `k` cells each."""
    return np.empty((rank, cells)), np.arange(rank).astype(np.int32), np.empty(rank + k), np.empty(rank)


@kernel
def _less_one(covariance: Floats, row: Floats) -> Floats:
    result = np.empty(covariance.shape)
    for i in range(len(row)):
        scale, before, after = row[i], covariance[i], result[i]
        for j in range(len(row)):
            after[j] = before[j] - scale * row[j]
    return result


def downdated(covariance: Floats, factor: Floats) -> Floats:
    """P - UᵀU, as a new read-only array, so that views of the old one stay true."""
    if len(factor) == 1:
        result = _less_one(covariance, factor[0])
    else:
        result = np.ascontiguousarray(-factor.T) @ factor
        result += covariance
    result.flags.writeable = False
    return result
