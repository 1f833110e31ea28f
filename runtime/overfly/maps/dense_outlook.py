"""Looks ahead on a map with correlated cells.

A Gaussian's covariance does not depend on what is read, so imagined looks need no imagined readings. They
are kept as rows of a factor (see `lowrank`) beside the map's own covariance, which all copies share.
"""

import copy
from functools import cached_property, lru_cache

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.maps.lowrank import downdated, extend, workspace
from overfly.maps.measure import Measure, Measures, Sensor
from overfly.maps.process import PointProbe

_remembered = lru_cache(maxsize=8)(Measures)  # a view lasts one replan, and its sensor a whole mission


class DenseOutlook:
    """A look gains Σ worth · drop in variance, over the cells; with `relative`, the drop as a share.

    A share is of no less than `least_variance`: halving a rounding error is no gain.
    """

    def __init__(
        self, covariance: Floats, sensor: Sensor, worth: Floats | Mask, relative: bool, least_variance: float
    ) -> None:
        self.worth, self.relative = np.ascontiguousarray(worth, np.float64).ravel(), relative  # [cell]
        self.variance = covariance.diagonal().copy()  # [cell], after the imagined looks
        self._least = float(least_variance) if relative else 0.0
        self._sensor = sensor if isinstance(sensor, PointProbe) else _remembered(sensor)
        self._base = covariance
        self._factor: Floats = np.empty((0, len(covariance)))

    @cached_property
    def covariance(self) -> Floats:
        """[cell, cell], after the imagined looks. Read-only."""
        return downdated(self._base, self._factor) if len(self._factor) else self._base

    @property
    def remaining(self) -> Floats:
        """[cell]: the uncertainty after the imagined looks."""
        return np.maximum(self.variance, 0)

    def weighted(self, worth: Floats) -> "DenseOutlook":
        """A copy whose looks gain Σ worth · drop in `remaining`."""
        twin = copy.copy(self)
        twin.worth, twin.relative, twin._least = np.ascontiguousarray(worth, np.float64).ravel(), False, 0.0
        return twin

    def measures(self, poses: Floats) -> tuple[Measure, Ints]:
        """Measures with a leading axis, and the place on it of each of [pose, 3]."""
        return self._sensor.stack(np.ascontiguousarray(poses, np.float64))

    def gains(self, poses: Floats) -> Floats:
        return self.along(np.reshape(poses, (-1, 1, 3)))[:, 0]

    def along(self, paths: Floats) -> Floats:
        stack, slots = self._sensor.stack(np.ascontiguousarray(paths, np.float64).reshape(-1, 3))
        base, factor = self._base, self._factor
        if len(slots) * stack.cells.shape[1] * len(factor) > len(base) * (8 + len(factor) / 2):
            base, factor = downdated(base, factor), factor[:0]  # cheaper than correcting each reading
        slots = slots.reshape(np.shape(paths)[:2])
        return _along(base, factor, self.variance, self.worth, self._least, *stack, slots)

    def after(self, pose: Floats) -> "DenseOutlook":
        stack, slots = self._sensor.stack(np.array([pose], np.float64))
        twin = object.__new__(DenseOutlook)
        twin.__dict__.update(self.__dict__)
        twin.__dict__.pop("covariance", None)
        twin._factor, twin.variance = _after(self._base, self._factor, self.variance, *stack, slots[0])
        return twin


@kernel
def _drop(factor: Floats, first: int, end: int, drop: Floats) -> None:
    """The fall in each cell's variance that these rows bring."""
    drop[:] = 0
    while first + 3 <= end:
        a, b, c = factor[first], factor[first + 1], factor[first + 2]
        for i in range(len(drop)):
            drop[i] += a[i] * a[i] + b[i] * b[i] + c[i] * c[i]
        first += 3
    for j in range(first, end):
        a = factor[j]
        for i in range(len(drop)):
            drop[i] += a[i] * a[i]


@kernel
def _dot(a: Floats, b: Floats) -> float:
    """In four sums, which do not wait for each other."""
    p = q = r = s = 0.0
    quarter = len(a) // 4
    for i in range(quarter):
        p += a[4 * i] * b[4 * i]
        q += a[4 * i + 1] * b[4 * i + 1]
        r += a[4 * i + 2] * b[4 * i + 2]
        s += a[4 * i + 3] * b[4 * i + 3]
    for i in range(4 * quarter, len(a)):
        p += a[i] * b[i]
    return p + q + r + s


@kernel
def _copy_rows(source: Floats, target: Floats) -> None:
    for j in range(len(source)):
        for i in range(source.shape[1]):
            target[j, i] = source[j, i]


@kernel
def _after(
    covariance: Floats,
    taken: Floats,
    variance: Floats,
    cells: Ints,
    weights: Floats,
    noise_var: Floats,
    slot: int,
) -> tuple[Floats, Floats]:
    factor, order, scales, spreads = workspace(len(taken) + cells.shape[1], cells.shape[2], len(variance))
    _copy_rows(taken, factor)
    rank = extend(
        covariance, factor, len(taken), cells[slot], weights[slot], noise_var[slot], order, scales, spreads
    )
    drop = np.empty(len(variance))
    _drop(factor, len(taken), rank, drop)
    return factor[:rank], variance - drop


@kernel
def _along(
    covariance: Floats,
    taken: Floats,
    variance: Floats,
    worth: Floats,
    least: float,
    cells: Ints,
    weights: Floats,
    noise_var: Floats,
    slots: Ints,
) -> Floats:
    count, steps = len(variance), slots.shape[1]
    factor, order, scales, spreads = workspace(len(taken) + steps * cells.shape[1], cells.shape[2], count)
    _copy_rows(taken, factor)
    gains, drop, left = np.empty(slots.shape), np.empty(count), np.empty(count)
    first_price = worth / np.maximum(variance, least) if least > 0 else worth.copy()
    later_price = first_price.copy()
    for path in range(len(slots)):
        rank = len(taken)
        for step in range(steps):
            slot, before = slots[path, step], rank
            rank = extend(
                covariance, factor, rank, cells[slot], weights[slot], noise_var[slot], order, scales, spreads
            )
            _drop(factor, before, rank, drop)
            gains[path, step] = _dot(drop, later_price if step else first_price)
            if least > 0 and step + 1 < steps:
                was = left if step else variance
                for i in range(count):
                    drop[i] = was[i] - drop[i]
                for i in range(count):
                    left[i] = drop[i]
                    later_price[i] = worth[i] / max(drop[i], least)
    return gains
