"""How high the ground is above home: by the terrain file, by the rangefinder, or else level with it.

A rangefinder alone cannot see ahead, so from before take-off every mission also clears the highest that the
unsounded ground can be. With a file, it changes nothing until it finds the ground clearly elsewhere, and can
only raise the route: over a crop, a tree, or where the file or the barometer is wrong.
"""

import math
from collections import deque
from typing import Any

import numpy as np
import shapely

from overfly.autopilot.vehicle import Vehicle
from overfly.flight.budget import Point
from overfly.flight.relief import Relief
from overfly.flight.sounding import GAP_S, Sounder, Sounding, beam_end
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.sensing.camera import Camera, Pose

# A difference that counts: this, or that share of the range. PX4's height wanders by up to 1 m.
NOTICED_M, NOTICED_SHARE = 1.5, 0.04
FALL_M, FALL_SHARE = 1.5, 0.12  # likewise for lower ground, where there is no hurry
QUICK_RISE, QUICK_S = 0.5, 2.0  # a smaller share of it counts if it comes this quickly, as no drift does
MOST_DOUBTED_M = 30.0
TRUSTED_M, TRUSTED_S = 25.0, 5.0  # how far ahead a slope is taken to go on
MOST_FALL_SHARE = 0.03  # of the lowest altitude: how far it descends to ground that is only guessed
KEPT_SHARE = 0.8  # of the lowest altitude, over the highest that the ground can be
STRAY_M, STRAY_SHARE = 0.4, 0.04  # more, since PX4 strays under a leg and cuts its corners
LOST_SHARE = 1.1  # of the lowest altitude: a rangefinder that loses the ground from any lower is at fault
ECHO_SHARE = 0.9  # of the range at which it lost the ground: how far down no echo means no ground
STATED_SHARE = 0.5  # of the reach that it states: the least that a sound one has, over a crop in sunlight
USEFUL_REACH = LOST_SHARE / STATED_SHARE  # times the lowest altitude; one that states less is for landing
NO_ECHO_S = 0.5
HOME_MOVED_M = 10.0
AROUND_M = 20.0
FRESH_S = 1.0
SILENT_S = 5.0
BLIND_SHARE = 2.0  # of the lowest altitude: with no readings, it goes home before the cone lifts it higher
CLOSE_SHARE = 0.8
FUTILE_CLIMB_M = 15.0
UNDER_CEILING_M = 1.0
TURNING_BACK_M = 2.0  # what the ground may still rise by while the aircraft turns for home
TOO_HIGH = "ground too high for the fence"
SILENT = "rangefinder silent"

_STENCIL = np.array([(east, north) for east in (-1.0, 0.0, 1.0) for north in (-1.0, 0.0, 1.0)]).T


class Ground:
    def __init__(self, mission: Mission, site: Site) -> None:
        self._site, self._terrain, self._low_m = site, site.terrain, mission.flight.altitude_m[0]
        self._blind_m = min(BLIND_SHARE * self._low_m, mission.flight.altitude_m[1])
        self._trusted_m = max(TRUSTED_M, TRUSTED_S * mission.flight.speed_mps)
        self._home_xy: tuple[float, float] | None = None
        self._home_m = 0.0  # in the file's datum
        self.ceiling_m = math.inf  # PX4 drops a mission that goes through its own
        self._stated_reach_m = 0.0  # the rangefinder's own word, which outlasts a silence of the link
        self._relief: Relief | None = None  # with a file, of what the ground differs from it by
        self._no_echo_s = self._beyond_reach_s = -math.inf
        self._forget()

    @property
    def uneven(self) -> bool:
        """Until it is, every height is above home, and none of this is used."""
        return self._terrain is not None or self.guessed

    @property
    def guessed(self) -> bool:
        """Whether all that is known of it is from the rangefinder."""
        useful = self._stated_reach_m >= USEFUL_REACH * self._low_m
        return self._terrain is None and self._relief is not None and (useful or self.sounded)

    @property
    def ranged(self) -> bool:
        """Whether the rangefinder has a say in it."""
        return self.guessed or self.sounded

    def step(self, vehicle: Vehicle, fence_ceiling_m: float) -> None:
        """PX4's ceiling is above home, and 0 if it has none."""
        self.ceiling_m = fence_ceiling_m - UNDER_CEILING_M if fence_ceiling_m > 0 else math.inf
        if vehicle.home_xy and vehicle.home_xy != self._home_xy:
            self.set_home(vehicle.home_xy)
        if not (self._home_xy and vehicle.position and vehicle.payload.reach_m):
            return
        self._stated_reach_m = max(self._stated_reach_m, vehicle.payload.reach_m)
        if self._relief is None:
            around = (self._site.flyable | shapely.Point(self._home_xy)).envelope.buffer(AROUND_M)
            self._relief = Relief(around.bounds)
            self._relief.add(*self._home_xy, 0.0)
        if sounding := self._sounder.hear(vehicle):
            self._learn(self._relief, sounding, vehicle.position[2])
        elif self.guessed and vehicle.payload.no_echo_s > self._no_echo_s + NO_ECHO_S:
            self._no_echo_s = vehicle.payload.no_echo_s
            self._learn_from_no_echo(self._relief, vehicle)

    def set_home(self, home_xy: tuple[float, float]) -> None:
        if self._home_xy and math.dist(home_xy, self._home_xy) > HOME_MOVED_M:
            self._forget()
        self._home_xy = home_xy
        self._home_m = float(self._terrain.height_m(*home_xy)) if self._terrain else 0.0

    def silent(self, now_s: float, position: Point) -> bool:
        """Whether the rangefinder says nothing new, though the ground should be within its reach."""
        latest = self._sounder.latest
        if latest is None:
            return math.dist(position[:2], self._home_xy or position[:2]) > TRUSTED_M
        if self._outranged(latest) and self.above(position)[2] >= ECHO_SHARE * self._reach_m:
            self._beyond_reach_s = now_s
        return now_s - max(latest.time_s, self._beyond_reach_s) > SILENT_S

    def fault(self, position: Point, silent: bool) -> str | None:
        """Why the ground cannot be followed by the rangefinder."""
        if silent and self.safe_m(*position[:2]) - self.height_m(*position[:2]) > self._blind_m:
            return SILENT
        if self._futile:
            return "rangefinder blocked"
        if self._sounder.doubted_m > MOST_DOUBTED_M:
            return "rangefinder not believed"
        needed_m = position[2] - self.above(position)[2] + self._low_m + TURNING_BACK_M
        rising = needed_m > self._low_m + TURNING_BACK_M + NOTICED_M
        return TOO_HIGH if rising and needed_m > self.ceiling_m else None

    def height_m(self, x_m: Any, y_m: Any) -> Any:
        """To fly by: where it is in doubt, it errs upwards. Takes numbers or arrays."""
        if not (self._relief and self.ranged):
            return self._filed_m(x_m, y_m)
        if self._terrain:
            return self._filed_m(x_m, y_m) + np.maximum(self._relief.top_m(x_m, y_m), 0.0)
        return self._relief.guess_m(x_m, y_m, self._trusted_m, MOST_FALL_SHARE * self._low_m)

    def safe_m(self, x_m: Any, y_m: Any) -> Any:
        """The least height above home that is safe there even if the guess is wrong."""
        if not (self._relief and self.guessed):
            return -math.inf
        kept_m = KEPT_SHARE * self._low_m + max(STRAY_M, STRAY_SHARE * self._low_m)
        return self._relief.highest_m(x_m, y_m) + kept_m

    def above(self, point: Point) -> Point:
        """A point whose height is above home, with its height above the ground."""
        x_m, y_m, height_m = point
        return (x_m, y_m, height_m - float(self.height_m(x_m, y_m))) if self.uneven else point

    def under(self, camera: Camera, pose: Pose, time_s: float) -> Pose:
        """A camera's pose above home, as one above the likeliest plane of the ground in its view."""
        if not self.uneven:
            return pose
        x_m, y_m = pose[:2]
        ground_m = east = north = 0.0
        if self._relief and self.ranged:
            ground_m, east, north = self._relief.plane(x_m, y_m)
            if self._terrain or not self.sounded:
                ground_m, east, north = float(self._relief.top_m(x_m, y_m)), 0.0, 0.0
            if (latest := self._sounder.latest) and abs(time_s - latest.time_s) < FRESH_S:
                ground_m = latest.measured_m - float(self._filed_m(latest.x_m, latest.y_m))
                ground_m += east * (x_m - latest.x_m) + north * (y_m - latest.y_m)
        if self._terrain:
            height_m = pose.height_m - float(self._filed_m(x_m, y_m))
            step_m = max(min(camera.footprint_m(height_m)) / 3, 1.0)
            filed_m = self._filed_m(x_m + step_m * _STENCIL[0], y_m + step_m * _STENCIL[1])
            east, north = (_STENCIL @ filed_m / (6 * step_m)).tolist()
            ground_m += float(filed_m.mean())
        return pose.over(ground_m, east, north)

    def _filed_m(self, x_m: Any, y_m: Any) -> Any:
        return self._terrain.height_m(x_m, y_m) - self._home_m if self._terrain else 0.0 * x_m

    def _forget(self) -> None:
        self._sounder, self._relief = Sounder(), None
        self._reach_m = 0.0  # the longest range that it has measured
        self._lately: deque[tuple[float, float]] = deque(maxlen=100)  # times, and what the ground differed by
        self._close: tuple[float, float] | None = None  # since it has been too close: the height, the time
        self.sounded = False  # the rangefinder has found the ground elsewhere than was thought
        self.rise_m = 0.0  # the most that it has found the ground higher by, since then
        self._futile = False  # climbing has not taken it away from whatever the rangefinder sees

    def _outranged(self, last: Sounding) -> bool:
        """Whether it lost the ground at the end of its reach. One that lost it any nearer is dead."""
        least_m = ECHO_SHARE * self._reach_m, STATED_SHARE * self._stated_reach_m, LOST_SHARE * self._low_m
        return last.range_m >= max(least_m)

    def _learn_from_no_echo(self, relief: Relief, vehicle: Vehicle) -> None:
        latest = self._sounder.latest
        if not (latest and self._outranged(latest) and self._no_echo_s > latest.time_s + NO_ECHO_S):
            return
        if end := beam_end(vehicle, self._no_echo_s, ECHO_SHARE * latest.range_m):
            relief.add_under(*end)

    def _learn(self, relief: Relief, sounding: Sounding, height_m: float) -> None:
        x_m, y_m, measured_m, believed_m, range_m, time_s = sounding
        differs_m = believed_m - float(self._filed_m(x_m, y_m))
        if self._sounder.doubted_m and relief.agrees(x_m, y_m, differs_m + measured_m - believed_m):
            self._sounder.confirm()
        relief.add(x_m, y_m, differs_m)
        self._reach_m = max(self._reach_m, range_m)
        self._lately.append((time_s, differs_m))
        risen_m = differs_m - min(then_m for then_s, then_m in self._lately if time_s - then_s <= QUICK_S)
        noticed_m = max(NOTICED_M, NOTICED_SHARE * range_m)
        self.sounded |= not -max(FALL_M, FALL_SHARE * range_m) < differs_m < noticed_m
        self.sounded |= min(differs_m, risen_m) > QUICK_RISE * noticed_m
        if self.sounded:
            self.rise_m = max(self.rise_m, measured_m - float(self._filed_m(x_m, y_m)))

        if range_m >= CLOSE_SHARE * self._low_m:
            self._close = None
            return
        since_m = self._close[0] if self._close and time_s - self._close[1] < GAP_S else height_m
        self._close = min(since_m, height_m), time_s
        self._futile |= height_m - since_m > self._low_m + FUTILE_CLIMB_M
