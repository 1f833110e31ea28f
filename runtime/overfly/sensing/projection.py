"""Lay a whole frame on the ground: every pixel lands in a cell, and each cell takes its pixels' mean."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats, kernel
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import cells_around, edge_distances
from overfly.sensing.observation import Observation

MOST_SPLITS = 16


class Patch(NamedTuple):
    row: int
    column: int
    means: Floats  # [layer, row, column]; NaN where no pixel fell
    cover: NDArray[np.uint8]


def project(image: Floats, camera: Camera, pose: Pose, grid: Grid, time_s: float) -> Observation | None:
    """None if no pixel with a reading falls on the grid."""
    image = np.ascontiguousarray(image, np.float32)
    if (patch := project_layers(image[None], camera, pose, grid)) is None:
        return None
    return Observation(
        time_s, pose, patch.row, patch.column, patch.means[0], patch.cover, _pixel_noise(image)
    )


def project_layers(layers: Floats, camera: Camera, pose: Pose, grid: Grid) -> Patch | None:
    """float32 [layer, row, column] span the frame, at any resolution. NaN in the first marks no reading."""
    if not (all(map(math.isfinite, pose)) and pose.height_m > 0):
        return None
    patch = row, column, rows, columns = cells_around(grid, camera, pose)
    if rows == 0 or columns == 0:
        return None
    cell = grid.cell_m
    to_patch = np.array(
        [[1, 0, -grid.west_m - column * cell], [0, 1, -grid.south_m - row * cell], [0, 0, cell]]
    )
    wide, tall = camera.width_px / layers.shape[2], camera.height_px / layers.shape[1]
    to_frame = np.array([[wide, 0, (wide - 1) / 2], [0, tall, (tall - 1) / 2], [0, 0, 1]])
    # Pixels as large as cells would skip some, so they are split until two fit across a cell.
    splits = min(math.ceil(2 * max(wide, tall) * pose.height_m / camera.focal_px / cell), MOST_SPLITS)
    means = _cell_means(layers, to_patch @ camera.to_ground(pose) @ to_frame, rows, columns, splits)
    if np.isnan(means[0]).all():
        return None
    share = np.clip(0.5 + edge_distances(grid, camera, pose, patch) / cell, 0, 1)
    return Patch(row, column, means, (255.5 * share[0] * share[1]).astype(np.uint8))


def place_reading(image: Floats, camera: Camera, pose: Pose, grid: Grid, time_s: float) -> Observation | None:
    """A point sensor's one pixel, filed under the nearest cell. None if it is no number, or off the grid."""
    if not (all(map(math.isfinite, (*pose, image[0, 0]))) and pose.height_m > 0):
        return None
    if 0 in cells_around(grid, camera, pose)[2:]:
        return None
    offsets_m = np.array([pose.y_m - grid.south_m, pose.x_m - grid.west_m])
    row, column = np.clip(offsets_m // grid.cell_m, 0, np.array(grid.shape) - 1).astype(int).tolist()
    return Observation(
        time_s, pose, row, column, image.astype(np.float32), np.full((1, 1), 255, np.uint8), 0.0
    )


@kernel
def _cell_means(layers: Floats, to_patch: Floats, rows: int, columns: int, splits: int) -> Floats:
    depth, height, width = layers.shape
    outside = rows * columns
    sums, counts = np.zeros((depth, outside + 1)), np.zeros(outside + 1, np.int32)
    cells = np.empty(width, np.int32)
    step_x, step_y, step_w = (
        np.float32(to_patch[0, 0]),
        np.float32(to_patch[1, 0]),
        np.float32(to_patch[2, 0]),
    )
    for line in range(height * splits):
        v = (line + 0.5) / splits - 0.5
        pixels = layers[0, line // splits]
        for part in range(splits):
            u = (part + 0.5) / splits - 0.5
            x0 = np.float32(to_patch[0, 0] * u + to_patch[0, 1] * v + to_patch[0, 2])
            y0 = np.float32(to_patch[1, 0] * u + to_patch[1, 1] * v + to_patch[1, 2])
            w0 = np.float32(to_patch[2, 0] * u + to_patch[2, 1] * v + to_patch[2, 2])
            for i in range(width):  # free of branches, so that it runs in vector registers
                w = w0 + step_w * np.float32(i)
                x, y = (x0 + step_x * np.float32(i)) / w, (y0 + step_y * np.float32(i)) / w
                lands = (w > 0) & (x >= 0) & (x < np.float32(columns)) & (y >= 0) & (y < np.float32(rows))
                cell = np.int32(np.int32(y) * np.int32(columns) + np.int32(x))
                cells[i] = cell if lands & (abs(pixels[i]) < np.float32(np.inf)) else np.int32(outside)
            # Neighbouring pixels mostly share a cell, so each run of them is summed before it is stored.
            for layer in range(depth):
                values, into = layers[layer, line // splits], sums[layer]
                current, start, total = cells[0], 0, 0.0
                for i in range(width):
                    if cells[i] != current:
                        into[current] += total
                        counts[current] += i - start
                        current, start, total = cells[i], i, 0.0
                    total += values[i]
                into[current] += total
                counts[current] += width - start
    means = sums[:, :outside] / (counts[:outside] // depth)
    return means.astype(np.float32).reshape(depth, rows, columns)


@kernel
def _pixel_noise(image: Floats) -> float:
    """From the median second difference at some hundreds of places, which edges and slopes hardly move."""
    height, width = image.shape
    bends = [
        abs(image[row, column - 1] - 2.0 * image[row, column] + image[row, column + 1])
        for row in range(0, height, max(1, height // 16))
        for column in range(1, width - 1, max(1, width // 16))
    ]
    usable = np.array(bends)
    usable = usable[np.isfinite(usable)]
    return float(np.median(usable)) * 1.4826 / math.sqrt(6.0) if usable.size else 0.0
