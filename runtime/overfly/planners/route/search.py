"""What scouting and the low tour share: rasters to plan on, drafting, and annealing in the airspace."""

import math

import numpy as np
import shapely

from overfly.arrays import Floats
from overfly.maps.pooling import pool
from overfly.mission.grid import Grid
from overfly.planners.base import Survey
from overfly.planners.coverage import long_side_rad
from overfly.planners.legs import join
from overfly.planners.route.anneal import Aim, Result, anneal
from overfly.planners.route.draft import draft
from overfly.planners.route.swath import Ground

SIDE_MARGIN = 0.01  # of half the swath
END_MARGIN_M = 2.5
GRACE_S = 10.0  # a route that is no later than this is left for annealing to tighten
DRAFT_CELLS = 150_000  # cells times directions that one draft may look at


def ground_of(
    task: Survey, grid: Grid, worth: Floats, height_m: float, cells_across: int, ceiling_m: float
) -> Ground:
    """`worth`, pooled until a swath from `height_m` is about `cells_across` cells wide."""
    across, along = task.camera.half_view
    block = max(1, round(2 * across * height_m / cells_across / grid.cell_m))
    placed = grid.west_m, grid.south_m, block * grid.cell_m
    margins_m = SIDE_MARGIN * across * height_m, END_MARGIN_M
    return Ground(pool(worth, block), *placed, across, along, float(ceiling_m), *margins_m)


class Search:
    def __init__(self, task: Survey) -> None:
        self.task = task
        self._random = np.random.default_rng(task.seed)
        self._long_side_rad = long_side_rad(task.field)

    def draft(self, kept: Floats, ground: Ground, aim: Aim, directions: int) -> tuple[Floats, float]:
        """`kept` with a fresh route after it that fits the time, and the price that it was drawn at."""
        task, height_m = self.task, aim.band_m[1]
        cells = int(np.count_nonzero(ground.worth))
        if cells == 0:
            return kept, aim.price_range[1]
        directions = min(max(DRAFT_CELLS // cells, 1), directions)
        angles = self._long_side_rad + np.arange(directions) * math.pi / directions
        xy, price = draft(ground, kept[-1], height_m, angles, task.motion.pace, aim.goal, aim.limit_s)
        for outside in np.flatnonzero(~shapely.contains_xy(task.airspace.inner, *xy.T)):
            xy[outside] = task.airspace.nearest(xy[outside])
        points = np.column_stack([xy, np.full(len(xy), height_m)])
        route = np.vstack([kept, join(task.airspace, kept[-1], points)])
        return self.fitted(route, len(kept), aim), price

    def fitted(self, route: Floats, fixed: int, aim: Aim) -> Floats:
        """The route up to the first waypoint that leaves no time to come home, for annealing to pull in."""
        motion = self.task.motion
        home_s = np.hypot(*(route[:, :2] - aim.home_xy).T) * motion.pace.level
        back_s = motion.times(route) + aim.home_share * home_s
        in_time = int(np.searchsorted(np.maximum.accumulate(back_s), aim.limit_s + GRACE_S))
        return route[: max(fixed, in_time + 1)]

    def anneal(
        self, route: Floats, fixed: int, ground: Ground, aim: Aim, price: float, heat_s: float, moves: int
    ) -> Result:
        task, seed = self.task, int(self._random.integers(2**31))
        route = np.ascontiguousarray(self.fitted(route, fixed, aim), np.float64)
        return anneal(
            route, fixed, ground, task.airspace.walls, task.motion.pace, aim, price, heat_s, moves, seed
        )
