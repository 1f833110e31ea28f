"""The rolling mission: a few waypoints, a wait, a checked way home, and PX4's return.

Each one is complete, so that the aircraft is home in time if overfly is never heard from again. Each is also
sealed with a checksum of its waypoints, by which overfly knows its own mission after a restart, and knows
that someone has edited it. The seal is the low bits of the speed, which PX4 hands back unchanged.

A route's heights are above the ground, and a waypoint's above home. Over level ground they are the same.
"""

import math
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.autopilot.items import Item
from overfly.autopilot.wire import mavlink
from overfly.flight.budget import Budget, Point
from overfly.flight.clearance import MARGIN_SPEED_MPS, extra_margin_m
from overfly.flight.draping import Draped, Draper
from overfly.flight.ground import Ground
from overfly.flight.heights import commanded_heights
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame

WINDOW = 6  # waypoints; up to twice as many where they lie close together
WINDOW_S = 30.0
HOLD_S = 15.0
SLACK_S = 3.0  # a new mission fits by this much, so that noise does not soon make it overrun
LAST_RADIUS_M = 2.0  # PX4's return starts from wherever the last waypoint is accepted
HAIRPIN_M = 1.0
STRAIGHT_COSINE = 0.97
OVERSHOOT_S = 2.5
TIGHT_RADIUS_M = 1.0
SPUR_M, EDGE_SPUR_M = 2 * TIGHT_RADIUS_M, 2 * LAST_RADIUS_M
HIGHEST_M = 120.0  # above the ground: the usual legal limit
HEADROOM_M = 3.0
SEAL_MASK = 0xFFF  # changes the speed by under 0.05%


class Waypoint(NamedTuple):
    point: Point
    radius_m: float = LAST_RADIUS_M
    hold_s: float = 0.0
    above_m: float | None = None  # the height above the ground that it stands for; unknown after a restart
    via: bool = False  # it is there only to follow the ground


@dataclass(frozen=True)
class Rolling:
    waypoints: tuple[Waypoint, ...]
    takeoff: bool = False  # the first waypoint is the top of the take-off
    covers: tuple[Point, ...] = ()  # the route's points that the leading corners stand for, take-off first
    spent: bool = False  # the budget ends with them; the last may stop short of its point
    capped: bool = False  # it is spent only because going on over unsounded ground would take it too high
    start_m: float | None = None  # the height above the ground that the first leg was meant to begin at

    @property
    def hold_s(self) -> float:
        return sum(waypoint.hold_s for waypoint in self.waypoints)


class Outset(NamedTuple):
    """What a mission over uneven ground must know of the aircraft, besides its place."""

    height_m: float  # above home
    lead_m: float = 0.0  # how far it flies before it can make for a new waypoint


class Rules:
    """Builds and checks missions for one airspace."""

    def __init__(
        self, airspace: Airspace, band_m: tuple[float, float], budget: Budget, ground: Ground | None = None
    ) -> None:
        self.airspace, self.band_m, self.budget, self.ground = airspace, band_m, budget, ground
        self._draper = ground and Draper(ground, band_m, budget.motion.speed_mps)
        self.top: Point = (*airspace.home_xy, band_m[0])
        # PX4 can fly past a narrow waypoint, and then does not turn back for it.
        self._least_radius_m = min(TIGHT_RADIUS_M + extra_margin_m(budget.motion.speed_mps), LAST_RADIUS_M)

    @property
    def uneven(self) -> bool:
        return self.ground is not None and self.ground.uneven

    @property
    def guessed(self) -> bool:
        return self.ground is not None and self.ground.guessed

    def above(self, point: Point) -> Point:
        """A point whose height is above home, with its height above the ground."""
        return self.ground.above(point) if self.ground else point

    def meant(self, waypoint: Waypoint) -> Point:
        """The waypoint as a point of a route."""
        if not self.uneven:
            return waypoint.point
        return *waypoint.point[:2], waypoint.above_m or self.in_band(self.above(waypoint.point)[2])

    def fault(self, route: Floats) -> str | None:
        """What is wrong with a planner's route, if anything."""
        if route.ndim != 2 or route.shape[1] != 3 or not np.isfinite(route).all():
            return "is not a list of points"
        if ((route[:, 2] < self.band_m[0] - 0.01) | (route[:, 2] > self.band_m[1] + 0.01)).any():
            return "leaves the altitude band"
        return None if self.airspace.allows(route) else "leaves the field"

    def clear(self, rolling: Rolling) -> bool:
        """Whether every leg may be flown, the way home included: the search for that can come up empty."""
        return self.airspace.allows(np.array([*(waypoint.point for waypoint in rolling.waypoints), self.top]))

    def detour(self, start: Point, xy: tuple[float, float]) -> list[Point]:
        """The corners on the way from `start` to `xy`, at the height of `start`, or the band's nearest."""
        corners = self.airspace.path(start[:2], xy)[:-1].tolist()
        return [(x_m, y_m, self.in_band(start[2])) for x_m, y_m in corners]

    def build(
        self,
        start: Point,
        route: Sequence[Point],
        left_s: float,
        *,
        stop: Point | None,
        wait: bool,
        outset: Outset | None = None,
    ) -> Rolling:
        """The mission from `start`. `stop` is where to turn home if no waypoint fits; None on the ground.

        `wait` is whether to hold for more at the end of the route.
        """
        head = [start] if stop else [(*self.airspace.home_xy, 0.0), self.top]
        window = self._window(head[-1], route)
        outset = outset if stop else Outset(0.0)
        flown = self._cut(head, window, left_s - SLACK_S, outset)
        spent = flown != window
        capped = spent and self._too_high(self._and_home(head + window), outset)
        points = head + (flown or ([stop] if stop else []))
        surveyed = len(points) - 1
        points = self._and_home(points)

        hold_s = 0.0
        if flown and not spent and (wait or len(route) > len(window)):
            spare_s = left_s - SLACK_S - self._cost_s(points, outset)
            hold_s = float(min(max(math.floor(spare_s), 0), HOLD_S))
        points = self._stood_off(points, len(head))
        heights_m = commanded_heights(points, self.band_m, self.budget.motion.speed_mps)
        points[1:] = [(*point[:2], height_m) for point, height_m in zip(points[1:], heights_m, strict=True)]
        laid = self._laid(points, outset)
        path = np.array([*(place.point for place in laid), self.top])
        waypoints, corners = [], 0
        for i, (point, above_m, via) in enumerate(laid[1:], 1):
            radius_m = max(self._radius_m(*path[i - 1 : i + 2]), self._least_radius_m)
            if i == len(laid) - 1:
                radius_m = min(radius_m, LAST_RADIUS_M)
            corners += not via
            waits = corners == surveyed and not via
            waypoints.append(Waypoint(point, radius_m, hold_s if waits else 0.0, above_m, via))
        covers = (*head[1:], *window[: len(flown)])
        return Rolling(tuple(waypoints), stop is None, covers, spent, capped, points[0][2])

    def nudged(self, rolling: Rolling, target: Point | None) -> Rolling:
        """The mission, with its first point a centimetre off if that is PX4's present target.

        PX4 1.18 works out its corner speed anew only when its target changes, and would otherwise take the
        coming corner as if the old waypoint still followed it. Repeats of the point move with it, or the
        centimetre would be a leg straight down.
        """
        x_m, y_m, height_m = first = rolling.waypoints[0].point
        if (
            target is None
            or math.dist((x_m, y_m), target[:2]) > 0.05
            or round(height_m, 2) != round(target[2], 2)
        ):
            return rolling
        height_m = round(height_m, 2) + (0.01 if height_m < self.band_m[1] - 0.02 else -0.01)
        repeats = takewhile(lambda waypoint: math.dist(waypoint.point, first) < 0.05, rolling.waypoints)
        moved = [waypoint._replace(point=(x_m, y_m, height_m)) for waypoint in repeats]
        return replace(rolling, waypoints=(*moved, *rolling.waypoints[len(moved) :]))

    def planner_time_s(self, end: Point, left_s: float) -> float:
        """`left_s` for a planner, which prices only a stock, straight return from `end`."""
        home_xy, budget = self.airspace.home_xy, self.budget
        ours_s = self._cost_s(self._and_home([end]), None) / budget.pace
        theirs_s = budget.motion.return_s(math.dist(end[:2], home_xy), end[2])
        return max(0.0, (left_s - 2 * SLACK_S) / budget.pace - max(0.0, ours_s - theirs_s))

    def in_band(self, height_m: float) -> float:
        return min(max(height_m, self.band_m[0]), self.band_m[1])

    def _and_home(self, points: list[Point]) -> list[Point]:
        return points + self.detour(points[-1], self.airspace.home_xy)

    def _too_high(self, points: list[Point], outset: Outset | None) -> bool:
        """Whether clearing unsounded ground would take it through PX4's ceiling, or the legal one."""
        if not (self.ground and self.guessed):
            return False
        ceiling_m, lowered = self.ground.ceiling_m, points[:1]
        for x_m, y_m, above_m in points[1:]:  # a high pass that merely meets the ceiling is flown along it
            room_m = self.above((x_m, y_m, ceiling_m - HEADROOM_M))[2]
            lowered.append((x_m, y_m, min(above_m, max(room_m, self.band_m[0]))))
        return any(
            point[2] >= ceiling_m or self.above(point)[2] > max(HIGHEST_M, above_m + 1)
            for point, above_m, _ in self._laid(lowered, outset)[1:]
        )

    def _laid(self, points: list[Point], outset: Outset | None) -> list[Draped]:
        """`points` as they are commanded, up to where PX4's return is clear of the ground."""
        if not (self.ground and self._draper and self.uneven):
            return [Draped(point, point[2]) for point in points]
        x_m, y_m, above_m = points[0]
        height_m, lead_m = outset or Outset(float(self.ground.height_m(x_m, y_m)) + above_m or 0.01)
        last = self._draper.return_from(points[-1], self.airspace.home_xy, self.budget.return_height_m)
        start, rest = Draped((x_m, y_m, height_m), above_m), points[1:] + ([last] if last else [])
        return [start, *(self._draper.drape(start, rest, lead_m) if rest else [])]

    def _cost_s(self, points: list[Point], outset: Outset | None) -> float:
        return self.budget.cost_s(
            [place.point for place in self._laid(points, outset)], self.airspace.home_xy
        )

    def _stood_off(self, points: list[Point], first: int) -> list[Point]:
        """With those from `first` on moved in from the edge, wherever both their legs stay clear.

        The margin is enough along a leg, but a turn can use all of it. Unlike a tighter radius, this costs no
        time, and does not make PX4 likelier to miss the waypoint.
        """
        airspace, moved = self.airspace, np.array([*points, self.top])
        if not airspace.allows(moved[:1]):
            moved[0, :2] = airspace.nearest(moved[0])
        for i in range(first, len(points)):
            legs = moved[i - 1 : i + 2, :2].copy()
            legs[1] = airspace.stood_off(legs[1])
            if (legs[1] != moved[i, :2]).any() and airspace.allows(legs):
                moved[i, :2] = legs[1]
        for i in range(first, len(points) - 1):
            # PX4 accepts both ends of a short way back at once, and would set off from beyond the wrong one.
            before, tip, after = moved[i - 1 : i + 2, :2]
            back_m = math.dist(tip, after) if (tip - before) @ (after - tip) < 0 else math.inf
            spur = back_m < SPUR_M or (back_m < EDGE_SPUR_M and not self._roomy(after, SPUR_M))
            if spur and airspace.allows(np.array([before, after])):
                moved[i, :2] = after
        return points[:first] + [(x_m, y_m, height_m) for x_m, y_m, height_m in moved[first:-1].tolist()]

    def _radius_m(self, before: Floats, corner: Floats, after: Floats) -> float:
        """PX4 is still fast at the edge of a wide radius, and so overshoots a sharp corner."""
        radius_m = self.airspace.corner_radius(before, corner, after)
        into, out = (corner - before)[:2], (after - corner)[:2]
        length_m = math.hypot(*into)
        turn_cosine = into @ out / max(length_m * math.hypot(*out), 1e-9)
        # A radius longer than a leg lets PX4 skip that leg, or begin it from beyond its end.
        shortest_m = min(length_m, math.hypot(*out))
        if radius_m > shortest_m and (turn_cosine < 0 or not self._roomy(corner, radius_m)):
            # It does not slow for a point that it flies straight through, and so misses a narrow one.
            radius_m = shortest_m if turn_cosine > STRAIGHT_COSINE else shortest_m / 2
        overshoot_m = OVERSHOOT_S * max(self.budget.motion.speed_mps - MARGIN_SPEED_MPS, 0.0)
        overshoot_m += HAIRPIN_M if turn_cosine < -0.25 else 0.0
        if overshoot_m > 0 and turn_cosine < 0.8 and length_m > 0:
            beyond = corner[:2] + into * overshoot_m / length_m
            if not self.airspace.allows(np.array([corner[:2], beyond, after[:2]])):
                return min(radius_m, TIGHT_RADIUS_M)
        return radius_m

    def _roomy(self, corner: Floats, radius_m: float) -> bool:
        return bool(self.airspace.allowed.covers(shapely.Point(corner[:2]).buffer(radius_m, quad_segs=2)))

    def _window(self, start: Point, route: Sequence[Point]) -> list[Point]:
        window = list(route[: 2 * WINDOW])
        times_s = self.budget.motion.times(np.array([start, *window]))
        return window[: max(WINDOW, int(np.searchsorted(times_s, WINDOW_S)))]

    def _cut(
        self, head: list[Point], window: list[Point], left_s: float, outset: Outset | None
    ) -> list[Point]:
        """As much of the window as leaves time to get home, ending in the middle of a leg if need be."""

        def fits(points: list[Point]) -> bool:
            whole = self._and_home(head + points)
            way_home = np.array([*whole[len(head + points) - 1 :], self.top])
            in_time = self._cost_s(whole, outset) <= left_s
            return in_time and self.airspace.allows(way_home) and not self._too_high(whole, outset)

        count = next((count for count in range(len(window), 0, -1) if fits(window[:count])), 0)
        kept = window[:count]
        if count == len(window):
            return kept
        a, b = np.array((head + kept)[-1]), np.array(window[count])
        best, low, high = None, 0.0, 1.0
        while (high - low) * math.dist(a, b) > 2:
            share = (low + high) / 2
            x_m, y_m, height_m = (a + share * (b - a)).tolist()
            point = (x_m, y_m, self.in_band(height_m))
            best, low, high = (point, share, high) if fits([*kept, point]) else (best, low, share)
        return (
            [*kept, best]
            if best and low * math.dist(a, b) > 5 and self.airspace.allows(np.array([best]))
            else kept
        )


def to_items(rolling: Rolling, frame: LocalFrame, speed_mps: float) -> list[Item]:
    """In flight the speed item is skipped, since stepping through it would leave PX4 without a target for a
    moment. The speed outlasts an upload, and PX4 goes back to that item whenever Mission is entered again.
    """
    places = []
    for i, ((x_m, y_m, height_m), radius_m, hold_s, *_) in enumerate(rolling.waypoints):
        lat_deg, lon_deg = frame.to_latlon(x_m, y_m)
        item = Item(
            mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT,
            mavlink.MAV_CMD_NAV_TAKEOFF,
            param4=math.nan,  # face the way it flies
            x=round(lat_deg * 1e7),
            y=round(lon_deg * 1e7),
            z=round(height_m, 2),
        )
        if i or not rolling.takeoff:
            command = mavlink.MAV_CMD_NAV_WAYPOINT
            item = item._replace(command=command, current=int(i == 0), param1=hold_s, param2=radius_m)
        places.append(item)
    rest = [*places, Item(mavlink.MAV_FRAME_MISSION, mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH)]
    speed = Item(
        mavlink.MAV_FRAME_MISSION,
        mavlink.MAV_CMD_DO_CHANGE_SPEED,
        current=int(rolling.takeoff),
        param1=1.0,  # over the ground
        param2=_sealed(speed_mps, rest, frame),
        param3=-1.0,  # throttle unchanged
    )
    return [speed, *rest]


def from_items(items: Sequence[Item], frame: LocalFrame) -> Rolling | None:
    """None unless overfly wrote this mission, for this field."""
    if len(items) < 3 or items[0].command != mavlink.MAV_CMD_DO_CHANGE_SPEED:
        return None
    if items[-1].command != mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH:
        return None
    takeoff = items[1].command == mavlink.MAV_CMD_NAV_TAKEOFF
    if any(item.command != mavlink.MAV_CMD_NAV_WAYPOINT for item in items[1 + takeoff : -1]):
        return None
    if items[0].param2 != _sealed(items[0].param2, items[1:], frame):
        return None
    waypoints = [
        Waypoint((*item.xy(frame), item.z), item.param2 or LAST_RADIUS_M, item.param1) for item in items[1:-1]
    ]
    return Rolling(tuple(waypoints), takeoff)


def _sealed(speed_mps: float, items: Sequence[Item], frame: LocalFrame) -> float:
    content = [(item.command, item.x, item.y, f"{item.z:.2f}", f"{item.param1:.0f}") for item in items[:-1]]
    seal = 1 + zlib.crc32(repr((frame.crs, content)).encode()) % SEAL_MASK  # never 0, like a round speed's
    (bits,) = struct.unpack("<I", struct.pack("<f", speed_mps))
    return float(struct.unpack("<f", struct.pack("<I", bits & ~SEAL_MASK | seal))[0])
