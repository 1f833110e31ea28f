"""How long PX4 takes to fly a route.

PX4 slows for a corner to the speed at which it can round it within the waypoint's acceptance radius, and wins
a little back by cutting it. Turns of up to about 30° are free at 5 m/s. The constants are fitted to a
quadrotor with PX4's default limits and a radius of 5 m.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, kernel

CORNER_STEPS = 64
EASING_S = 2.5  # a change of height takes this much longer than its rate says
SHORTEST_M = 12.0  # PX4 slows for a shorter leg
RECOVERY_M = 48.0  # the length of leg over which a corner's whole cost is paid


class Pace(NamedTuple):
    """`Motion` in the form that kernels take: seconds a metre, and seconds lost in a corner."""

    level: float
    up: float
    down: float
    corner_s: Floats  # by the sine of half the turn, in even steps from 0 to 1


@dataclass(frozen=True)
class Motion:
    speed_mps: float
    climb_mps: float = 3.0
    descent_mps: float = 1.5

    @cached_property
    def pace(self) -> Pace:
        half_sine = np.linspace(1e-9, 1, CORNER_STEPS + 1)
        speed = self.speed_mps
        corner_mps = np.minimum(speed, np.sqrt(7.5 * np.sqrt(1 - half_sine**2) / half_sine))
        lost = 1 - corner_mps / speed
        corner_s = np.minimum(lost * (3.5 + 5.0 * lost), 0.4 + 0.8 * speed)
        return Pace(1.01 / speed, 1 / self.climb_mps, 1 / self.descent_mps, np.append(corner_s, corner_s[-1]))

    def times(self, points: Floats) -> Floats:
        """Seconds from the first of [point, (x, y, height)] to each."""
        return _times(np.ascontiguousarray(points, np.float64), self.pace)

    def takeoff_s(self, height_m: float) -> float:
        """From arming. PX4 climbs its first 10 m slowly."""
        return 3.0 + 0.9 * min(height_m, 10.0) + max(height_m - 10.0, 0.0) / self.climb_mps

    def return_s(self, distance_m: float, height_m: float, return_height_m: float = 30.0) -> float:
        """PX4's return to launch, until disarmed: up to the return height, across at 5 m/s, and down."""
        top_m = max(height_m, return_height_m)
        climb_s = (top_m - height_m) / self.climb_mps + 2.0 * (top_m > height_m)
        return climb_s + distance_m / 4.9 + 4.0 + top_m / self.descent_mps + 15.0


@kernel
def leg_s(points: Floats, a: int, b: int, pace: Pace) -> float:
    level_m = math.sqrt((points[b, 0] - points[a, 0]) ** 2 + (points[b, 1] - points[a, 1]) ** 2)
    rise_m = points[b, 2] - points[a, 2]
    # The waypoint is not passed until its height is reached, and PX4 eases into that.
    vertical_s = max(rise_m * pace.up, -rise_m * pace.down)
    return max(level_m * pace.level, vertical_s + min(vertical_s, EASING_S))


@kernel
def corner_s(points: Floats, a: int, b: int, c: int, pace: Pace) -> float:
    in_x, in_y = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
    out_x, out_y = points[c, 0] - points[b, 0], points[c, 1] - points[b, 1]
    in_m, out_m = math.sqrt(in_x**2 + in_y**2), math.sqrt(out_x**2 + out_y**2)
    if in_m * out_m < 1e-6:
        return 0.0
    cosine = (in_x * out_x + in_y * out_y) / (in_m * out_m)
    step = CORNER_STEPS * math.sqrt(min(max(0.5 - 0.5 * cosine, 0.0), 1.0))
    below = int(step)
    turn_s = pace.corner_s[below] + (step - below) * (pace.corner_s[below + 1] - pace.corner_s[below])
    # Corners close together share their braking. But PX4 is always ready to stop at the next waypoint, so
    # a short leg to that slows it even with no turn.
    apart = min(max(in_m, out_m) / RECOVERY_M, 1.0)
    return turn_s * apart + max(0.1 * (SHORTEST_M - out_m), 0.0)


@kernel
def _times(points: Floats, pace: Pace) -> Floats:
    times = np.zeros(len(points))
    for i in range(1, len(points)):
        times[i] = times[i - 1] + leg_s(points, i - 1, i, pace)
        if i > 1:
            times[i] += corner_s(points, i - 2, i - 1, i, pace)
    return times
