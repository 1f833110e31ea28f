"""A quick model of what a whole walk of looks gains, for annealing to ask thousands of times.

Images are taken to add information to the cells in view and to no others. Point readings of a Gaussian
process say little anywhere but through correlation, so they are followed exactly, on a sample of the cells.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel

NONE = np.empty((0, 0), np.float32)


class Sketch(NamedTuple):
    weight: Floats  # [cell] for images: the chance of interest times the uncertainty
    unit: float  # of gain: one cell's weight for images, and all that there is to gain for points
    # Images. A cell is left with 1 / (1 + all that is added to it) of its uncertainty.
    cells: Ints  # [pose, k]
    added: Floats  # [pose, k]; a 0 ends the list
    # Points.
    among: Floats  # [pose, pose]: covariance of the values there
    across: Floats  # [pose, cell]: their covariance with each cell, times the root of its chance
    noise_var: float


class Workspace(NamedTuple):
    """A Cholesky factorisation of the last walk, so that only the steps after a change are worked again."""

    walk: Ints
    known: Ints  # [1]: how many of its steps
    lower: Floats  # [step, step], transposed
    spread: Floats  # [step, cell]
    information: Floats  # [cell]


def of_images(cells: Ints, added: Floats, weight: Floats) -> Sketch:
    weight = np.ascontiguousarray(weight, np.float32).ravel()
    return Sketch(
        weight,
        float(weight @ weight / (weight.sum() + 1e-30)) + 1e-30,
        cells,
        added,
        np.empty((0, 0)),
        NONE,
        0.0,
    )


def of_points(among: Floats, across: Floats, variance: Floats, chance: Floats, noise_var: float) -> Sketch:
    total = float(variance @ chance) + 1e-30
    across = np.ascontiguousarray(across * np.sqrt(chance), np.float32)
    # The floor keeps a place that was read without noise from dividing rounding errors by each other.
    noise_var = max(noise_var, 1e-6 * float(among.diagonal().max()))
    among = np.array(among, np.float64, order="C")
    return Sketch(np.empty(0, np.float32), total, np.empty((0, 0), np.int32), NONE, among, across, noise_var)


@kernel
def information(
    covariance: Floats, cells: Ints, weights: Floats, noise_var: Floats, slots: Ints
) -> tuple[Ints, Floats]:
    """`cells` and `added` for a Kalman filter's sensor, taking each reading by itself."""
    readings, k = cells.shape[1:]
    seen, added = (
        np.zeros((len(slots), readings * k), np.int32),
        np.zeros((len(slots), readings * k), np.float32),
    )
    shared = np.empty(k)
    for pose, slot in enumerate(slots):
        count = 0
        for reading in range(readings):
            variance = noise_var[slot, reading]
            for i in range(k):
                shared[i] = 0.0
                if weights[slot, reading, i]:
                    for j in range(k):
                        shared[i] += (
                            weights[slot, reading, j]
                            * covariance[cells[slot, reading, i], cells[slot, reading, j]]
                        )
                    variance += weights[slot, reading, i] * shared[i]
            for i in range(k):
                if shared[i]:
                    cell, drop = cells[slot, reading, i], shared[i] ** 2 / variance
                    seen[pose, count], added[pose, count] = (
                        cell,
                        drop / max(covariance[cell, cell] - drop, 1e-6 * drop),
                    )
                    count += 1
    return seen, added


@kernel
def workspace(sketch: Sketch, steps: int) -> Workspace:
    return Workspace(
        np.empty(steps, np.int64),
        np.zeros(1, np.int64),
        np.empty((steps, steps)),
        np.empty((steps, sketch.across.shape[1]), np.float32),
        np.ones(len(sketch.weight), np.float32),
    )


@kernel
def look_along(sketch: Sketch, work: Workspace, walk: Ints, steps: int, gains: Floats) -> None:
    """Fill `gains` [step]. It must be the same array from one call to the next."""
    if len(sketch.among):
        _points(sketch, work, walk, steps, gains)
        return
    known = work.information
    known[:] = 1
    for step in range(steps):
        pose, gain = walk[step], np.float32(0)
        for k in range(sketch.cells.shape[1]):
            cell, added = np.uint32(sketch.cells[pose, k]), sketch.added[pose, k]
            if added == 0:
                break
            before = known[cell]
            known[cell] = before + added
            gain += sketch.weight[cell] * added / (before * (before + added))
        gains[step] = gain


@kernel
def _points(sketch: Sketch, work: Workspace, walk: Ints, steps: int, gains: Floats) -> None:
    first = 0
    while first < min(steps, work.known[0]) and walk[first] == work.walk[first]:
        first += 1
    lower, spread = work.lower, work.spread
    solved = np.empty(steps + 1)
    for step in range(first, steps):
        pose = work.walk[step] = walk[step]
        for j in range(step + 1):
            solved[j] = sketch.among[pose, walk[j]]
        row, variance = spread[step], solved[step] + sketch.noise_var
        for i in range(len(row)):
            row[i] = sketch.across[pose, i]
        for j in range(step):
            share = lower[j, step] = solved[j] * lower[j, j]
            variance -= share * share
            column, rest = lower[j, j + 1 : step], solved[j + 1 : step]
            for i in range(len(rest)):
                rest[i] -= share * column[i]
            earlier, part = spread[j], np.float32(share)
            for i in range(len(row)):
                row[i] -= part * earlier[i]
        lower[step, step] = 1 / math.sqrt(max(variance, sketch.noise_var))
        scale = np.float32(lower[step, step])
        for i in range(len(row)):
            row[i] *= scale
        gains[step] = _squares(row)
    work.known[0] = steps


@kernel
def _squares(values: Floats) -> float:
    even = odd = np.float32(0)
    for i in range(len(values) // 2):
        even += values[2 * i] ** 2
        odd += values[2 * i + 1] ** 2
    return float(even + odd + (values[-1] ** 2 if len(values) % 2 else 0))
