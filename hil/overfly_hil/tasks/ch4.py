"""Thesis chapter 4: a camera at two heights over a 60 m field, mapped by an exact Kalman filter.

The task follows the authors' code rather than the text, so that our figures compare with theirs. What looks
unintended in that code is marked "Quirk", and is copied here only.
"""

import math
from functools import cache

import cv2
import numpy as np

from overfly.arrays import Floats
from overfly.maps.kalman import KalmanMap, matern32
from overfly.maps.measure import BlockCamera, Measure
from overfly.maps.view import View
from overfly.maps.views import Reward, scalar_view
from overfly.mission.grid import Grid
from overfly.planners.base import Task
from overfly.planners.moves import Lattice
from overfly_hil.tasks import fields
from overfly_hil.tasks.trial import Record, Trial, cell_poses

SIDE = 15
GRID = Grid(0.0, 0.0, 4.0, SIDE, SIDE)
CAMERA = BlockCamera(GRID)
HEIGHTS_M = (8.0, 14.0)
START = (2.0, 2.0, 14.0)
BUDGET_S = 150.0
THRESHOLD = 0.4
PRIOR = 1.82, 3.67  # its variance, and its length in metres
SPEED_MPS, ACCELERATION_MPS2 = 2.0, 2.0


def flight_s(start: Floats, end: Floats) -> Floats:
    """Straight, from rest to rest."""
    distance_m = np.linalg.norm(np.subtract(end, start), axis=-1)
    cruising_s = distance_m / SPEED_MPS + SPEED_MPS / ACCELERATION_MPS2
    reaches_speed = distance_m >= SPEED_MPS**2 / ACCELERATION_MPS2
    return np.where(reaches_speed, cruising_s, 2 * np.sqrt(distance_m / ACCELERATION_MPS2))


@cache
def lattice() -> Lattice:
    return Lattice(np.vstack([cell_poses(GRID, height_m) for height_m in HEIGHTS_M]), flight_s)


def camera(pose: Floats) -> Measure:
    measure = CAMERA(pose)
    if measure.weights.shape[1] > 1:
        # Quirk: a corner block of one cell weighs a half, which biases the mean.
        measure.weights[measure.weights == 1] = 0.5
    return measure


class Ch4(Trial):
    """`truth` is [row, column]; by default a split field is drawn from the seed."""

    def __init__(
        self,
        seed: int = 0,
        truth: Floats | None = None,
        reward: Reward = "specific",
        prior: tuple[float, float] = PRIOR,
    ) -> None:
        field_draw, self._noise = map(np.random.default_rng, np.random.SeedSequence(seed).spawn(2))
        self.truth = fields.split(field_draw, SIDE) if truth is None else truth
        self.map = KalmanMap(GRID, 0.5, matern32(GRID, *prior))
        self.lattice, self.start, self.budget = lattice(), np.array(START), BUDGET_S
        self.task = Task(moves=self.lattice, seed=seed, cost_offset=1.0, early=False)
        self._reward = reward

    def view(self) -> View:
        return scalar_view(self.map, THRESHOLD, camera, reward=self._reward)

    def read(self, pose: Floats) -> Floats:
        rows, columns, block, noise = CAMERA.footprint(pose)
        patch = self.truth[np.ix_(rows, columns)]
        # Quirks: the windows are equal, unlike the filter's blocks; OpenCV takes the width first, so a patch
        # that is not square is scrambled; and the filter's variance serves as a standard deviation.
        size = math.ceil(len(rows) / block), math.ceil(len(columns) / block)
        seen = (cv2.resize(patch, size, interpolation=cv2.INTER_AREA) if block > 1 else patch).ravel()
        return np.clip(self._noise.normal(seen, noise), 0, 1)

    def look(self, pose: Floats) -> None:
        self.map.update(camera(pose), self.read(pose))

    def scores(self) -> dict[str, float]:
        interest = self.truth >= THRESHOLD
        errors = (self.map.mean - self.truth)[interest]
        return {"trace": float(self.map.variance[interest].sum()), "rmse": math.sqrt(np.mean(errors**2))}

    def totals(self, record: Record) -> dict[str, float]:
        """The chapter adds planning time to flight time, and reads the map when the two fill the budget."""
        elapsed_s = np.cumsum(np.add(record["flight_s"], record["cpu_s"]))
        looks = int(np.count_nonzero(elapsed_s <= BUDGET_S + 1e-6))
        return {f"{name}_at_150s_with_cpu": record[name][looks] for name in ("trace", "rmse")}
