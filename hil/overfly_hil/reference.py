"""The lawnmower that a survey is measured against.

It flies the same aircraft, with the whole route uploaded before take-off as a ground station would. Every
doubt goes its way: it has no budget, its camera has no pose error, and it never waits for a planner.
"""

import itertools
import math

import numpy as np
import shapely

from overfly.arrays import Floats, Mask
from overfly.autopilot.items import Item
from overfly.autopilot.wire import mavlink
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import Site
from overfly.nearest import filled_from_nearest
from overfly.planners.base import Survey
from overfly.planners.coverage import far_side_xy, lawnmower, sparse_first
from overfly.sensing.camera import Pose
from overfly.sensing.footprint import mark_inspected
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.autopilot.telemetry import LAYOUTS
from overfly_hil.score import Inspection

LONGEST_FLOWN_S = 3600.0
BOOT_S = 5.0


def true_pose(autopilot: BuiltinAutopilot, frame: LocalFrame, time_s: float) -> Pose:
    lat_deg, lon_deg, *rest = autopilot.true_pose(time_s)
    return Pose(*frame.to_xy(lat_deg, lon_deg), *rest)


def route_times_s(task: Survey, route: Floats) -> tuple[Floats, Floats]:
    """The route from above home, and the expected time at each of its points."""
    points = np.vstack([[*task.airspace.home_xy, task.low_m], route])
    return points, task.motion.takeoff_s(task.low_m) + task.motion.times(points)


def mow(task: Survey, site: Site, interesting: Mask, rate_hz: float) -> tuple[list[Inspection], bool]:
    """One inspection from either side, and whether they were flown. A very long route is only timed.

    The far side has a home of its own. It pays only what the real one does to reach the field.
    """
    sides = [(side, late_s, *route_times_s(side, lawnmower(side))) for side, late_s in _sides(task, site)]
    flown = all(times_s[-1] <= LONGEST_FLOWN_S for *_, times_s in sides)
    firsts = [
        late_s
        + (
            _fly(side, site, points, interesting, rate_hz)
            if flown
            else _estimate(side, site, points, times_s)
        )
        for side, late_s, points, times_s in sides
    ]
    return [Inspection.of(first_s, interesting) for first_s in firsts], flown


def sample_sparsely(task: Survey, site: Site, interesting: Mask) -> list[Inspection]:
    """The same for `sparse_first`, which is only timed."""
    return [
        Inspection.of(late_s + _estimate(side, site, *route_times_s(side, sparse_first(side))), interesting)
        for side, late_s in _sides(task, site)
    ]


def _sides(task: Survey, site: Site) -> list[tuple[Survey, float]]:
    """Each with the seconds by which it starts late."""
    airspace, band_m = Airspace(site, far_side_xy(task)), (task.low_m, task.high_m)
    far = Survey.of(task.field, airspace, task.camera, task.motion, band_m, task.seed)
    transit_s = site.field.distance(shapely.Point(task.airspace.home_xy)) / task.motion.speed_mps
    return [(task, 0.0), (far, transit_s)]


def _fly(task: Survey, site: Site, points: Floats, interesting: Mask, rate_hz: float) -> Floats:
    """[grid]: seconds from take-off until each cell is inspected."""
    autopilot = BuiltinAutopilot(*site.frame.to_latlon(*task.airspace.home_xy), seed=task.seed)
    autopilot.advance(BOOT_S)
    _start(autopilot, _items(task, site.frame, points))
    while autopilot.armed and autopilot.landed:
        autopilot.advance(autopilot.time_s + 0.05)
    takeoff_s, mission_mode = autopilot.time_s, autopilot.mode

    first_s = np.full(site.grid.shape, np.inf)
    for frame in itertools.count(1):
        time_s = frame / rate_hz
        autopilot.advance(takeoff_s + time_s)
        pose = task.camera.pose(true_pose(autopilot, site.frame, takeoff_s + time_s))
        mark_inspected(first_s, site.grid, task.camera, pose, task.low_m, time_s)
        ended = autopilot.mode is not mission_mode or autopilot.landed or time_s > 2 * LONGEST_FLOWN_S
        if ended or (frame % 100 == 0 and np.isfinite(first_s[interesting]).all()):
            break
    return first_s


def _items(task: Survey, frame: LocalFrame, points: Floats) -> list[Item]:
    def place(command: int, point: Floats, radius_m: float = 0.0) -> Item:
        x, y = (round(degrees * 1e7) for degrees in frame.to_latlon(*point[:2]))
        above_home = mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT_INT
        return Item(above_home, command, param2=radius_m, param4=math.nan, x=x, y=y, z=point[2])

    radii_m = [task.airspace.corner_radius(*points[i - 1 : i + 2]) for i in range(1, len(points) - 1)]
    if radii_m:
        # A first row that starts within its radius of home would be flown from home, askew.
        radii_m[0] = min(radii_m[0], max(math.dist(*points[:2]) / 2, 0.5))
    speed = Item(
        mavlink.MAV_FRAME_MISSION, mavlink.MAV_CMD_DO_CHANGE_SPEED, 0, 1, 1, task.motion.speed_mps, -1
    )
    return [
        place(mavlink.MAV_CMD_NAV_TAKEOFF, points[0]),
        speed,
        *(
            place(mavlink.MAV_CMD_NAV_WAYPOINT, *stop)
            for stop in zip(points[1:], [*radii_m, 0.5], strict=False)
        ),
    ]


def _start(autopilot: BuiltinAutopilot, items: list[Item]) -> None:
    """Nothing is lost on this link, so the items are sent without waiting to be asked for."""
    codec = mavlink.MAVLink(None, 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
    messages = [
        # Nobody reads the telemetry, and packing it would take most of the time.
        *(
            codec.command_long_encode(1, 1, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0, layout.id, -1, *[0] * 5)
            for layout in LAYOUTS.values()
        ),
        codec.mission_count_encode(1, 1, len(items)),
        *(codec.mission_item_int_encode(1, 1, index, *item) for index, item in enumerate(items)),
        codec.command_long_encode(1, 1, mavlink.MAV_CMD_MISSION_START, 0, *[0] * 7),
    ]
    for message in messages:
        autopilot.receive(message.pack(codec))


def _estimate(task: Survey, site: Site, points: Floats, times_s: Floats) -> Floats:
    """[grid]: the time at which the route passes closest to each cell."""
    grid = site.grid
    steps_s = np.arange(times_s[0], times_s[-1], grid.cell_m / task.motion.speed_mps)
    column, row = (
        np.clip((np.interp(steps_s, times_s, along) - start_m) // grid.cell_m, 0, count - 1).astype(int)
        for along, start_m, count in (
            (points[:, 0], grid.west_m, grid.columns),
            (points[:, 1], grid.south_m, grid.rows),
        )
    )
    passed_s = np.full(grid.shape, np.inf)
    np.minimum.at(passed_s, (row, column), steps_s)
    return filled_from_nearest(passed_s, ~np.isinf(passed_s))
