"""Simulated annealing of a route's waypoints: where they are, how many, and in what order.

It minimises flight time − price × worth seen. The price, in seconds per unit of worth, is steered as it runs
so that the route just reaches its goal, or else just fits the time that there is.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.planners.legs import crosses
from overfly.planners.motion import Pace, corner_s, leg_s
from overfly.planners.route.moves import SPARE_SLOTS, propose
from overfly.planners.route.swath import Ground, sweep

WAYPOINT_S = 0.15  # a small charge that keeps needless waypoints out of the uploads
ON_BOARD = 4  # waypoints
UPLOAD_S = 1.0  # a change to one of them must gain this much
MOST_ADDED = 64  # waypoints, in one run
LATE = 30.0  # a second past the limit costs this many more
STEER_EVERY = 50  # moves


class Aim(NamedTuple):
    goal: float  # the worth to see
    slack: float  # missing the goal by this much moves the price at full speed
    limit_s: float  # the time that there is
    price_range: tuple[float, float]
    band_m: tuple[float, float]  # heights that waypoints may take
    floor_m: float  # the route is charged for coming down to this height at its end
    home_xy: tuple[float, float]
    uploaded: bool = False  # the leading waypoints are on board, and each change to them needs an upload
    home_share: float = 1.0  # of the way home, that counts against the limit


class Result(NamedTuple):
    points: Floats
    time_s: float
    worth: float
    price: float


@kernel
def anneal(
    route: Floats,
    fixed: int,
    ground: Ground,
    walls: Floats,
    pace: Pace,
    aim: Aim,
    price: float,
    heat_s: float,
    moves: int,
    seed: int,
) -> Result:
    """`route` starts where the aircraft is, and its first `fixed` (1 or more) points stay as they are."""
    np.random.seed(seed)
    count = len(route)
    points = np.zeros((count + MOST_ADDED + 2 * SPARE_SLOTS, 3))
    points[:count] = route
    order, scratch = np.empty(len(points), np.int64), np.empty_like(points)
    old, new = np.empty(len(points) + 4, np.int64), np.empty(len(points) + 4, np.int64)
    kept = np.zeros(len(points), np.bool_)
    looks = np.zeros(ground.worth.shape, np.int16)
    wanted = np.flatnonzero(ground.worth > 0.1 * ground.worth.max())
    worth = 0.0
    for i in range(count - 1):
        worth += sweep(ground, looks, points, i, i + 1, 1)
    time_s = _time_s(points, np.arange(count), count, pace)
    # Where the route ends only matters once the battery is what ends it.
    homing = 1.0 if time_s + _home_s(points, count - 1, aim, pace) > 0.85 * aim.limit_s else 0.0
    # A change that costs this much time cannot win it back, so its swaths are not even looked at.
    hopeless_s = 4 * ground.across * aim.band_m[1] * pace.level + 8.0

    for move in range(moves):
        if move % STEER_EVERY == 0:
            spare = (0.99 * aim.limit_s - time_s - _home_s(points, count - 1, aim, pace)) / (
                0.02 * abs(aim.limit_s) + 1
            )
            push = min(max(min((aim.goal - worth) / aim.slack, spare), -1.0), 1.0)
            price = min(max(price * math.exp(0.004 * push), aim.price_range[0]), aim.price_range[1])
        first, end, length = propose(points, count, fixed, order, ground, looks, wanted, aim.band_m)
        grows = length - (end - first)
        if length < 0 or count + grows + 2 * SPARE_SLOTS > len(points):
            continue

        # Both versions of the stretch, with two waypoints either side for the corners.
        start, stop = max(first - 2, 0), min(end + 2, count)
        olds, news = stop - start, stop - start + grows
        for k in range(olds):
            old[k] = start + k
        for k in range(news):
            at = start + k
            new[k] = at if at < first else order[at - first] if at < first + length else at - grows
        extra_s = _time_s(points, new, news, pace) - _time_s(points, old, olds, pace)
        cost_s = extra_s + WAYPOINT_S * grows
        last = new[news - 1] if end == count else count - 1
        cost_s += _end_s(points, last, time_s + extra_s, aim, pace, homing)
        cost_s -= _end_s(points, count - 1, time_s, aim, pace, homing)
        if aim.uploaded and first <= ON_BOARD:
            cost_s += UPLOAD_S
        else:
            cost_s += heat_s * (1.02 - move / moves) * math.log(np.random.random() + 1e-300)
        if (grows <= 0 and cost_s > hopeless_s) or _blocked(points, new, news, walls):
            continue

        gained = _exchange(ground, looks, points, start, stop, new, news, kept, 1)
        if cost_s > price * gained:
            _exchange(ground, looks, points, start, stop, new, news, kept, -1)
            continue
        _rewrite(points, count, first, end, order, length, scratch)
        count, worth, time_s = count + grows, worth + gained, time_s + extra_s
    return Result(points[:count].copy(), time_s, worth, price)


@kernel
def _time_s(points: Floats, stretch: Ints, length: int, pace: Pace) -> float:
    total_s = 0.0
    for k in range(1, length):
        total_s += leg_s(points, stretch[k - 1], stretch[k], pace)
        if k > 1:
            total_s += corner_s(points, stretch[k - 2], stretch[k - 1], stretch[k], pace)
    return total_s


@kernel
def _home_s(points: Floats, last: int, aim: Aim, pace: Pace) -> float:
    away_m = math.hypot(points[last, 0] - aim.home_xy[0], points[last, 1] - aim.home_xy[1])
    return away_m * pace.level * aim.home_share


@kernel
def _end_s(points: Floats, last: int, time_s: float, aim: Aim, pace: Pace, homing: float) -> float:
    """What it costs to end at `last` after `time_s`: coming down, coming home, and being late."""
    home_s = _home_s(points, last, aim, pace)
    late_s = max(time_s + home_s - aim.limit_s, 0.0)
    return max(homing * home_s, (points[last, 2] - aim.floor_m) * pace.down) + LATE * late_s


@kernel
def _blocked(points: Floats, stretch: Ints, length: int, walls: Floats) -> bool:
    """The route starts inside the airspace, so it stays there as long as no new leg meets a wall."""
    for k in range(1, length):
        a, b = stretch[k - 1], stretch[k]
        if abs(a - b) != 1 and crosses(walls, points[a, 0], points[a, 1], points[b, 0], points[b, 1]):
            return True
    return False


@kernel
def _exchange(
    ground: Ground,
    looks: Ints,
    points: Floats,
    start: int,
    stop: int,
    new: Ints,
    news: int,
    kept: Mask,
    way: int,
) -> float:
    """Swap the legs that differ between waypoints `start` to `stop` and `new`; `way` -1 undoes it."""
    gained = 0.0
    kept[start:stop] = False
    for k in range(1, news):
        if abs(new[k] - new[k - 1]) == 1:
            kept[min(new[k], new[k - 1])] = True
        else:
            gained += sweep(ground, looks, points, new[k - 1], new[k], way)
    for i in range(start, stop - 1):
        if not kept[i]:
            gained += sweep(ground, looks, points, i, i + 1, -way)
    return gained


@kernel
def _rewrite(
    points: Floats, count: int, first: int, end: int, order: Ints, length: int, scratch: Floats
) -> None:
    moved = length if length == end - first else length + count - end
    for k in range(moved):
        for axis in range(3):
            scratch[k, axis] = points[order[k] if k < length else end + k - length, axis]
    for k in range(moved):
        for axis in range(3):
            points[first + k, axis] = scratch[k, axis]
