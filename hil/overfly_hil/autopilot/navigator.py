"""What each flight mode does: it hands the airframe one setpoint after another.

A mode is a generator that is resumed once a tick, so that its steps read in the order they are flown.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from overfly_hil.autopilot.airframe import TICK_S, Airframe, Origin, Point, Setpoint
from overfly_hil.autopilot.dynamics import FLY, LAND, TAKE_OFF
from overfly_hil.autopilot.fence import Fence
from overfly_hil.autopilot.params import Params
from overfly_hil.autopilot.storage import AMSL_FRAMES, FENCE, MISSION, PLACES, Item, Storage
from overfly_hil.autopilot.wire import Event, mav

Steps = Iterator[None]

HOLDING = {mav.MAV_CMD_NAV_WAYPOINT, mav.MAV_CMD_NAV_LOITER_TIME}


class Navigator:
    def __init__(
        self,
        airframe: Airframe,
        origin: Origin,
        params: Params,
        storage: Storage,
        emit: Callable[[Event], None],
    ) -> None:
        self._airframe, self._origin, self._params = airframe, origin, params
        self._storage, self._emit = storage, emit
        self.home: Point = airframe.position
        self.fence = Fence(storage.items[FENCE], origin, params)
        self.feasible = False
        self.finished = False
        self.wants_return = False
        self.reached: int | None = None

    def check_mission(self) -> None:
        """PX4 has acknowledged the upload by now, whatever this finds."""
        items = self._storage.items[MISSION]
        inside = all(
            self.fence.allows(self._point(item), self.home) for item in items if item.command in PLACES
        )
        if not inside:
            self._emit(Event.WAYPOINT_OUTSIDE_FENCE)
        takeoffs = [self._point(item) for item in items if item.command == mav.MAV_CMD_NAV_TAKEOFF]
        self.feasible = bool(items) and inside and all(point[2] > self.home[2] for point in takeoffs)
        self.finished, self.reached = False, None

    def load_fence(self) -> None:
        self.fence = Fence(self._storage.items[FENCE], self._origin, self._params)

    def change_speed(self, speed_mps: float) -> None:
        self._airframe.cruise_at(speed_mps if speed_mps > 0 else None)

    def mission(self, *, entering: bool) -> Steps:
        """Not `entering` means that the mission was replaced: the leg it was on is forgotten."""
        airframe, storage = self._airframe, self._storage
        items = storage.items[MISSION]
        self.wants_return = self.finished = False
        before = None
        airframe.follow(None)
        if entering:
            self._emit(Event.MISSION_STARTED)
            for item in items[: storage.index]:
                if item.command == mav.MAV_CMD_DO_CHANGE_SPEED:
                    self.change_speed(item.param2)
        for index in range(storage.index, len(items)):
            storage.index, item = index, items[index]
            if item.command in PLACES:
                if entering and self._point(item)[2] - airframe.now.z_m > self._params["NAV_MC_ALT_RAD"]:
                    before = (*airframe.position[:2], self._point(item)[2])
                    yield from self.climb(before[2])
                entering = False
                yield from self._visit(
                    item, before, next((i for i in items[index + 1 :] if i.command in PLACES), None)
                )
                before = self._point(item)
            elif item.command == mav.MAV_CMD_NAV_RETURN_TO_LAUNCH:
                self.wants_return, self.reached = True, index
                break
            elif item.command == mav.MAV_CMD_NAV_DELAY:
                yield from _wait(item.param1)
            elif item.command == mav.MAV_CMD_DO_CHANGE_SPEED:
                self.change_speed(item.param2)
            self.reached = index
        self.finished = True
        self._emit(Event.MISSION_FINISHED)

    def hold(self, point: Point | None = None, yaw_rad: float = math.nan) -> Steps:
        airframe = self._airframe
        if point is None and airframe.landed:
            airframe.follow(None)
        else:
            airframe.follow(self._setpoint(point or airframe.stopping_point(), yaw_rad=yaw_rad))
        yield from _wait(math.inf)

    def land(self, point: Point | None = None, yaw_rad: float = math.nan) -> Steps:
        x_m, y_m, _ = point or self._airframe.stopping_point()
        self._airframe.follow(self._setpoint((x_m, y_m, self.home[2]), LAND, yaw_rad))
        while not self._airframe.landed:
            yield

    def return_home(self) -> Steps:
        airframe, params, (x_m, y_m, ground_m) = self._airframe, self._params, self.home
        if airframe.landed:
            airframe.follow(None)
            return
        distance_m, height_m = math.dist(airframe.position[:2], (x_m, y_m)), params["RTL_RETURN_ALT"]
        if params["RTL_CONE_ANG"] > 0 and distance_m <= params["RTL_MIN_DIST"]:
            cone_m = distance_m / math.tan(math.radians(min(params["RTL_CONE_ANG"], 89)))
            height_m = min(height_m, max(cone_m, 2 * min(distance_m, params["NAV_ACC_RAD"])))
        z_m = max(ground_m + height_m, airframe.now.z_m)
        if z_m > airframe.now.z_m:
            yield from self._go(self._setpoint((*airframe.position[:2], z_m), yaw_rad=airframe.now.yaw_rad))
        yield from self._go(self._setpoint((x_m, y_m, z_m)))
        if delay_s := params["RTL_LAND_DELAY"]:
            yield from self._go(self._setpoint((x_m, y_m, min(z_m, ground_m + params["RTL_DESCEND_ALT"]))))
            yield from _wait(delay_s if delay_s > 0 else math.inf)
        yield from self.land(self.home, yaw_rad=0.0)

    def _visit(self, item: Item, before: Point | None, following: Item | None) -> Steps:
        airframe, home = self._airframe, None
        if item.command == mav.MAV_CMD_NAV_LAND:
            above = (*self._point(item)[:2], before[2] if before else airframe.now.z_m)
            yield from self._go(self._setpoint(above))
            yield from self.land(above)
            return
        is_waypoint = item.command == mav.MAV_CMD_NAV_WAYPOINT
        hold_s = item.param1 if item.command in HOLDING and item.param1 > 0 else 0.0
        if item.command == mav.MAV_CMD_NAV_LOITER_UNLIM:
            hold_s = math.inf
        while True:
            if home != self.home:
                home = self.home
                setpoint = Setpoint(
                    self._point(item),
                    radius_m=item.param2 if is_waypoint and item.param2 > 0 else self._params["NAV_ACC_RAD"],
                    yaw_rad=math.radians(item.param4)
                    if is_waypoint and math.isfinite(item.param4)
                    else math.nan,
                    before=before,
                    after=self._point(following) if following and not hold_s else None,
                )
                airframe.follow(setpoint)
                arrived = False
            yield
            arrived = arrived or self._is_at(setpoint)
            yaw_error = abs(math.remainder(setpoint.yaw_rad - airframe.now.yaw_rad, math.tau))
            if arrived:
                hold_s -= TICK_S
                if (
                    hold_s < 0
                    and item.autocontinue
                    and not yaw_error > math.radians(self._params["MIS_YAW_ERR"])
                ):
                    return

    def climb(self, z_m: float) -> Steps:
        airframe = self._airframe
        setpoint = self._setpoint((*airframe.position[:2], z_m), TAKE_OFF if airframe.landed else FLY)
        airframe.follow(setpoint)
        while airframe.landed or airframe.now.z_m < z_m - self._params["NAV_MC_ALT_RAD"]:
            yield
        airframe.follow(replace(setpoint, kind=FLY))

    def _go(self, setpoint: Setpoint) -> Steps:
        self._airframe.follow(setpoint)
        while not self._is_at(setpoint):
            yield

    def _is_at(self, setpoint: Setpoint) -> bool:
        now, (x_m, y_m, z_m) = self._airframe.now, setpoint.point
        near = math.hypot(x_m - now.x_m, y_m - now.y_m) <= setpoint.radius_m
        return near and abs(z_m - now.z_m) <= self._params["NAV_MC_ALT_RAD"]

    def _setpoint(self, point: Point, kind: int = FLY, yaw_rad: float = math.nan) -> Setpoint:
        return Setpoint(point, kind, self._params["NAV_ACC_RAD"], yaw_rad)

    def _point(self, item: Item) -> Point:
        z_m = item.z - self._origin.alt_amsl_m if item.frame in AMSL_FRAMES else item.z + self.home[2]
        return (*self._origin.to_xy(*item.latlon_deg), z_m if math.isfinite(z_m) else self._airframe.now.z_m)


def _wait(duration_s: float) -> Steps:
    while duration_s > 0:
        duration_s -= TICK_S
        yield
