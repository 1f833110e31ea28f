"""From a downward rangefinder's readings to heights of the ground that may be flown by.

A wrong reading that is too short only makes the aircraft climb, but one that is too long would make it dive.
So the ground is believed at once when it rises, and with reluctance when it falls.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from overfly.autopilot.payload import Reading
from overfly.autopilot.vehicle import Vehicle
from overfly.sensing.camera import Pose

NEAREST_M = 1.0  # anything nearer is a leg, a drop on the lens or the take-off
MOST_TILT_RAD = math.radians(50)
GAP_S = 3.0
STEP_M = 2.0  # a change by more than this between two readings is no slope
SINK = 0.35  # the steepest that the ground is believed to fall
FORGOTTEN = 0.005  # of a step up, for each metre flown
SINK_MPS = 0.05  # in a hover, so that a barometer's drift is followed


class Sounding(NamedTuple):
    x_m: float
    y_m: float
    measured_m: float  # the ground, above home
    believed_m: float  # no lower than that
    range_m: float
    time_s: float


def beam_end(vehicle: Vehicle, time_s: float, range_m: float) -> tuple[float, float, float] | None:
    """The point that far along the beam. None if the pose is unknown, or the beam is too far from upright."""
    if (found := vehicle.pose(time_s, beyond_s=0.3)) is None:
        return None
    pose = Pose(*found)
    east, north, up = pose.rotation()[:, 2].tolist()
    if -up < math.cos(MOST_TILT_RAD):
        return None
    return pose.x_m + east * range_m, pose.y_m + north * range_m, pose.height_m + up * range_m


class Sounder:
    def __init__(self) -> None:
        self.latest: Sounding | None = None
        self._reading: Reading | None = None
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=3)
        self._stepped_up_m = 0.0  # as onto a canopy, from which it will step down again
        self.doubted_m = 0.0  # what it has stepped down by besides: a ditch, or a fault

    def hear(self, vehicle: Vehicle) -> Sounding | None:
        """A new one, if there is one."""
        reading, before = vehicle.payload.range, self._reading
        if reading is None or reading is before:
            return None
        self._reading = reading
        if before and reading.arrived_s - before.arrived_s > GAP_S:
            self._recent.clear()
        # A sensor that has stuck repeats itself, and a sound one that does has nothing new to say.
        if not vehicle.airborne or reading.value < NEAREST_M or (before and reading.value == before.value):
            return None
        if (end := beam_end(vehicle, reading.arrived_s, reading.value)) is None:
            return None
        self._recent.append(end)
        if len(self._recent) < 3:
            return None
        x_m, y_m, measured_m = (median(axis) for axis in zip(*self._recent, strict=True))
        believed_m = self._believe(x_m, y_m, measured_m, reading.arrived_s)
        self.latest = Sounding(x_m, y_m, measured_m, believed_m, reading.value, reading.arrived_s)
        return self.latest

    def confirm(self) -> None:
        """The latest measurement agrees with ground that is known, so no step is in doubt any more."""
        self.doubted_m = 0.0

    def _believe(self, x_m: float, y_m: float, measured_m: float, time_s: float) -> float:
        """A step down is believed only as far as it undoes a step up. Slopes beyond it are followed."""
        if (last := self.latest) is None:
            return measured_m
        moved_m, step_m = math.dist((x_m, y_m), last[:2]), measured_m - last.measured_m
        balance_m = max(self._stepped_up_m - FORGOTTEN * moved_m, 0.0) - self.doubted_m
        if abs(step_m) > STEP_M + SINK * moved_m:
            balance_m += step_m
        self._stepped_up_m, self.doubted_m = max(balance_m, 0.0), max(-balance_m, 0.0)
        sunk_m = SINK * moved_m + SINK_MPS * (time_s - last.time_s)
        return max(measured_m + self.doubted_m, last.believed_m - sunk_m)
