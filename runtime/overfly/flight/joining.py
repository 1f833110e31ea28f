"""How a moving aircraft gets from the mission on board onto a new one.

An upload makes PX4 steer from where it is straight for the new first waypoint, but its speed carries it on
for some seconds, so it swings wide of that line. Where the swing would leave the airspace, it goes on along
the leg that it is on, to a corner that PX4 can slow down for.
"""

import math
from typing import NamedTuple

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.flight.budget import Point
from overfly.flight.clearance import MARGIN_SPEED_MPS
from overfly.flight.rolling import Rules

REACTION_S = 1.2  # PX4 builds up its braking gently
BRAKING_MPS2 = 2.0
TURNING_MPS2 = 2.5
ARC_FROM_MPS = 6.0  # any slower, and the curve lies within the distance that it needs to brake
ARC_STEP_RAD = 0.15
MARGIN_USED_M = 1.5  # the aircraft may be this far into the airspace's margin, and still on a clear leg
HOVER_MPS = 0.5
GAIN_MPS = 2.0
BELOW_BAND_M = 1.5
LEVELLING_S = 2.0  # in a turn, PX4 takes as long to stop climbing as to turn
CLIMBING_MPS = 0.5
ALIGNED_COSINE = 0.95
SWING_S = 0.8  # for each m/s, in a right-angled turn


def gaining(position: Point, velocity: Point, target: Point, cruise_mps: float) -> Point:
    """The velocity to reckon with on a leg, where the aircraft may still be speeding up."""
    east_m, north_m = target[0] - position[0], target[1] - position[1]
    distance_m, speed_mps = math.hypot(east_m, north_m), math.hypot(*velocity[:2])
    if distance_m < 5:
        return velocity
    speed_mps = max(speed_mps, min(speed_mps + GAIN_MPS, cruise_mps))
    return east_m / distance_m * speed_mps, north_m / distance_m * speed_mps, velocity[2]


class Joining(NamedTuple):
    rules: Rules
    position: Point
    velocity: Point
    upload_s: float  # until a mission sent now takes effect

    @property
    def low(self) -> bool:
        """Handed an aircraft under the band, PX4 first climbs straight up. An upload would cut that short."""
        return self.position[2] < self.rules.band_m[0] - BELOW_BAND_M

    @property
    def soaring(self) -> bool:
        """Whether a turn now would let its climb carry it through the top of the band."""
        climb_mps = self.velocity[2]
        return climb_mps > CLIMBING_MPS and self.position[2] + LEVELLING_S * climb_mps > self.rules.band_m[1]

    def clear(self, point: Point) -> bool:
        """Whether the straight line from here to `point` may be flown."""
        return self._leg(self.position, point)

    def can_turn(self, point: Point) -> bool:
        """Whether the swing on the way there may be flown too."""
        if self.low or self.soaring:
            return False
        if self._speed_mps < HOVER_MPS:
            return self.clear(point)
        carry_m = self._carry_s * self._speed_mps
        if math.dist(self.position[:2], point[:2]) < carry_m:
            # PX4 cannot slow down for it, and where the swing ends depends on the waypoints after it.
            around = shapely.Point(self.position[:2]).buffer(carry_m, quad_segs=2)
            return bool(self.rules.airspace.allowed.covers(around))
        carried = self._carried(1.0)
        swing = (self._carried(0.5), carried, self._aside(carried, point, carry_m / 2))
        if not (self.clear(point) and all(self.clear(end) and self._leg(end, point) for end in swing)):
            return False
        # It speeds up as it comes round, so the curve lies somewhere between these two.
        speeds_mps = self._speed_mps, (self._speed_mps + self.rules.budget.motion.speed_mps) / 2
        return all(
            mps < ARC_FROM_MPS or self.rules.airspace.allows(self._arc(point, mps)) for mps in speeds_mps
        )

    def swing_s(self, point: Point) -> float:
        """What turning for `point` takes beyond the budget's reserve, which covers it up to the stock speed.

        It goes by the cruise speed: an aircraft that a wind holds back takes longer to turn, not less, since
        PX4 slows its reference's clock to wait for it.
        """
        faster_mps = max(self.rules.budget.motion.speed_mps - MARGIN_SPEED_MPS, 0.0)
        return (1 - self.cosine_to(point)) * faster_mps * SWING_S

    def cosine_to(self, point: Point) -> float:
        """Of the turn towards `point`. From a hover there is none."""
        east_m, north_m = point[0] - self.position[0], point[1] - self.position[1]
        turn_rad = math.atan2(north_m, east_m) - math.atan2(*self.velocity[1::-1])
        return math.cos(turn_rad) if self._speed_mps > HOVER_MPS else 1.0

    def speeding_to(self, point: Point) -> bool:
        """Whether a fast aircraft has come round far enough to gain speed towards `point`."""
        fast = self.rules.budget.motion.speed_mps > ARC_FROM_MPS
        return fast and self._speed_mps > HOVER_MPS and self.cosine_to(point) > ALIGNED_COSINE

    def can_brake(self, corner: Point) -> bool:
        """Whether `corner`, which it is flying to, may still be made sharper than PX4 has slowed for."""
        near = math.dist(self.position[:2], corner[:2]) < self._carry_s * self._speed_mps
        return not near or self._speed_mps < ARC_FROM_MPS or self.can_turn(corner)

    def stop(self, target: Point | None) -> Point:
        """The nearest place to turn at: on the way to `target`, or with none, wherever its speed takes it."""
        x_m, y_m, height_m = self.position
        height_m = self.rules.in_band(height_m)
        if target:
            distance_m, needed_m = math.dist((x_m, y_m), target[:2]), self._carry_s * self._speed_mps + 3
            if distance_m < needed_m + 3:
                return target
            share = needed_m / distance_m
            return self._allowed((x_m + share * (target[0] - x_m), y_m + share * (target[1] - y_m), height_m))
        carried = self._allowed((*self._carried(1.0)[:2], height_m))
        return carried if self.clear(carried) else self._allowed((x_m, y_m, height_m))

    @property
    def _speed_mps(self) -> float:
        return math.hypot(*self.velocity[:2])

    @property
    def _carry_s(self) -> float:
        return self.upload_s + REACTION_S + self._speed_mps / (2 * BRAKING_MPS2)

    def _carried(self, share: float) -> Point:
        (x_m, y_m, height_m), time_s = self.position, share * self._carry_s
        return x_m + self.velocity[0] * time_s, y_m + self.velocity[1] * time_s, height_m

    def _arc(self, point: Point, speed_mps: float) -> Floats:
        """Towards a far point PX4 hardly brakes: it keeps its speed, and comes round in a wide curve."""
        x_m, y_m, _ = self._carried(self.upload_s / self._carry_s)
        heading, step_m = math.atan2(*self.velocity[1::-1]), ARC_STEP_RAD * speed_mps**2 / TURNING_MPS2
        arc = []
        for _ in range(round(math.pi / ARC_STEP_RAD)):
            turn = math.remainder(math.atan2(point[1] - y_m, point[0] - x_m) - heading, math.tau)
            if abs(turn) < ARC_STEP_RAD:
                break
            heading += math.copysign(ARC_STEP_RAD, turn)
            x_m, y_m = x_m + step_m * math.cos(heading), y_m + step_m * math.sin(heading)
            arc.append((x_m, y_m))
        return np.array([*arc, point[:2]])

    def _aside(self, carried: Point, point: Point, most_m: float) -> Point:
        """While PX4 brakes, it already moves sideways towards `point`."""
        left_x, left_y = -self.velocity[1] / self._speed_mps, self.velocity[0] / self._speed_mps
        aside_m = (point[0] - carried[0]) * left_x + (point[1] - carried[1]) * left_y
        aside_m = min(max(aside_m, -most_m), most_m)
        return carried[0] + aside_m * left_x, carried[1] + aside_m * left_y, carried[2]

    def _allowed(self, point: Point) -> Point:
        x_m, y_m = self.rules.airspace.nearest(point[:2]).tolist()
        return x_m, y_m, point[2]

    def _leg(self, start: Point, end: Point) -> bool:
        airspace = self.rules.airspace
        if airspace.allows(np.array([start, end])):
            return True
        inside = self._allowed(start)
        return math.dist(inside, start) < MARGIN_USED_M and airspace.allows(np.array([inside, end]))
