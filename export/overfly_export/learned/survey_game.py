"""A whole survey, without the aircraft: each move is a leg, timed by the runtime's model of PX4.

Fusing frames would cost a hundred times what the network does. So each field is mapped once from high up, by
the runtime's own camera model and map, and an episode uncovers that map as its legs pass over it.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.flight.surveyor import Surveyor
from overfly.maps.gaussian import GaussianMap
from overfly.maps.interest import HotSpots, guess_unseen
from overfly.maps.survey_view import survey_view
from overfly.maps.view import View
from overfly.mission.airspace import Airspace
from overfly.mission.site import Site
from overfly.mission.spec import Interest, parse_mission
from overfly.planners.base import Situation, Survey
from overfly.planners.learned.sky import Chart, SkyState
from overfly.planners.learned.sky_moves import swept
from overfly.planners.learned.sky_prices import UNIT_S
from overfly.planners.route import Route
from overfly.planners.route.swath import sweep
from overfly.sensing.camera import Pose
from overfly.sensing.projection import project
from overfly_export.learned.games import TRAINING_SEEDS
from overfly_hil.camera import SimulatedCamera
from overfly_hil.generate import STYLES, generate_world
from overfly_hil.score import truly_interesting
from overfly_hil.world import site_for

FIELDS = 96  # for training, and as many others for examination; each is flown with many thresholds
GOAL = 0.91  # an episode ends with this share of the true interest inspected
MOST_MOVES = 400
STRANDED_S = 300.0  # the penalty for running out of moves with time in hand and the goal not reached


@dataclass(frozen=True)
class _Field:
    site: Site
    task: Survey
    truth: Floats
    belief: GaussianMap


@lru_cache(2 * FIELDS)
def _field(number: int) -> _Field:
    rng = np.random.default_rng([TRAINING_SEEDS.start, number])
    area_m2 = 1e4 * rng.choice([2, 4, 7, 10, 14], p=[0.1, 0.2, 0.25, 0.35, 0.1])
    style = str(rng.choice([*STYLES, "patches", "mixed"]))
    world = generate_world(TRAINING_SEEDS.start + number, area_m2, style=style, irregular=rng.random() < 0.6)
    # Real crops are more speckled than any style.
    grain = rng.standard_normal((round(math.sqrt(area_m2) / rng.uniform(2, 6)),) * 2, np.float32)
    grain = cv2.resize(grain, world.values.shape[::-1], interpolation=cv2.INTER_CUBIC)
    world = replace(world, values=world.values + np.float32(rng.uniform(0, 0.9) ** 2) * grain)
    bands_m = [[10, 100], [10, 60], [10, 40], [8, 120], [15, 100]]
    mission = parse_mission(
        {
            "field": {"cell_m": 2},
            "interest": {"highest_percent": 5},
            "sensor": {"fov_deg": float(rng.choice([50, 60, 60, 70])), "pixels": [160, 128]},
            "flight": {
                "altitude_m": bands_m[rng.choice(5, p=[0.5, 0.15, 0.1, 0.1, 0.15])],
                "speed_mps": float(rng.choice([4, 5, 5, 5, 7])),
            },
        }
    )
    site = site_for(mission, world)
    assert site.home_xy
    task = Surveyor(mission, site).task(Airspace(site, site.home_xy))
    grid, height_m = site.grid, min(task.high_m, 0.5 * math.sqrt(area_m2))
    camera = SimulatedCamera(world, task.camera, lambda _: None)
    belief = GaussianMap(grid, site.inside, task.camera.focal_px)
    step = max(1, int(0.8 * min(task.camera.footprint_m(height_m)) / grid.cell_m))
    x_m, y_m = grid.centres()
    for x in [*x_m[0, step // 2 :: step], x_m[0, -1]]:
        for y in [*y_m[step // 2 :: step, 0], y_m[-1, 0]]:
            pose = Pose(x, y, height_m)
            if look := project(camera.render(pose), task.camera, pose, grid, 0.0):
                belief.fuse(look)
    return _Field(site, task, world.cell_means(grid), belief)


class SurveyEpisode:
    """Its score is a plain estimate of the lawnmower's time over its own, or under 1 if it falls short."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        field = self._field = _field(seed % FIELDS + FIELDS * (seed not in TRAINING_SEEDS))
        task, inside = field.task, field.site.inside
        percent = math.exp(rng.uniform(0, math.log(8 if rng.random() < 0.9 else 40)))
        interest = Interest(highest_percent=percent)
        self._chance = HotSpots(interest, field.belief).chance()
        self._interesting = np.flatnonzero(truly_interesting(field.truth, inside, interest))
        self._seen, self._inspected = np.zeros((2, *inside.shape), np.int16)  # by so many legs
        self._share = percent / 100

        view = self._view()
        chart = Chart(task, view)
        self._cells = chart.cells._replace(worth=self._chance, cell_m=view.grid.cell_m)
        self._in_view = self._cells._replace(ceiling_m=math.inf, side_margin_m=0.0, end_margin_m=0.0)
        self._mowing_s = task.field.area * chart.mow_s
        self._budget_s = self._mowing_s * (1.3 if rng.random() < 0.85 else rng.uniform(0.2, 0.6)) + 200
        self._spent_s, self._moves = task.motion.takeoff_s(task.low_m), 0
        start = np.array([[*task.airspace.nearest(task.airspace.home_xy), chart.sky.low_m]])
        self.state = SkyState.of(chart, view, start, self._budget_s - self._spent_s)
        self.done, self.score = not self.state.legal.any(), 0.0
        self._teacher: Route | None = None
        self._ahead: Floats = start[:0]

    def _view(self) -> View:
        site, task = self._field.site, self._field.task
        seen = (self._seen > 0) & site.inside
        chance = guess_unseen(self._chance * seen, seen, site.inside, site.grid, self._share)
        seen_from_m = np.where(seen, np.float32(task.high_m), np.float32(np.inf))
        return survey_view(
            site.grid,
            site.inside,
            chance,
            seen_from_m,
            self._inspected > 0,
            task.camera,
            task.low_m,
            chance.copy,
        )

    def step(self, move: int) -> tuple[float, float]:
        state, chart = self.state, self.state.chart
        reward, discount = float(state.rewards[move]), float(state.discounts[move])
        self._spent_s += float(state.costs_s[move])
        self._moves += 1
        points, _ = swept(chart.sky, state.pose, state.poses[move])
        self.state = state.after(move)
        reward += self.state.potential - state.potential
        sweep(self._cells, self._inspected, points, 1, 2, 1)
        sweep(self._in_view, self._seen, points, 0, 2, 1)
        # What a low leg sees it also inspects, so the map turns out as it was imagined.
        if points[:, 2].max() > chart.cells.ceiling_m and self.state.share_unseen < state.share_unseen:
            self.state = SkyState.of(chart, self._view(), self.state.trail, self.state.left_s)

        found = np.count_nonzero(self._inspected.ravel()[self._interesting]) / len(self._interesting)
        self.done = bool(found >= GOAL) or self._moves >= MOST_MOVES or not self.state.legal.any()
        self.score = self._mowing_s / self._spent_s if found >= GOAL else found / GOAL
        if self.done and found < GOAL and self.state.left_s > STRANDED_S and self._moves < MOST_MOVES:
            reward -= (GOAL - found) * STRANDED_S / UNIT_S
        return reward, discount

    def advice(self) -> Floats:
        """A move is the better, the nearer it keeps to where `route` would be at the same moments."""
        state, task = self.state, self._field.task
        self._teacher = self._teacher or Route(task)
        situation = Situation(state.pose, self._ahead, 0, state.left_s)
        route = np.vstack([state.pose, self._teacher.plan(self._view(), situation)])
        times_s = task.motion.times(route)
        wanted = np.column_stack([np.interp(state.costs_s, times_s, axis) for axis in route.T])
        apart = np.linalg.norm((state.poses - wanted) * (1, 1, 3), axis=1)
        logits = np.where(state.legal, -12 * apart / (state.costs_s * task.motion.speed_mps + 10), -np.inf)
        self._ahead = route[1:][times_s[1:] > state.costs_s[logits.argmax()] + 1]
        chances = np.exp(logits - logits.max())
        return np.asarray(chances / chances.sum())


def survey(seed: int) -> SurveyEpisode:
    return SurveyEpisode(seed)
