"""Keeps the mission on board in step with the route, with as few uploads as will do.

A corner is finished first if there is time. The last item is held back, or the upload given up, if the new
first waypoint is about to be passed: PX4 would otherwise turn round for it.
"""

import math
from collections.abc import Sequence
from concurrent.futures import Future
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from overfly.autopilot.items import Item
from overfly.autopilot.link import Link
from overfly.autopilot.transfer import ReadingUpload, Status, Upload
from overfly.flight.budget import Point
from overfly.flight.course import Course, agreement, same, seconds_to_pass
from overfly.flight.ground import TOO_HIGH
from overfly.flight.joining import Joining, gaining
from overfly.flight.lookout import Sighting, look_ahead
from overfly.flight.ownership import CLIMB_M, Ownership
from overfly.flight.planning import Planning
from overfly.flight.rolling import Outset, Rolling, Rules, from_items, to_items
from overfly.flight.voice import Voice
from overfly.flight.worker import Worker
from overfly.mission.geodesy import LocalFrame

LOOKAHEAD = 3  # waypoints on board that must agree with the route
URGENT_S = 4.0
REVIEW_S = 2.0
RETRY_S = 0.5
ECHO_LAG_S = 0.15
NEW_ECHO_S = 0.5  # this long after an upload, an echo is surely of the new mission
REACHED_M = 4.0
SPARE_S = 25.0  # a mission that was cut to the budget is made anew if this much turns out to be left over
LOOKOUT_S = 0.2
SOUNDED_S, FILED_S = 1.5, 10.0  # between uploads for the ground's sake that are not urgent
LEAD_M, LEAD_S = 5.0, 1.0  # a via's radius, and time to spare after an upload


class Need(Enum):
    NONE = auto()
    SOON = auto()
    NOW = auto()


class _Sending(NamedTuple):
    upload: Upload
    rolling: Rolling
    aim: Point | None = None  # the first point of the route that it flies to
    skipped: Sequence[Point] = ()  # those before it, so nearly passed that they are left out
    lead_in: Sequence[Point] = ()  # the way to it, where that is not straight


class Guide:
    def __init__(self, link: Link, worker: Worker, voice: Voice, frame: LocalFrame) -> None:
        self._link, self._worker, self._voice, self._frame = link, worker, voice, frame
        self.course = Course()
        self.planning = Planning(self.course, worker, voice)
        self.ownership = Ownership(self.course, frame)
        self.homing: str | None = None  # why the survey is over, once nothing can take that back
        self._rules: Rules | None = None
        self._sending: _Sending | None = None
        self._sent_at_corner = 0
        # For either of these, the mission on board must be replaced whatever the route says.
        self._off_course = self._off_budget = False
        self._inherited = False  # an earlier run wrote the mission on board, so it stands for no route
        self._upload_s = 0.6  # how long one takes
        self._retry_s = self._review_s = -math.inf
        self._reread_s = math.inf
        self._sighting = Sighting()
        self._lookout_s = self._uploaded_s = -math.inf
        self._paced: tuple[float, float] | None = None  # when last reviewed, and the model's seconds to go

    def go_home(self, now_s: float, reason: str) -> None:
        if not self.homing:
            self.homing, self.course.route = reason, []
            self._voice.say(now_s, f"going home: {reason}", warning=reason != "survey complete")

    def reason(self, now_s: float) -> str:
        """Why PX4 has come to the end of our mission."""
        onboard, budget = self.course.onboard, self._rules.budget if self._rules else None
        if self.homing or not (onboard and budget):
            return self.homing or "mission ended"
        if onboard.capped and self._spare_s(now_s) > SPARE_S:
            return TOO_HIGH
        if onboard.spent or self._spare_s(now_s) < SPARE_S:
            return "battery" if budget.battery_left_s(now_s) < budget.clock_left_s(now_s) else "budget"
        if self.planning.ending or not onboard.hold_s:  # no wait: it had ended, whatever it has said since
            return "survey complete"
        return "no route in time"

    def reset(self, rules: Rules) -> None:
        """Start again, on the ground. The route stands unless a new airspace has brought a new planner."""
        if rules.airspace is not (self._rules and self._rules.airspace):
            self.course.route = []
            self.planning.restart()
        self._rules = rules
        self.course.load(None)

    def is_ours(self, stored: Sequence[Item]) -> bool:
        return from_items(stored, self._frame) is not None

    def save(self, stored: Sequence[Item]) -> Future[None]:
        """Keep the mission that we are about to replace, unless it is one of our own."""
        items = [] if self.is_ours(stored) else stored
        return self._worker.save_mission([{"seq": i, **item._asdict()} for i, item in enumerate(items)])

    def prepare(self, now_s: float) -> None:
        """A step towards the first mission, which is on board once `course.onboard` is set."""
        assert self._rules
        rules, route = self._rules, self.course.route
        if self._sending:
            self._tend(now_s, rules)
        elif not (route or self.planning.ending):
            self.planning.step(now_s, rules.top, rules)
        elif now_s >= self._retry_s:
            route[:0] = rules.detour(rules.top, route[0][:2]) if route else []
            left_s, wait = rules.budget.left_s(now_s), not self.planning.ending
            rolling = rules.build(rules.top, route, left_s, stop=None, wait=wait)
            self._sending = _Sending(self._upload(rolling, rules), rolling)

    def take_up(self, items: Sequence[Item], opaque_id: int, rules: Rules) -> bool:
        """Carry on with a downloaded mission. False if it is not ours."""
        known = self.course.onboard is not None
        if not self.ownership.recognise(items, opaque_id):
            return False
        if rules.airspace is not (self._rules and self._rules.airspace):
            route = self.course.route
            if not rules.airspace.allows(np.array(route)):
                route.clear()
            self.planning.restart()
        self._rules, self._paced, self._review_s = rules, None, -math.inf
        self._inherited |= not known
        self._sighting, self._uploaded_s = Sighting(), -math.inf
        points = [waypoint.point for waypoint in self.course.waypoints]
        self._off_course = bool(points) and not (
            self._joining(rules).clear(points[0]) and rules.airspace.allows(np.array([*points, rules.top]))
        )
        return True

    def watch(self) -> bool:
        """Follow PX4 along our mission. True at any sign of another."""
        if self._sending and self._sending.upload.committed:
            return False  # what PX4 says now may be of either mission
        if self._link.vehicle.target_s > self._reread_s:
            # PX4 may pass a new mission's first points between two echoes, and be back at its old target.
            self.ownership.reread_target()
            self._reread_s = math.inf
        return self.ownership.doubted(self._link.vehicle)

    def step(self, now_s: float) -> None:
        assert self._rules
        rules, course, position = self._rules, self.course, self._position
        if self._taking_off(position, rules):
            return
        if course.waypoints and self._stops_at_target() and self._to_pass_s(0, position, rules) <= 0:
            course.advance(course.cursor + 1)  # no echo tells of that
        vehicle = self._link.vehicle
        if not self._sending and vehicle.target_s > vehicle.pose_s - ECHO_LAG_S and course.overrun(position):
            course.advance(course.cursor + 1)
            self._off_course = True
            self._voice.counts["overruns"] += 1
        if not (self.homing or self._sending):
            self.planning.step(now_s, self._above, rules)
            if self.planning.failure and not course.route:
                self.go_home(now_s, "planner failed")
            elif course.onboard and course.onboard.spent and not course.covered:
                self.go_home(now_s, self.reason(now_s))
        if now_s >= self._review_s:
            self._review(now_s, rules)
        if rules.uneven and now_s >= self._lookout_s and not self._sending:
            self._look_out(now_s, position, rules)
        if self._sending:
            self._tend(now_s, rules)
        elif now_s >= self._retry_s and (need := self._need(position, rules)) is not Need.NONE:
            self._replace(now_s, need, position, rules)

    def stop(self) -> None:
        """Give up an upload in progress."""
        if self._sending:
            self._sending.upload.cancel()
            self._settle(-math.inf)

    @property
    def _position(self) -> Point:
        assert self._link.vehicle.position
        x_m, y_m, height_m = self._link.vehicle.position
        uneven = self._rules is not None and self._rules.uneven
        return x_m, y_m, (height_m or 0.01) if uneven else max(height_m, 0.01)

    @property
    def _above(self) -> Point:
        """Where the aircraft is as a route has it: above the ground, where `_position` is above home."""
        assert self._rules
        x_m, y_m, height_m = self._rules.above(self._position)
        return x_m, y_m, max(height_m, 0.01)

    def _look_out(self, now_s: float, position: Point, rules: Rules) -> None:
        assert rules.ground
        course, target, above_m = self.course, self._link.vehicle.target, self._above[2]
        self._lookout_s, self._sighting = now_s + LOOKOUT_S, Sighting()
        if not course.waypoints or now_s - self._uploaded_s < RETRY_S:
            return
        if target and math.dist(target[:2], course.waypoints[0].point[:2]) > CLIMB_M > math.dist(
            target[:2], position[:2]
        ):
            return  # PX4 is climbing where it is, and an upload would cut that short
        sighting = look_ahead(position, rules.in_band(course.meant_m(above_m)), course.waypoints, rules)
        if now_s - self._uploaded_s < (SOUNDED_S if rules.ground.ranged else FILED_S):
            sighting = sighting._replace(low_later=False, high=False)
        self._sighting = sighting
        self._off_course |= sighting.peril

    def _taking_off(self, position: Point, rules: Rules) -> bool:
        """PX4 is left to finish its climb. After a take-off by hand, it may be anywhere."""
        onboard = self.course.onboard
        on_item = onboard is not None and onboard.takeoff and self.course.cursor == 0
        return not self._link.vehicle.airborne or (on_item and math.dist(position[:2], rules.top[:2]) < 5)

    def _stops_at_target(self) -> bool:
        waypoints = self.course.waypoints
        return waypoints[0].hold_s > 0 or len(waypoints) == 1

    def _to_pass_s(self, ahead: int, position: Point, rules: Rules) -> float:
        return seconds_to_pass(position, self.course.corners[ahead], rules.budget.motion.speed_mps)

    def _spare_s(self, now_s: float) -> float:
        """What the mission on board leaves of the budget."""
        assert self._rules
        waypoints, budget = self.course.waypoints, self._rules.budget
        points = [self._position, *(waypoint.point for waypoint in waypoints)]
        hold_s = sum(waypoint.hold_s for waypoint in waypoints)
        return budget.left_s(now_s) - budget.cost_s(points, self._rules.airspace.home_xy) - hold_s

    def _review(self, now_s: float, rules: Rules) -> None:
        """Measure the pace, and see whether the mission on board still suits the budget."""
        self._review_s = now_s + REVIEW_S
        self._measure_pace(now_s, rules)
        onboard, covered = self.course.onboard, self.course.covered
        if onboard and (covered or onboard.hold_s or self._inherited):
            spare_s, may_grow = self._spare_s(now_s), len(covered) < 2 if onboard.capped else onboard.spent
            self._off_budget |= spare_s < 0 or (may_grow and spare_s > SPARE_S)

    def _measure_pace(self, now_s: float, rules: Rules) -> None:
        course, paced = self.course, self._paced
        to_go_s = rules.budget.legs_s([self._position, *(waypoint.point for waypoint in course.waypoints)])
        self._paced = (now_s, to_go_s) if course.covered else None
        if paced and self._paced:
            rules.budget.flew(now_s - paced[0], paced[1] - to_go_s)

    def _need(self, position: Point, rules: Rules) -> Need:
        sighting, need = self._sighting, self._route_need(position, rules)
        for_the_ground = sighting.low_later or (sighting.high and self.course.covered)
        return Need.SOON if need is Need.NONE and for_the_ground else need

    def _route_need(self, position: Point, rules: Rules) -> Need:
        course, ending = self.course, bool(self.homing) or self.planning.ending
        assert course.onboard
        covered, route = course.covered, course.route
        agreed = agreement(covered, route)
        if self._off_course or self._off_budget or self._sighting.low_soon:
            return Need.NOW
        if agreed == len(covered) == len(route):
            return Need.NOW if ending and (course.onboard.hold_s or self._inherited) else Need.NONE
        if agreed == len(covered) and course.onboard.spent:
            return Need.NONE
        if agreed >= LOOKAHEAD + (agreed == len(covered)):
            return Need.NONE
        urgent = agreed == 0 or self._to_pass_s(min(agreed, 2) - 1, position, rules) < URGENT_S
        return Need.NOW if urgent else Need.SOON

    def _replace(self, now_s: float, need: Need, position: Point, rules: Rules) -> None:
        """Start an upload, unless it is safer to wait: the mission on board has been checked."""
        course, joining, above = self.course, self._joining(rules), self._above
        # A climb over ground that has since been sounded, or given up, is called off even in a corner.
        lowering = rules.guessed and (self._sighting.high or bool(self.homing))
        if (joining.low or (joining.soaring and not lowering)) and not self._off_course:
            return
        if not agreement(course.covered, course.route):
            while course.route[1:] and math.dist(course.route[0], above) < REACHED_M:
                del course.route[0]  # a planner's way back out of the margin, say
            corners = rules.detour(above, course.route[0][:2]) if course.route else []
            if corners and agreement(corners, course.covered) == len(corners):
                course.route[:0] = corners  # already on its way round
                return
        agreed, skip = agreement(course.covered, course.route), 0
        while skip < agreed and self._to_pass_s(skip, position, rules) < self._upload_s + 0.6:
            skip += 1
        settled = course.settled(position, self._link.vehicle.velocity)
        if need is Need.SOON and (skip or not (settled or lowering)):
            return

        skipped, route, lead_in = course.route[:skip], course.route[skip:], []
        target = rules.meant(course.corners[0]) if course.waypoints else None
        if target and not joining.clear(target):
            if not self._off_course:
                return
            target, settled, agreed, skipped, route = None, True, 0, [], course.route
            joining = joining._replace(velocity=self._velocity(rules))
        stop = joining.stop(target)
        if not (settled or agreed or self._off_course):
            return  # one swing at a time
        straight_on = agreed and settled and not (skipped or joining.low)
        if route and not (straight_on or joining.can_turn(route[0])):
            if agreed and not self._off_course:
                return
            lead_in = [stop, *rules.detour(stop, route[0][:2])]
        elif skipped and not route:
            return  # the route ends here, and the planner will be asked at once
        wait = not (self.homing or self.planning.ending)
        start = (*above[:2], rules.in_band(course.meant_m(above[2]))) if rules.uneven else position
        outset = Outset(position[2], LEAD_M + (self._upload_s + LEAD_S) * rules.budget.motion.speed_mps)
        left_s = rules.budget.left_s(now_s) - joining.swing_s([*lead_in, *route, stop][0])
        rolling = rules.build(start, lead_in + route, left_s, stop=stop, wait=wait, outset=outset)
        if not rules.clear(rolling) or self._too_late(rolling, joining):
            self._retry_s = now_s + RETRY_S
            return
        rolling = rules.nudged(rolling, target and course.waypoints[0].point)
        self._sending = _Sending(
            self._upload(rolling, rules), rolling, route[0] if route else None, skipped, lead_in
        )

    def _too_late(self, rolling: Rolling, joining: Joining) -> bool:
        """Whether it keeps the coming corner, but changes the way out with no room left to brake."""
        old = [waypoint.point[:2] for waypoint in self.course.corners[:2]]
        new = [waypoint.point[:2] for waypoint in rolling.waypoints if not waypoint.via][:2]
        if self._off_course or len(old) < 2 or old[0] != new[0] or old == new:
            return False
        return not joining.can_brake(self.course.corners[0].point)

    def _joining(self, rules: Rules) -> Joining:
        position, velocity, corners = self._above, self._velocity(rules), self.course.corners
        if self._sighting.low_soon:  # nothing is gained by waiting for the climb on board
            position, velocity = (*position[:2], rules.in_band(position[2])), (*velocity[:2], 0.0)
        joining = Joining(rules, position, velocity, self._upload_s)
        if corners and (self.course.settled(position, velocity) or joining.speeding_to(corners[0].point)):
            velocity = gaining(position, velocity, corners[0].point, rules.budget.motion.speed_mps)
        return joining._replace(velocity=velocity)

    def _velocity(self, rules: Rules) -> Point:
        """East, north, and away from the ground."""
        (x_m, y_m, height_m), (east, north, up) = self._position, self._link.vehicle.velocity
        if not rules.uneven:
            return east, north, up
        return east, north, rules.above((x_m + east, y_m + north, height_m + up))[2] - self._above[2]

    def _upload(self, rolling: Rolling, rules: Rules) -> Upload:
        self._sent_at_corner = self.course.corners_passed
        items = to_items(rolling, self._frame, rules.budget.motion.speed_mps)
        return self._link.upload(items, read_first=self.ownership.nameless)

    def _tend(self, now_s: float, rules: Rules) -> None:
        assert self._sending
        upload, rolling = self._sending.upload, self._sending.rolling
        if upload.status is Status.RUNNING and upload.awaiting_commit:
            echoed = self._link.vehicle.target_s > upload.opened_s + ECHO_LAG_S
            if isinstance(upload, ReadingUpload) and not self.is_ours(upload.replaced.items):
                self.ownership.suspect()
            elif not rolling.takeoff and self._overtaken(rules):
                upload.cancel()
            elif upload.named and (echoed or rolling.takeoff):
                upload.commit(now_s)  # `watch` has seen that nobody's mission slipped in before ours
        if upload.status is Status.RUNNING:
            return
        # By a rangefinder, uploads follow each other too closely for the pace to be measured between them.
        pacing = rules.guessed and not rolling.takeoff
        if pacing:
            self._measure_pace(now_s, rules)
        self._settle(now_s)
        if pacing:
            self._measure_pace(now_s, rules)

    def _overtaken(self, rules: Rules) -> bool:
        """Whether the new mission's first waypoint is no longer one to fly to."""
        assert self._sending
        course, (_, rolling, aim, skipped, lead_in) = self.course, self._sending
        if aim and not any(same(point, aim) for point in course.route[: len(skipped) + 1]):
            return True
        leading, last_call_s = rolling.waypoints[0], 0.3 + self._upload_s / 8
        if (
            leading.via
            and seconds_to_pass(self._position, leading, rules.budget.motion.speed_mps) < last_call_s
        ):
            return True
        first = next(rules.meant(waypoint) for waypoint in rolling.waypoints if not waypoint.via)
        if course.waypoints and same(rules.meant(course.corners[0]), first):
            return self._to_pass_s(0, self._position, rules) < last_call_s
        joining = self._joining(rules)._replace(upload_s=0.0)
        if aim and not lead_in and rolling.covers:
            return not joining.can_turn(first)
        if joining.cosine_to(first) < 0 and not joining.can_turn(first):
            return True  # a slow upload has let it fly past its stop
        # It turns at a stop on the leg that it was flying, unless that leg was one to get off at any cost.
        return course.corners_passed != self._sent_at_corner and not self._off_course

    def _settle(self, now_s: float) -> None:
        assert self._sending
        (upload, rolling, _, skipped, lead_in), self._sending = self._sending, None
        if upload.status is Status.DONE:
            for point in skipped:
                self.course.drop(point)
            self.course.route[:0] = lead_in
            self.ownership.uploaded(rolling, upload.opaque_id)
            self._reread_s, self._inherited = now_s + NEW_ECHO_S, False
            self._off_course, self._off_budget, self._paced = False, False, None
            self._sighting, self._uploaded_s = Sighting(), now_s
            self._upload_s = min(max(0.7 * self._upload_s + 0.3 * (now_s - upload.started_s), 0.3), 3.0)
            self._voice.counts["uploads"] += 1
        else:
            if upload.committed:
                self.ownership.perhaps_uploaded(rolling)
            self._retry_s = now_s + RETRY_S
            self._voice.counts["uploads_abandoned"] += 1
