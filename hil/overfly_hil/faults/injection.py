"""The faults. Each begins when it is called, on any field, and brings its own end.

The pilot here is a sensible one: they hand back after a while, and select Return if PX4 will not let them.
They never rescue an aircraft that overfly has left hovering.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.autopilot.items import FENCE, Item
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import Message, mavlink
from overfly_hil.faults.companion import FRAME
from overfly_hil.faults.rig import Rig

Fault = Callable[[Rig], object]

PAUSE_S = 6.0
RETURN = Item(mavlink.MAV_FRAME_MISSION, mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH)


def place(command: int, x_m: float, y_m: float, height_m: float = 0.0) -> Item:
    lat_deg, lon_deg = FRAME.to_latlon(x_m, y_m)
    frame = mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT
    return Item(frame, command, x=round(lat_deg * 1e7), y=round(lon_deg * 1e7), z=height_m)


def pilots_mission(rig: Rig) -> list[Item]:
    x_m, y_m = rig.setup.home_xy
    return [place(mavlink.MAV_CMD_NAV_WAYPOINT, x_m + 3, y_m + 3, 20)._replace(current=1), RETURN]


def fence_items(fence: Geometry) -> list[Item]:
    corners = fence.exterior.coords[:-1]
    vertex = mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION
    return [place(vertex, *xy)._replace(param1=len(corners)) for xy in corners]


def hand_back(rig: Rig) -> None:
    if not (rig.autopilot.landed or rig.select(Mode.MISSION) or rig.select(Mode.RETURN)):
        rig.after(PAUSE_S, partial(hand_back, rig))


def return_if_holding(rig: Rig) -> None:
    if Mode.of(rig.autopilot.mode) is Mode.HOLD and not rig.autopilot.landed:
        rig.select(Mode.RETURN)


def takeover(mode: Mode, rig: Rig) -> None:
    if not rig.autopilot.landed:
        rig.select(mode)
        rig.after(PAUSE_S, partial(hand_back, rig))


def sticks(forward: float, rig: Rig) -> None:
    """Centred, `forward` for two seconds, and centred again. If they never move, Position is selected."""

    def send(share: float) -> None:
        rig.ground(mavlink.MAVLink_manual_control_message(1, round(1000 * share), 0, 500, 0, 0))

    for tenth in range(round(10 * PAUSE_S) + 10):
        rig.after(tenth / 10, partial(send, forward if 5 <= tenth < 25 else 0.0))
    rig.after(0.5, rig.monitor.pilot_acts if forward else partial(rig.select, Mode.POSITION))
    rig.after(PAUSE_S, partial(hand_back, rig))


def on_sending(kind: str, fault: Fault, rig: Rig) -> None:
    """The fault comes just ahead of overfly's next such packet."""

    def listener(message: Message) -> None:
        if message.get_type() == kind:
            rig.on_send.remove(listener)
            fault(rig)

    rig.on_send.append(listener)


def upload(items: Callable[[Rig], list[Item]], rig: Rig) -> None:
    """PX4 refuses it while one of overfly's is open, and the pilot then tries again."""
    before = rig.autopilot.mission
    rig.upload(items(rig))
    if rig.autopilot.mission is before and not rig.autopilot.landed:
        rig.after(1.0, partial(upload, items, rig))
    rig.after(PAUSE_S, partial(return_if_holding, rig))


def edited_mission(rig: Rig) -> list[Item]:
    """The mission on board with one more waypoint at its end, so that PX4's target stays as it is."""
    index, stored = rig.autopilot.mission_index, rig.autopilot.mission[:-1]
    items = [Item(**item._asdict(), current=int(i == index)) for i, item in enumerate(stored)]
    return [*items, pilots_mission(rig)[0]._replace(current=int(index >= len(items))), RETURN]


def battery_collapses(rig: Rig) -> None:
    rig.autopilot.params["SIM_BAT_MIN_PCT"] = 0
    rig.autopilot.params["SIM_BAT_DRAIN"] = 10


def gps_lost(for_s: float, rig: Rig) -> None:
    rig.autopilot.params["SIM_GPS_USED"] = 0
    rig.after(for_s, partial(rig.autopilot.params.__setitem__, "SIM_GPS_USED", 10))


def fence_breached(rig: Rig) -> None:
    """A ceiling below the aircraft, until the pilot lifts it and hands back."""
    rig.autopilot.params["GF_MAX_VER_DIST"] = max(rig.monitor.track[-1][3] - 2, 0.1)
    rig.after(PAUSE_S, partial(rig.autopilot.params.__setitem__, "GF_MAX_VER_DIST", 0))
    rig.after(PAUSE_S + 1, partial(hand_back, rig))


def flight_time_runs_out(rig: Rig) -> None:
    rig.autopilot.params["COM_FLT_TIME_MAX"] = 1


def set_fence(fence: Geometry, rig: Rig) -> None:
    before = rig.autopilot.fence
    rig.upload(fence_items(fence), FENCE)
    if rig.autopilot.fence is not before:
        rig.monitor.fenced(fence)
    rig.after(PAUSE_S, partial(return_if_holding, rig))


def fence_moved(rig: Rig) -> None:
    """To just beyond the aircraft and home, which may or may not cut the mission on board."""
    held = shapely.MultiPoint([rig.setup.home_xy, rig.monitor.track[-1][1:3]])
    set_fence(held.buffer(25).envelope, rig)


def home_shifts(rig: Rig) -> None:
    rig.autopilot.shift_home(3)
    rig.monitor.disturbed()


def link(rig: Rig, **quality: float) -> None:
    vars(rig.quality).update(quality)


def link_drops(for_s: float, rig: Rig) -> None:
    rig.quality.plugged = False
    rig.after(for_s, partial(link, rig, plugged=True))


def camera(spoil: Callable[[Floats], Floats | None], rig: Rig) -> None:
    rig.camera.spoil = spoil
    rig.monitor.must_tell("camera")


def planner(answer: Callable[[], object], rig: Rig) -> None:
    def wrong() -> Floats:
        rig.monitor.must_tell("planner")
        return np.array(answer())

    rig.companion.surveyor.answer = wrong


def _raise(*_: object) -> None:
    raise OSError("no such device")


FAULTS: dict[str, Fault] = {
    "pilot-hold": partial(takeover, Mode.HOLD),
    "pilot-return": partial(takeover, Mode.RETURN),
    "pilot-land": partial(takeover, Mode.LAND),
    "pilot-position": partial(sticks, 0.0),
    "pilot-sticks": partial(sticks, -0.5),
    "pilot-hold-mid-upload": partial(on_sending, "MISSION_ITEM_INT", partial(takeover, Mode.HOLD)),
    "pilot-return-mid-upload": partial(on_sending, "MISSION_ITEM_INT", partial(takeover, Mode.RETURN)),
    "pilot-land-mid-upload": partial(on_sending, "MISSION_ITEM_INT", partial(takeover, Mode.LAND)),
    "pilot-mission": partial(upload, pilots_mission),
    "pilot-mission-mid-upload": partial(on_sending, "MISSION_ITEM_INT", partial(upload, pilots_mission)),
    "pilot-edit": partial(upload, edited_mission),
    "pilot-edit-before-upload": partial(on_sending, "MISSION_REQUEST_LIST", partial(upload, edited_mission)),
    "failsafe-battery": battery_collapses,
    "failsafe-fence": fence_breached,
    "failsafe-flight-time": flight_time_runs_out,
    "failsafe-gps": partial(gps_lost, math.inf),
    "failsafe-gps-recovers": partial(gps_lost, 8.0),
    "fence-moved": fence_moved,
    "autopilot-reboot": lambda rig: rig.autopilot.reboot(),
    "home-shifts": home_shifts,
    "link-drops": partial(link_drops, 20.0),
    "link-lost": partial(link_drops, math.inf),
    "link-loses": partial(link, loss=0.2),
    "link-delays": partial(link, delay_s=0.15),
    "link-repeats": partial(link, repeats=0.2),
    "link-garbles": partial(link, garbling=0.05),
    "link-slow": partial(link, baud=57_600),
    "killed": lambda rig: rig.kill(),
    "restarted": lambda rig: rig.kill(restart_after_s=5.0),
    "frozen": lambda rig: rig.freeze(10.0),
    "camera-dies": partial(camera, lambda image: None),
    "camera-raises": partial(camera, _raise),
    "camera-freezes": partial(camera, lambda image: np.indices(image.shape, np.float32)[0]),
    "camera-nan": partial(camera, lambda image: image * np.nan),
    "planner-raises": partial(planner, _raise),
    "planner-outside": partial(planner, lambda: [(900, 8, 10)]),
    "planner-too-high": partial(planner, lambda: [(50, 8, 200)]),
    "planner-nan": partial(planner, lambda: [(math.nan, 8, 10)]),
}
