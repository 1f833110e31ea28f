"""The route in force, the mission on board, and how far along both the aircraft is.

Progress is read from PX4's echo of its target, since MISSION_CURRENT lags by up to a second.
"""

import math
from collections.abc import Sequence

from overfly.flight.budget import Point
from overfly.flight.rolling import Rolling, Waypoint

SAME_M = 0.1
ECHO_M = 0.3
NEAR_MISS_M = 4.0
OVERRUN_M = 0.7
APPROACH_M = 0.3
HEIGHT_ACCEPTED_M = 0.8  # PX4's NAV_MC_ALT_RAD
FASTEST_CLIMB_MPS = 3.0


def same(a: Point, b: Point) -> bool:
    return math.dist(a, b) < SAME_M


def agreement(a: Sequence[Point], b: Sequence[Point]) -> int:
    """How many leading points two lists share."""
    pairs = list(zip(a, b, strict=False))
    return next((i for i, pair in enumerate(pairs) if not same(*pair)), len(pairs))


def seconds_to_pass(position: Point, waypoint: Waypoint, speed_mps: float) -> float:
    """The soonest that PX4 could accept the waypoint. 0 or less: it may have done so already."""
    level_m = math.dist(position[:2], waypoint.point[:2]) - waypoint.radius_m
    rise_m = abs(waypoint.point[2] - position[2]) - HEIGHT_ACCEPTED_M
    return max(level_m / speed_mps, rise_m / FASTEST_CLIMB_MPS)


class Course:
    def __init__(self) -> None:
        self.route: list[Point] = []  # what is left of it
        self.passed = 0  # points taken off its front, ever
        self.onboard: Rolling | None = None
        self.cursor = 0  # the waypoint on board that is being flown to; one past the last on reaching that
        self.behind: Point | None = None  # the last corner passed, if PX4 is flying the line from it
        self._closest_m = math.inf  # to the waypoint being flown to
        self._furthest_m = 0.0  # from it, before the aircraft came round to it

    @property
    def waypoints(self) -> tuple[Waypoint, ...]:
        """Those on board that are still to come."""
        return self.onboard.waypoints[self.cursor :] if self.onboard else ()

    @property
    def corners(self) -> tuple[Waypoint, ...]:
        """Those of them that are not vias, which lie on the straight way to the next."""
        return tuple(waypoint for waypoint in self.waypoints if not waypoint.via)

    @property
    def corners_passed(self) -> int:
        return (
            sum(not waypoint.via for waypoint in self.onboard.waypoints[: self.cursor]) if self.onboard else 0
        )

    def meant_m(self, height_m: float) -> float:
        """The nearest to that height above the ground that the present leg is meant to have."""
        if not self.onboard:
            return height_m
        heights_m = [self.onboard.start_m, *(waypoint.above_m for waypoint in self.onboard.waypoints)]
        ends_m = [end_m for end_m in heights_m[self.cursor : self.cursor + 2] if end_m is not None]
        return min(max(height_m, min(ends_m)), max(ends_m)) if ends_m else height_m

    @property
    def covered(self) -> tuple[Point, ...]:
        """The route, as far as the mission on board still has it."""
        return self.onboard.covers[max(self.corners_passed, self.onboard.takeoff) :] if self.onboard else ()

    def load(self, rolling: Rolling | None) -> None:
        self.onboard, self.cursor, self.behind = rolling, 0, None
        self._closest_m, self._furthest_m = math.inf, 0.0

    def rejoin(self, cursor: int) -> None:
        """PX4 is flying to that waypoint, from wherever the aircraft was left, and may have missed it."""
        self.advance(cursor)
        self.behind, self._closest_m, self._furthest_m = None, math.inf, math.inf

    def drop(self, point: Point) -> None:
        if self.route and same(self.route[0], point):
            del self.route[0]
            self.passed += 1

    def advance(self, cursor: int) -> None:
        while self.onboard and self.cursor < min(cursor, len(self.onboard.waypoints)):
            waypoint = self.onboard.waypoints[self.cursor]
            if waypoint.via:
                self._furthest_m = math.inf
            else:
                if self.onboard.takeoff <= self.corners_passed < len(self.onboard.covers):
                    self.drop(self.onboard.covers[self.corners_passed])
                self.behind = waypoint.point
            self.cursor, self._closest_m = self.cursor + 1, math.inf

    def follow(self, target: Point) -> bool:
        """Take PX4's new target. False if that is no waypoint of the mission on board."""
        waypoints = self.onboard.waypoints if self.onboard else ()
        misses_m = {
            i: abs(point[2] - target[2])
            for i, (point, *_) in enumerate(waypoints)
            if math.dist(point[:2], target[:2]) < ECHO_M
        }
        # Heights are matched loosely, as PX4 moves them with home and tells us of that late.
        if ahead := [(round(miss_m), i) for i, miss_m in misses_m.items() if i >= self.cursor and miss_m < 2]:
            self.advance(min(ahead)[1])
        return min(misses_m.values(), default=math.inf) < 2

    def overrun(self, position: Point) -> bool:
        """Whether the aircraft is leaving a waypoint that it has just missed. PX4 1.18 does not turn back for
        it, but flies on along the leg's line for ever. It does turn back for a new mission's first
        waypoint, which therefore cannot be missed until it has been approached.
        """
        if not self.waypoints:
            return False
        point, radius_m, *_ = self.waypoints[0]
        away_m = math.dist(position, point)
        if self.behind is None and self._closest_m == math.inf:
            self._furthest_m = max(self._furthest_m, away_m)
            if away_m > self._furthest_m - APPROACH_M:
                return False
        self._closest_m = min(self._closest_m, max(away_m, radius_m))
        return self._closest_m < radius_m + NEAR_MISS_M and away_m > self._closest_m + OVERRUN_M

    def settled(self, position: Point, velocity: Point) -> bool:
        """Whether the aircraft is out of the corner and on its leg, so that an upload will not bend it."""
        if not self.waypoints:
            return True
        (x0, y0, _), (x1, y1, _) = self.behind or position, self.corners[0].point
        length_m = math.hypot(x1 - x0, y1 - y0)
        if length_m < 1:
            return True
        east, north = (x1 - x0) / length_m, (y1 - y0) / length_m
        along_m = (position[0] - x0) * east + (position[1] - y0) * north
        across_m = (position[0] - x0) * north - (position[1] - y0) * east
        onward_mps = velocity[0] * east + velocity[1] * north
        drift_mps = velocity[0] * north - velocity[1] * east
        on_line = along_m > 25 or (along_m >= 0 and abs(across_m) < 0.7)
        return on_line and onward_mps > -0.5 and abs(drift_mps) < 0.6
