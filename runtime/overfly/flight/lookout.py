"""Holds the mission on board against the ground as it is now known, from where the aircraft now is.

That changes when the rangefinder finds something, when the pilot hands the aircraft back somewhere else, and
when legs that were too far off to get vias of their own come near.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from overfly.flight.budget import Point
from overfly.flight.rolling import Rules, Waypoint

SAMPLE_M = 2.0
MOST_SAMPLES = 1000
NEAR_S = 5.0
LOW_SHARE, FAR_SHARE = 0.94, 0.88  # of the lowest altitude; a new mission keeps to more than either
PERIL_SHARE = 0.85
NOISE_M, REGAIN = 0.2, 0.04  # a height that is low already need only get better, at this gradient
UNSAFE_SHARE = 0.04  # under the height that is safe whatever the unsounded ground
HIGH_SHARE, HIGH_M = 0.08, 0.6
HIGH_AFTER_S = 3.0


class Sighting(NamedTuple):
    low_soon: bool = False
    low_later: bool = False
    high: bool = False
    peril: bool = False  # so low, so soon, that the climb cannot wait for the end of a corner


def look_ahead(position: Point, meant_m: float, waypoints: Sequence[Waypoint], rules: Rules) -> Sighting:
    """`position` is above home, and `meant_m` the height above the ground that it should have."""
    assert rules.ground
    points = np.array([position, *(waypoint.point for waypoint in waypoints)])
    return_m = max(points[-1, 2], rules.budget.return_height_m)
    path = np.vstack([points, [*points[-1, :2], return_m], [*rules.airspace.home_xy, return_m]])
    reached_m = np.cumsum([0.0, *np.hypot(*np.diff(path[:, :2], axis=0).T)])
    along_m = np.linspace(0, reached_m[-1], min(math.ceil(reached_m[-1] / SAMPLE_M), MOST_SAMPLES) + 1)
    x_m, y_m, height_m = (np.interp(along_m, reached_m, axis) for axis in path.T)
    above_m = height_m - rules.ground.height_m(x_m, y_m)

    low_m, speed_mps = rules.band_m[0], rules.budget.motion.speed_mps
    near = along_m <= NEAR_S * speed_mps
    least_m = np.minimum(
        np.where(near, LOW_SHARE, FAR_SHARE) * low_m, above_m[0] - NOISE_M + REGAIN * along_m
    )
    safe_m = np.broadcast_to(rules.ground.safe_m(x_m, y_m), height_m.shape)
    spare_m = height_m - safe_m
    unsafe = spare_m < np.minimum(-UNSAFE_SHARE * low_m, spare_m[0] - NOISE_M + REGAIN * along_m)
    low = ((above_m < least_m) | unsafe) & (height_m < rules.ground.ceiling_m - 0.1)

    soon = min(int(np.searchsorted(along_m, HIGH_AFTER_S * speed_mps)), len(along_m) - 1)
    meant = [meant_m, *(rules.meant(waypoint)[2] for waypoint in waypoints)]
    meant_m = float(np.interp(along_m[soon], reached_m[:-2], meant))
    room_m = max(HIGH_SHARE * meant_m, HIGH_M) / (2 if rules.guessed else 1)
    high = along_m[soon] < reached_m[-3] and min(above_m[soon] - meant_m, spare_m[soon]) > room_m
    peril = (low & near & (above_m < PERIL_SHARE * low_m)).any()
    return Sighting(bool(low[near].any()), bool(low[~near].any()), bool(high), bool(peril))
