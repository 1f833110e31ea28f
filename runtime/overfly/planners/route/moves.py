"""The changes that annealing tries on a route.

A move rewrites the waypoints `first` to `end` (exclusive). It lists what takes their place in `order`, as
indices into `points`; new waypoints go in spare slots past the route's end, two apart so that they never look
like neighbours. Each returns (first, end, the length of `order`), with a length of -1 if it does not apply.
"""

import math

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.planners.route.swath import Ground

SPARE_SLOTS = 5
NO_MOVE = (0, 0, -1)


@kernel
def propose(
    points: Floats,
    count: int,
    fixed: int,
    order: Ints,
    ground: Ground,
    looks: Ints,
    wanted: Ints,
    band_m: tuple[float, float],
) -> tuple[int, int, int]:
    """`wanted` holds the flat indices of cells worth seeing, and the first `fixed` waypoints stay."""
    kind = np.random.random()
    if kind < 0.12 or count == fixed:
        return _visit(points, count, fixed, order, ground, looks, wanted, band_m[1])
    i = _pick(fixed, count)
    step_m = ground.across * band_m[1] * math.exp(-3.0 * np.random.random()) * 1.5
    if kind < 0.42:
        _shifted(points, i, count + 1, step_m, band_m)
        order[0] = count + 1
        return i, i + 1, 1
    if kind < 0.50 and i + 1 < count:
        _shifted(points, i, count + 1, step_m, band_m)
        for axis in range(2):
            points[count + 3, axis] = points[i + 1, axis] + points[count + 1, axis] - points[i, axis]
        points[count + 3, 2] = points[i + 1, 2]
        order[0], order[1] = count + 1, count + 3
        return i, i + 2, 2
    if kind < 0.56:
        _between(points, i - 1, i, count + 1, np.random.random())
        _shifted(points, count + 1, count + 1, step_m, band_m)
        order[0] = count + 1
        return i, i, 1
    if kind < 0.62:
        return i, min(i + 1 + int(3 * np.random.random() ** 3), count), 0
    if kind < 0.66 and i + 1 < count:
        _between(points, i, i + 1, count + 1, np.random.random())
        _shifted(points, count + 1, count + 1, step_m, band_m)
        order[0] = count + 1
        return i, i + 2, 1
    if kind < 0.72:  # slide along the leg before or after, which leaves that leg's line as it is
        other = i + 1 if i + 1 < count and np.random.random() < 0.5 else i - 1
        _between(points, i, other, count + 1, 0.25 * np.random.standard_normal())
        points[count + 1, 2] = points[i, 2]
        order[0] = count + 1
        return i, i + 1, 1
    if kind < 0.86:
        return _reverse(points, count, fixed, order, i)
    return _relocate(points, count, fixed, order, i)


@kernel
def _pick(first: int, end: int) -> int:
    return first + int(np.random.random() * (end - first))


@kernel
def _apart(points: Floats, a: int, b: int) -> float:
    return math.sqrt((points[a, 0] - points[b, 0]) ** 2 + (points[a, 1] - points[b, 1]) ** 2)


@kernel
def _shifted(points: Floats, source: int, slot: int, step_m: float, band_m: tuple[float, float]) -> None:
    points[slot, 0] = points[source, 0] + step_m * (2 * np.random.random() - 1)
    points[slot, 1] = points[source, 1] + step_m * (2 * np.random.random() - 1)
    height_m = points[source, 2]
    if band_m[0] < band_m[1] and np.random.random() < 0.4:
        height_m += step_m * (2 * np.random.random() - 1)
    points[slot, 2] = min(max(height_m, band_m[0]), band_m[1])


@kernel
def _between(points: Floats, a: int, b: int, slot: int, share: float) -> None:
    for axis in range(3):
        points[slot, axis] = points[a, axis] + share * (points[b, axis] - points[a, axis])


@kernel
def _detour(points: Floats, count: int, before: int, head: int, tail: int) -> float:
    """Extra metres to fly from waypoint `before` to `head`, and on from `tail` to the next waypoint."""
    extra_m = _apart(points, before, head)
    if before + 1 < count:
        extra_m += _apart(points, tail, before + 1) - _apart(points, before, before + 1)
    return extra_m


@kernel
def _visit(
    points: Floats,
    count: int,
    fixed: int,
    order: Ints,
    ground: Ground,
    looks: Ints,
    wanted: Ints,
    height_m: float,
) -> tuple[int, int, int]:
    """Add a waypoint near a cell that no leg sees, on the leg from which it is the smallest detour."""
    if len(wanted) == 0:
        return NO_MOVE
    columns = looks.shape[1]
    best_row, best_column, best_worth = 0, 0, 0.0
    for _ in range(12):
        cell = wanted[_pick(0, len(wanted))]
        row, column = cell // columns, cell % columns
        if looks[row, column] == 0 and ground.worth[row, column] > best_worth:
            best_row, best_column, best_worth = row, column, ground.worth[row, column]
    if best_worth == 0:
        return NO_MOVE
    slot = count + 1
    points[slot, 0] = ground.west_m + (best_column + 0.5) * ground.cell_m
    points[slot, 1] = ground.south_m + (best_row + 0.5) * ground.cell_m
    points[slot, 2] = height_m
    _shifted(points, slot, slot, 0.7 * ground.across * height_m, (height_m, height_m))
    best, best_m = fixed - 1, np.inf
    for before in range(fixed - 1, count):
        extra_m = _detour(points, count, before, slot, slot)
        if extra_m < best_m:
            best, best_m = before, extra_m
    order[0] = slot
    return best + 1, best + 1, 1


@kernel
def _reverse(points: Floats, count: int, fixed: int, order: Ints, i: int) -> tuple[int, int, int]:
    """2-opt: cut the leg that ends at i and the best of a few others, and fly what is between backwards."""
    first, end, best_m = 0, 0, np.inf
    for _ in range(min(count // 3 + 1, 40)):
        j = _pick(fixed, count + 1)
        a, b = min(i, j), max(i, j)
        if b - a < 2:
            continue
        extra_m = _apart(points, a - 1, b - 1) - _apart(points, a - 1, a)
        if b < count:
            extra_m += _apart(points, a, b) - _apart(points, b - 1, b)
        if extra_m < best_m:
            first, end, best_m = a, b, extra_m
    if best_m == np.inf:
        return NO_MOVE
    for k in range(end - first):
        order[k] = end - 1 - k
    return first, end, end - first


@kernel
def _relocate(points: Floats, count: int, fixed: int, order: Ints, i: int) -> tuple[int, int, int]:
    """Or-opt: fly a run of waypoints from i somewhere else in the route, either way round."""
    end = min(i + int(math.exp(3.0 * np.random.random() ** 2)), count)
    best, backwards, best_m = 0, False, np.inf
    for _ in range(min(count // 3 + 1, 40)):
        before = _pick(fixed - 1, count)
        if i - 1 <= before < end:
            continue
        turned = np.random.random() < 0.5
        extra_m = _detour(points, count, before, end - 1 if turned else i, i if turned else end - 1)
        if extra_m < best_m:
            best, backwards, best_m = before, turned, extra_m
    if best_m == np.inf:
        return NO_MOVE
    run = end - i
    first, last = min(i, best + 1), max(end, best + 1)
    run_at, rest_at, rest_from = (0, run, first) if best < i else (last - end, 0, end)
    for k in range(run):
        order[run_at + k] = end - 1 - k if backwards else i + k
    for k in range(last - first - run):
        order[rest_at + k] = rest_from + k
    return first, last, last - first
