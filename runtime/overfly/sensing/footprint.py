"""Which cells a camera has in view, and which of them that inspects."""

import math

import numpy as np

from overfly.arrays import Floats, kernel
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose

INSPECTION_BAND = (0.85, 1.1)  # heights that inspect, as multiples of the lowest altitude
FARTHEST = 2.5  # ground more than this many heights away is seen too obliquely to map


def cells_around(grid: Grid, camera: Camera, pose: Pose) -> tuple[int, int, int, int]:
    """(row, column, rows, columns) of the part of the grid that holds the footprint. It may be empty."""
    across, along = camera.half_view
    rays = pose.to_level() @ np.array([[-across, -across, across, across], [-along, along] * 2, [1.0] * 4])
    farthest = math.inf if camera.is_point else FARTHEST
    east, north = np.clip(rays[:2] / np.maximum(-rays[2], 1e-3), -farthest, farthest).tolist()

    def span(offsets: list[float], start_m: float, count: int) -> tuple[int, int]:
        first = max(0, math.floor((start_m + min(offsets) * pose.height_m) / grid.cell_m))
        end = min(count, math.floor((start_m + max(offsets) * pose.height_m) / grid.cell_m) + 1)
        return first, max(0, end - first)

    row, rows = span(north, pose.y_m - grid.south_m, grid.rows)
    column, columns = span(east, pose.x_m - grid.west_m, grid.columns)
    return row, column, rows, columns


def edge_distances(
    grid: Grid, camera: Camera, pose: Pose, patch: tuple[int, int, int, int], narrowed: float = 1.0
) -> Floats:
    """[2, row, column]: metres by which each cell's centre lies within the image's sides, and its ends."""
    row, column, rows, columns = patch
    across, along = camera.half_view
    axes = pose.rotation()
    axes[:2] += np.outer((pose.rise_east, pose.rise_north), axes[2])  # a cell further up a slope is higher
    return _edge_distances(
        axes,
        grid.west_m + (column + 0.5) * grid.cell_m - pose.x_m,
        grid.south_m + (row + 0.5) * grid.cell_m - pose.y_m,
        float(pose.height_m),
        grid.cell_m,
        rows,
        columns,
        across * narrowed,
        along * narrowed,
    )


@kernel
def _edge_distances(
    rotation: Floats,
    east_m: float,
    north_m: float,
    height_m: float,
    cell_m: float,
    rows: int,
    columns: int,
    across: float,
    along: float,
) -> Floats:
    within = np.empty((2, rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            east, north = east_m + column * cell_m, north_m + row * cell_m
            right = rotation[0, 0] * east + rotation[1, 0] * north - rotation[2, 0] * height_m
            down = rotation[0, 1] * east + rotation[1, 1] * north - rotation[2, 1] * height_m
            depth = rotation[0, 2] * east + rotation[1, 2] * north - rotation[2, 2] * height_m
            within[0, row, column] = across * depth - abs(right)
            within[1, row, column] = along * depth - abs(down)
    return within


def mark_inspected(
    first_s: Floats, grid: Grid, camera: Camera, pose: Pose, low_m: float, time_s: float
) -> None:
    """Note the time in each cell of `first_s` that this look is the first to inspect.

    A look inspects the cells whose centres are in view, if it is from about the lowest altitude. Being a
    little higher earns no wider a footprint.
    """
    if not INSPECTION_BAND[0] * low_m <= pose.height_m <= INSPECTION_BAND[1] * low_m:
        return
    patch = row, column, rows, columns = cells_around(grid, camera, pose)
    within = edge_distances(grid, camera, pose, patch, min(1.0, low_m / pose.height_m))
    times = first_s[row : row + rows, column : column + columns]
    np.minimum(times, time_s, out=times, where=np.minimum(within[0], within[1]) >= 0)
