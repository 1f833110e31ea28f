"""What each move of a flight is worth. A reward is in seconds: those that a move saves, less those it takes.

Scouting saves mowing. Inspecting shortens the tour that is left, which `chores` estimates.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Mask, kernel
from overfly.planners.learned.chores import relief_s
from overfly.planners.learned.features import OWN, SPARE_COLUMNS, WORTH, Candidates
from overfly.planners.learned.sky_moves import COST_S, INSPECTING, LOW, SCOUTING, Sky, swept
from overfly.planners.route.swath import Ground

UNIT_S = 50.0  # of reward
MARGINAL = 4.0  # the last interest that is worth fetching takes this many times as long as the mean
BOUNTY = 0.3  # of a tour's time is paid out for inspecting, on top of the shorter tour
SLIGHT = 0.02  # cells or tiles: a gain that is no reason for a move


class Rates(NamedTuple):
    """The seconds of flying that one unit of each stands for."""

    worth_s: float
    weighted_s: float
    high_tile_s: float  # a tile seen for the first time, from high up
    low_tile_s: float


@kernel
def priced(
    sky: Sky,
    grid: Ground,
    tiles: Floats,
    boxes: Floats,
    here: Floats,
    poses: Floats,
    found: Mask,
    figures: Floats,
    rates: Rates,
) -> tuple[Candidates, Floats]:
    """The moves as the network is shown them, and their rewards apart from the shorter tour."""
    usual_s, tile_s = 2 * sky.low_ray_m * sky.pace.level, grid.cell_m * sky.pace.level
    legal, gains, rewards, shown = (
        found.copy(),
        np.zeros(len(poses)),
        np.zeros(len(poses)),
        np.zeros(len(poses)),
    )
    spare, leg = np.zeros((len(poses), SPARE_COLUMNS)), np.empty((2, 2))
    middle_x, middle_y, spread_m = _middle(tiles[OWN], grid)
    out_m = math.hypot(here[0] - middle_x, here[1] - middle_y)
    for move in np.flatnonzero(found):
        cost_s, corner_s, worth, weighted, beside, scouted = figures[move]
        x, y, height_m = poses[move]
        scouted_s = scouted * (
            rates.high_tile_s if max(height_m, here[2]) > LOW * sky.low_m else rates.low_tile_s
        )
        inspected_s, shorter_s, gliding = rates.weighted_s * weighted, 0.0, height_m < here[2] - 1
        if worth > 0:
            points, _ = swept(sky, here, poses[move])
            for end in range(2):
                leg[end, 0] = (points[1 + end, 0] - grid.west_m) / grid.cell_m
                leg[end, 1] = (points[1 + end, 1] - grid.south_m) / grid.cell_m
            shorter_s = relief_s(tiles[WORTH], boxes, tile_s, leg, MARGINAL * rates.worth_s * worth)
        legal[move] = weighted > SLIGHT or (scouted > SLIGHT and scouted_s > 0) or gliding
        gains[move] = (1.5 * inspected_s + scouted_s) / (2 * usual_s)
        rewards[move] = (BOUNTY * inspected_s + scouted_s - cost_s) / UNIT_S
        shown[move] = rewards[move] + shorter_s / UNIT_S
        end_out_m = math.hypot(x - middle_x, y - middle_y)
        for column, feature in enumerate(
            (
                math.sqrt(0.75 * rates.worth_s * worth / cost_s),
                math.sqrt(0.75 * inspected_s / cost_s),
                math.sqrt(0.5 * scouted_s / cost_s),
                math.sqrt(0.75 * rates.weighted_s * beside / cost_s),
                beside / (beside + weighted + 1e-6),
                corner_s / 2,
                math.log(height_m / sky.low_m),
                math.asinh(10 * shown[move]),
                1.0 * (INSPECTING <= move < SCOUTING),
                1.0 * (move >= SCOUTING),
                1.0 * gliding,
                math.asinh(shorter_s / cost_s),
                math.asinh(end_out_m / spread_m),  # outlying ground is best not left for last
                math.asinh((end_out_m - out_m) * sky.pace.level / usual_s),
            )
        ):
            spare[move, column] = feature
    costs = figures[:, COST_S] / usual_s
    return Candidates(poses, legal, 2 * grid.across * poses[:, 2], gains, costs, shown, spare), rewards


@kernel
def _middle(mass: Floats, grid: Ground) -> tuple[float, float, float]:
    """The centre of a raster's mass, and its spread, in metres."""
    total, east, north, square = 1e-9, 0.0, 0.0, 0.0
    for row in range(mass.shape[0]):
        for column in range(mass.shape[1]):
            total += mass[row, column]
            east += mass[row, column] * column
            north += mass[row, column] * row
            square += mass[row, column] * (row**2 + column**2)
    east, north = east / total, north / total
    spread = math.sqrt(max(square / total - east**2 - north**2, 0.0) + 4)
    return (
        grid.west_m + (east + 0.5) * grid.cell_m,
        grid.south_m + (north + 0.5) * grid.cell_m,
        spread * grid.cell_m,
    )
