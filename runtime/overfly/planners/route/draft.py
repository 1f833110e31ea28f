"""A first route, for annealing to improve: a lawnmower that flies only the stretches of its rows that pay.

Over scattered spots the stretches shrink to points and this is a nearest-neighbour tour. Over stripes they
follow the stripes, and where everything is worth a look they are whole rows.
"""

import math

import numpy as np

from overfly.arrays import Floats, kernel
from overfly.planners.motion import Pace
from overfly.planners.route.swath import Ground


def draft(
    ground: Ground, start: Floats, height_m: float, angles: Floats, pace: Pace, goal: float, limit_s: float
) -> tuple[Floats, float]:
    """Points [point, (x, y)] that see `goal`, or the most that fits `limit_s`, and the price of that.

    Rows are tried in each direction of `angles`. The points take no account of the airspace.
    """
    rows, columns = np.nonzero(ground.worth)
    cells = np.column_stack(
        [
            ground.west_m + (columns + 0.5) * ground.cell_m - start[0],
            ground.south_m + (rows + 0.5) * ground.cell_m - start[1],
            ground.worth[rows, columns],
        ]
    )
    swath_m = 2 * (ground.across * height_m - ground.side_margin_m)
    drafts = [_draft(cells, float(angle), swath_m, pace, goal, limit_s) for angle in angles]
    points, _, price = max(drafts, key=lambda option: option[1])
    return points + start[:2], price


@kernel
def _draft(
    cells: Floats, angle: float, swath_m: float, pace: Pace, goal: float, limit_s: float
) -> tuple[Floats, float, float]:
    """(points, worth a second, price). `cells` is [cell, (x, y, worth)], with the start at the origin."""
    cos, sin = math.cos(angle), math.sin(angle)
    along, across = cells[:, 0] * cos + cells[:, 1] * sin, cells[:, 1] * cos - cells[:, 0] * sin
    step_m = swath_m / 2
    first_m, side_m = along.min(), across.min()
    count = int((across.max() - side_m) / swath_m) + 1
    side_m -= (count * swath_m - (across.max() - side_m)) / 2
    lanes = np.zeros((count, int((along.max() - first_m) / step_m) + 1))
    for i in range(len(cells)):
        lanes[min(int((across[i] - side_m) / swath_m), count - 1), int((along[i] - first_m) / step_m)] += (
            cells[i, 2]
        )

    step_s = step_m * pace.level
    hop_s = 2 * step_s + 1.5 * pace.corner_s[len(pace.corner_s) * 2 // 3]
    richest = float(lanes.max())
    cheap, dear = step_s / richest, 1e4 * step_s / richest
    for _ in range(11):
        price = math.sqrt(cheap * dear)
        stretches = _paying(lanes, price, step_s, hop_s)
        flying_s = (stretches[:, 2] - stretches[:, 1]).sum() * step_s + len(stretches) * 1.5 * hop_s
        if stretches[:, 3].sum() >= goal or flying_s > limit_s:
            dear = price
        else:
            cheap = price
    stretches = _paying(lanes, dear, step_s, hop_s)

    ends = np.empty((len(stretches), 2, 2))  # [stretch, end, (x, y)]
    for i in range(len(stretches)):
        v = side_m + (stretches[i, 0] + 0.5) * swath_m
        for end in range(2):
            u = first_m + (stretches[i, 1 + end] + 0.5 - end) * step_m
            ends[i, end, 0], ends[i, end, 1] = u * cos - v * sin, u * sin + v * cos
    points, worth, time_s = _chain(ends, stretches[:, 3], pace, hop_s - 2 * step_s, limit_s)
    return points, min(worth, goal) / (time_s + 1.0), dear


@kernel
def _paying(lanes: Floats, price: float, step_s: float, hop_s: float) -> Floats:
    """[stretch, (lane, first step, end step, worth)]: those that earn more than they and a hop cost."""
    found = np.empty((lanes.size // 2 + len(lanes), 4))
    count = 0
    for lane in range(len(lanes)):
        first, end, earned, best = 0, 0, 0.0, 0.0
        for step in range(lanes.shape[1] + 1):
            earned += price * lanes[lane, step] - step_s if step < lanes.shape[1] else -np.inf
            if earned > best:
                end, best = step + 1, earned
            if earned <= 0 or earned < best - hop_s:
                if best > hop_s:
                    found[count, 0], found[count, 1], found[count, 2] = lane, first, end
                    found[count, 3] = lanes[lane, first:end].sum()
                    count += 1
                first, earned, best = step + 1, 0.0, 0.0
    return found[:count]


@kernel
def _chain(
    ends: Floats, worths: Floats, pace: Pace, turn_s: float, limit_s: float
) -> tuple[Floats, float, float]:
    """Always the nearest stretch next, for as long as the time lasts: (points, worth, seconds)."""
    points = np.empty((2 * len(ends), 2))
    flown = np.zeros(len(ends), np.bool_)
    x, y, count, worth, time_s = 0.0, 0.0, 0, 0.0, 0.0
    while time_s < limit_s and not flown.all():
        best, entry, best_m2 = 0, 0, np.inf
        for i in range(len(ends)):
            for end in range(2):
                away_m2 = (ends[i, end, 0] - x) ** 2 + (ends[i, end, 1] - y) ** 2
                if away_m2 < best_m2 and not flown[i]:
                    best, entry, best_m2 = i, end, away_m2
        flown[best] = True
        worth += worths[best]
        time_s += turn_s
        for end in (entry, 1 - entry):
            time_s += math.hypot(ends[best, end, 0] - x, ends[best, end, 1] - y) * pace.level
            x, y = ends[best, end, 0], ends[best, end, 1]
            points[count, 0], points[count, 1] = x, y
            count += 1
    return points[:count], worth, time_s
