"""A perfect aircraft with a perfect camera, to try planners without MAVLink or rendering."""

import math
from dataclasses import dataclass

import numpy as np
import shapely

from overfly.maps.survey_view import survey_view
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.mission.site import Site
from overfly.planners.base import Situation, Survey
from overfly.planners.motion import Motion
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import mark_inspected

CAMERA = Camera(320, 256, 60)
SQUARE = shapely.box(0, 0, 200, 160)
HOLED_L = shapely.Polygon(
    [(0, 0), (220, 0), (220, 70), (90, 70), (90, 180), (0, 180)], [[(30, 30), (60, 30), (60, 90), (30, 90)]]
)


def task_for(field, band_m=(10.0, 60.0), seed=0):
    grid = Grid.covering(field.bounds, 2)
    holes = shapely.MultiPolygon([shapely.Polygon(ring) for ring in field.interiors])
    site = Site(
        LocalFrame(47, 8), field, field, holes, grid, shapely.contains_xy(field, *grid.centres()), None
    )
    home = shapely.get_coordinates(field.buffer(-3))[0]
    return Survey.of(field, Airspace(site, home), CAMERA, Motion(5.0), band_m, seed), site


def view_of(site, chance, seen, inspected, low_m=10.0, high_m=60.0):
    seen_from_m = np.where(seen, high_m, np.inf)
    return survey_view(
        site.grid, site.inside, chance, seen_from_m, inspected, CAMERA, low_m, lambda: 1.0 - seen
    )


@dataclass
class Flown:
    track: np.ndarray
    inspected_s: np.ndarray
    seen: np.ndarray
    time_s: float


def fly(planner, task, site, hot, budget_s=3000.0):
    """Flies a leg at a time, and asks for a plan before each."""
    inspected_s, seen_s = np.full(hot.shape, np.inf), np.full(hot.shape, np.inf)
    track, ahead, time_s = [np.array([*task.airspace.home_xy, task.low_m])], np.empty((0, 3)), 0.0
    while time_s < 2 * budget_s:
        seen = np.isfinite(seen_s) & site.inside
        chance = (np.where(seen, hot, (hot[seen].sum() + 5) / (seen.sum() + 100)) * site.inside).astype(
            np.float32
        )
        view = view_of(site, chance, seen, np.isfinite(inspected_s), task.low_m, task.high_m)
        ahead = planner.plan(view, Situation(track[-1], ahead, 0, budget_s - time_s))
        if not len(ahead):
            break
        start, end = track[-1], ahead[0]
        track.append(end)
        ahead = ahead[1:]
        leg_s = np.diff(task.motion.times(np.array(track[-3:])))[-1]
        yaw = math.atan2(*(end - start)[:2])
        for share in np.linspace(0, 1, 2 + int(leg_s * 1.5)):
            pose = Pose(*(start + share * (end - start)), yaw_rad=yaw)
            mark_inspected(inspected_s, site.grid, CAMERA, pose, task.low_m, time_s + share * leg_s)
            mark_inspected(seen_s, site.grid, CAMERA, pose, pose.height_m, 0.0)
        time_s += leg_s
    return Flown(np.array(track), inspected_s, np.isfinite(seen_s), time_s)


def spots(site, *centres, radius_m=7):
    x, y = site.grid.centres()
    near = [np.hypot(x - cx, y - cy) < radius_m for cx, cy in centres]
    return np.any([np.zeros(site.grid.shape, bool), *near], axis=0) & site.inside
