"""The heights at which to command waypoints, so that PX4's overshoot stays in the altitude band.

PX4 changes its level and its vertical speed over the same time, so the faster it is to fly, the longer a
climb or a descent goes on. And in a turn it steers for a point 5 m along the leg's line, even beyond the
waypoint: on a short, steep leg that point is far below it.
"""

import math
from collections.abc import Sequence

from overfly.flight.budget import Point
from overfly.flight.clearance import MARGIN_SPEED_MPS

HEADROOM_M = 2.0  # at 5 m/s PX4 overshoots a climb by up to 2.5 m, and the band must hold to 1 m
RUN_ON_S = 0.3  # more room for each m/s of cruise speed
NO_FOOTROOM_MPS = 4.0
DESCENT_M = 0.9
DIVE_M = 3.0  # the most that PX4 sinks before it is out of a turn
STEP_M = 2.0


def commanded_heights(points: Sequence[Point], band_m: tuple[float, float], speed_mps: float) -> list[float]:
    """For each point after the first, which is where the aircraft sets off from."""
    low_m, high_m = band_m
    ceiling_m = max(low_m, high_m - HEADROOM_M - RUN_ON_S * max(speed_mps - MARGIN_SPEED_MPS, 0.0))
    floor_m = low_m + RUN_ON_S * (speed_mps - NO_FOOTROOM_MPS)

    def dives(i: int) -> bool:
        drop_m, level_m = heights[i - 1] - heights[i], math.dist(points[i - 1][:2], points[i][:2])
        return 0 < drop_m < DIVE_M and level_m < max(STEP_M, 2 * drop_m) and heights[i] < low_m + DIVE_M

    heights = [points[0][2]]
    for i in range(1, len(points)):
        height_m = points[i][2]
        descends = points[i - 1][2] - height_m > DESCENT_M
        heights.append(min(max(height_m, floor_m) if descends else height_m, ceiling_m))
        if i > 1 and dives(i):
            heights[i] = max(heights[i], min(heights[i - 1], floor_m))
    for i in range(len(points) - 1, 1, -1):
        if dives(i):
            heights[i - 1] = heights[i]  # the leg before makes the descent
    return heights[1:]
