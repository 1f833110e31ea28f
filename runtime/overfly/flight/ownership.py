"""Whose mission is on board. Any doubt is settled by downloading it, never by a guess."""

import math
from collections import deque
from collections.abc import Sequence

from overfly.autopilot.items import Item
from overfly.autopilot.vehicle import Mode, Vehicle
from overfly.flight.budget import Point
from overfly.flight.course import Course, agreement
from overfly.flight.rolling import Rolling, from_items
from overfly.mission.geodesy import LocalFrame

CLIMB_M = 5.0  # on entering Mission, PX4 may first climb where it is


class Ownership:
    def __init__(self, course: Course, frame: LocalFrame) -> None:
        self._course, self._frame = course, frame
        self._known_ids: deque[int] = deque(maxlen=3)  # several, since MISSION_CURRENT may be late
        self._seen_id: int | None = None
        self._seen_target: Point | None = None
        self._unconfirmed: Rolling | None = None
        self._suspect = False

    @property
    def nameless(self) -> bool:
        """The firmware gave our mission on board no id, so only its items can tell of an edit."""
        return self._course.onboard is not None and self._known_ids[-1] == 0

    def suspect(self) -> None:
        self._suspect = True

    def vouch(self, opaque_id: int) -> None:
        """That mission has been downloaded, and is no news."""
        self._known_ids.append(opaque_id)
        self._unconfirmed, self._suspect = None, False

    def uploaded(self, rolling: Rolling, opaque_id: int) -> None:
        self.vouch(opaque_id)
        self._course.load(rolling)

    def perhaps_uploaded(self, rolling: Rolling) -> None:
        """Its last item went out, and no answer came."""
        self._unconfirmed = rolling

    def reread_target(self) -> None:
        """Have the next echo count even if it is unchanged."""
        self._seen_target = None

    def recognise(self, items: Sequence[Item], opaque_id: int) -> bool:
        """Whether a downloaded mission is ours. If so, the course is set to where PX4 is in it."""
        course, found = self._course, from_items(items, self._frame)
        if found is None:
            course.load(None)
            return False
        if not _alike(found, course.onboard):
            course.load(self._unconfirmed if _alike(found, self._unconfirmed) else found)
        course.rejoin(next((i for i, item in enumerate(items[1:]) if item.current), 0))
        self.vouch(opaque_id)
        return True

    def doubted(self, vehicle: Vehicle) -> bool:
        """Take in PX4's mission id and target. Each new value counts once, so that a download settles it."""
        doubt = self._suspect or self._unconfirmed is not None
        if vehicle.mission_id != self._seen_id:
            self._seen_id = vehicle.mission_id
            doubt |= vehicle.mission_id not in (None, *self._known_ids)
        target, position = vehicle.target, vehicle.position
        if (
            target != self._seen_target
            and target
            and position
            and vehicle.armed
            and vehicle.mode is Mode.MISSION
        ):
            self._seen_target = target
            known = self._course.follow((target[0], target[1], target[2] - vehicle.home_amsl_m))
            doubt |= not known and math.dist(target[:2], position[:2]) > CLIMB_M
        return doubt

    def at_end(self, position: Point) -> bool:
        """Whether PX4 has nothing left of our mission but its return."""
        onboard = self._course.onboard
        return onboard is not None and all(
            math.dist(position[:2], point[:2]) < radius_m + 8 and abs(position[2] - point[2]) < 3
            for point, radius_m, *_ in self._course.waypoints or onboard.waypoints[-1:]
        )


def _alike(a: Rolling, b: Rolling | None) -> bool:
    if b is None or a.hold_s != b.hold_s:
        return False
    ours, theirs = ([waypoint.point for waypoint in rolling.waypoints] for rolling in (a, b))
    return agreement(ours, theirs) == len(ours) == len(theirs)
