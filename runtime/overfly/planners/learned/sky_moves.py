"""The moves that a network chooses between in flight. They go by the heading and the map, on no lattice.

A move is a ray at a fixed angle from the heading, or a lead: the most promising place in one eighth of the
compass, however far off. A move that would gain nothing is illegal, so no network can fly in circles.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel
from overfly.planners.learned import features
from overfly.planners.learned.features import OWN, UNKNOWN, heading_of
from overfly.planners.legs import crosses
from overfly.planners.motion import EASING_S, SHORTEST_M, Pace, corner_s, leg_s
from overfly.planners.route.swath import Ground, sweep

RAYS_RAD = np.radians([0.0, 14, -14, 30, -30, 55, -55, 90, -90, 135, -135, 180])
SECTORS = 8
INSPECTING = 2 * len(RAYS_RAD)  # the first lead to interest
SCOUTING = INSPECTING + SECTORS  # the first lead to unseen ground
MOVES = SCOUTING + SECTORS

LOW = 1.05  # times the inspection height: anything above is high
LONG = 2.3  # a long ray, in short ones
DETOUR = 1.5  # a way round an obstacle, in straight lines
WIDER = 1.7  # the swath within which a leg is said to leave something beside it

# What is worked out for each move.
COST_S, CORNER_S, WORTH, WEIGHTED, BESIDE, SCOUTED = range(6)


class Sky(NamedTuple):
    """What is fixed for a flight. Tiles are about half a swath wide."""

    walls: Floats
    places: Floats  # [tile row, tile column, 2]: the nearest point of the airspace to each tile's centre
    free: Mask  # tiles that lie wholly in the airspace
    pace: Pace
    low_m: float
    top_m: float
    low_ray_m: float
    high_ray_m: float


@kernel
def propose(sky: Sky, tiles: Floats, unseen: Ground, trail: Floats, may_climb: bool) -> tuple[Floats, Mask]:
    """[MOVES, 3] and which of them there are. `tiles` is the layers of `features`."""
    poses, found = np.empty((MOVES, 3)), np.zeros(MOVES, np.bool_)
    x, y, height = trail[-1, 0], trail[-1, 1], trail[-1, 2]
    east, north = heading_of(trail)
    poses[:, 0], poses[:, 1], poses[:, 2] = x, y, height
    high = height > LOW * sky.low_m
    for move in range(INSPECTING):
        angle, second = RAYS_RAD[move // 2], move % 2 == 1
        ux = east * math.cos(angle) - north * math.sin(angle)
        uy = north * math.cos(angle) + east * math.sin(angle)
        length = sky.high_ray_m if high else sky.low_ray_m * (LONG if second else 1.0)
        least = max(SHORTEST_M, 1.1 * sky.low_ray_m if second and not high else 0.3 * length)
        while length >= least and crosses(sky.walls, x, y, x + (length + 1) * ux, y + (length + 1) * uy):
            length *= 0.75
        found[move] = length >= least and (second or may_climb or not high)
        rise = _rise_m(sky, length, height, high and not second)
        poses[move, 0], poses[move, 1], poses[move, 2] = x + length * ux, y + length * uy, height + rise
        if not high:
            poses[move, 2] = sky.low_m

    size = unseen.cell_m
    scout_m = sky.high_ray_m if may_climb else sky.low_ray_m
    best, at = np.zeros(2 * SECTORS), np.zeros((2 * SECTORS, 2), np.int64)
    for row in range(tiles.shape[1]):
        for column in range(tiles.shape[2]):
            own, unknown = tiles[OWN, row, column], tiles[UNKNOWN, row, column]
            if own <= 0 and unknown <= 0:
                continue
            dx, dy = sky.places[row, column, 0] - x, sky.places[row, column, 1] - y
            away = math.sqrt(dx * dx + dy * dy)
            sector = _sector(dx * east + dy * north, dy * east - dx * north)
            for slot, score in (
                (sector, own * min(away / SHORTEST_M, 1.0) ** 2 / (away + 2 * size) ** 2),
                (SECTORS + sector, unknown * min(away / scout_m, 1.0) ** 2 / (away + scout_m)),
            ):
                if score > best[slot]:
                    best[slot], at[slot, 0], at[slot, 1] = score, row, column
    for slot in range(2 * SECTORS):
        move, row, column = INSPECTING + slot, at[slot, 0], at[slot, 1]
        if best[slot] > 0:
            to_x, to_y = sky.places[row, column, 0], sky.places[row, column, 1]
            if slot < SECTORS and sky.free[row, column]:
                to_x, to_y = _centre(tiles[OWN], row, column, to_x, to_y, size)
            length = math.sqrt((to_x - x) ** 2 + (to_y - y) ** 2)
            found[move] = length > 1.0
            poses[move, 0], poses[move, 1], poses[move, 2] = to_x, to_y, sky.low_m
            if slot >= SECTORS and may_climb:
                poses[move, 2] = height + _rise_m(sky, length, height, True)
    return poses, found


@kernel
def _rise_m(sky: Sky, length_m: float, height_m: float, up: bool) -> float:
    """The most that a leg can climb or descend without taking longer for it."""
    spare_s = max(length_m * sky.pace.level - EASING_S, 0.5 * length_m * sky.pace.level)
    if up:
        return min(spare_s / sky.pace.up, sky.top_m - height_m)
    drop_m = spare_s / sky.pace.down
    return -drop_m if height_m - drop_m > 1.5 * sky.low_m else sky.low_m - height_m


@kernel
def _sector(ahead: float, left: float) -> int:
    """Narrow ahead, where turning is free: the edges are at 0, ±22, ±56 and ±112 degrees."""
    side = abs(left)
    part = 0 if side < 0.4 * ahead else 1 if side < 1.5 * ahead else 2 if ahead > -0.4 * side else 3
    return 2 * part + (left < 0)


@kernel
def _centre(worth: Floats, row: int, column: int, x: float, y: float, size: float) -> tuple[float, float]:
    """The middle of the worth in and round a tile."""
    total = east = north = 0.0
    for i in range(max(row - 1, 0), min(row + 2, worth.shape[0])):
        for j in range(max(column - 1, 0), min(column + 2, worth.shape[1])):
            total += worth[i, j]
            east += worth[i, j] * (j - column)
            north += worth[i, j] * (i - row)
    return x + 0.8 * size * east / total, y + 0.8 * size * north / total


@kernel
def swept(sky: Sky, here: Floats, pose: Floats) -> tuple[Floats, bool]:
    """Three points: a move sees from the first to the last, and inspects from the second to the last.

    Also whether it has to go round something. Only the arrival of such a detour is known, and a descent too
    inspects only where it ends.
    """
    points = np.empty((3, 3))
    points[0], points[1], points[2] = here, here, pose
    blocked = crosses(sky.walls, here[0], here[1], pose[0], pose[1])
    for start in range(0 if blocked else 1 if here[2] > LOW * sky.low_m else 2, 2):
        points[start] = pose
        points[start, 0] -= 1.0
    return points, blocked


@kernel
def appraise(
    sky: Sky,
    worth: Ground,
    weighted: Ground,
    unseen: Ground,
    scratch: tuple[Ints, Ints],
    trail: Floats,
    poses: Floats,
    found: Mask,
) -> Floats:
    """[MOVES, 6], in the order of COST_S and the rest. `scratch` is zeros on the cells and on the tiles."""
    figures = np.zeros((MOVES, 6))
    figures[:, COST_S] = 1.0
    wide = Ground(*weighted[:4], WIDER * weighted.across, *weighted[5:])
    turn = np.empty((3, 3))
    turn[0], turn[1] = trail[max(len(trail) - 2, 0)], trail[-1]
    for move in np.flatnonzero(found):
        points, blocked = swept(sky, trail[-1], poses[move])
        figures[move, SCOUTED] = sweep(unseen, scratch[1], points, 0, 2, 0)
        figures[move, WEIGHTED] = gain = sweep(weighted, scratch[0], points, 1, 2, 0)
        if gain > 0:
            figures[move, WORTH] = sweep(worth, scratch[0], points, 1, 2, 0)
            figures[move, BESIDE] = max(sweep(wide, scratch[0], points, 1, 2, 0) - gain, 0.0)
        turn[2] = poses[move]
        figures[move, CORNER_S] = corner_s(turn, 0, 1, 2, sky.pace)
        figures[move, COST_S] = leg_s(turn, 1, 2, sky.pace) * (DETOUR if blocked else 1.0)
        figures[move, COST_S] += figures[move, CORNER_S] + 0.01
    return figures


@kernel
def flown(
    sky: Sky,
    worth: Ground,
    weighted: Ground,
    unseen: Ground,
    tiles: Floats,
    scratch: tuple[Ints, Ints],
    trail: Floats,
    pose: Floats,
) -> None:
    """Take out of `tiles`, `worth` and `weighted` what the leg to `pose` sees."""
    points, _ = swept(sky, trail[-1], pose)
    for row, column in _cells(unseen, scratch[1], points[::2].copy()):
        tiles[UNKNOWN, row, column] = 0
    block = round(unseen.cell_m / worth.cell_m)
    for row, column in _cells(weighted, scratch[0], points[1:]):
        for layer, cells in ((features.WORTH, worth.worth), (OWN, weighted.worth)):
            left = tiles[layer, row // block, column // block] - cells[row, column] / block**2
            tiles[layer, row // block, column // block] = left if left > 1e-4 else 0.0
            cells[row, column] = 0


@kernel
def _cells(ground: Ground, scratch: Ints, leg: Floats) -> list[tuple[int, int]]:
    """Those of some worth under a leg."""
    reach_m = (ground.across + ground.along) * leg[:, 2].max()
    spans = [
        (
            int((leg[:, axis].min() - reach_m - start_m) / ground.cell_m),
            int((leg[:, axis].max() + reach_m - start_m) / ground.cell_m) + 1,
        )
        for axis, start_m in ((1, ground.south_m), (0, ground.west_m))
    ]
    sweep(ground, scratch, leg, 0, 1, 1)
    cells = [
        (row, column)
        for row in range(max(spans[0][0], 0), min(spans[0][1], scratch.shape[0]))
        for column in range(max(spans[1][0], 0), min(spans[1][1], scratch.shape[1]))
        if scratch[row, column] and ground.worth[row, column] > 0
    ]
    sweep(ground, scratch, leg, 0, 1, -1)
    return cells
