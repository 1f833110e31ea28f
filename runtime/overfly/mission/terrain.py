"""The ground's heights round a field, on a grid of their own that a flight folder keeps.

They are in the datum of the file that they came from, which nobody needs to know: only differences from the
height at home are flown. They are rounded to centimetres at once, so the stored copy is exact.
"""

import base64
import zlib
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats, Mask
from overfly.mission.grid import Grid

FLAT_AROUND_M, FLAT_CELL_M = 3000.0, 100.0


@dataclass(frozen=True, eq=False)
class Terrain:
    grid: Grid
    heights_m: Floats  # [row, column], at the cells' centres; where none is known, the nearest that is
    known: Mask

    @classmethod
    def of(cls, grid: Grid, heights_m: Floats) -> "Terrain":
        """NaN marks a cell with no height."""
        known = np.isfinite(heights_m)
        if known.any() and not known.all():
            from overfly.nearest import filled_from_nearest  # with OpenCV, which is slow to load

            heights_m = filled_from_nearest(heights_m, known)
        return cls(grid, np.round(np.nan_to_num(heights_m).astype(float) * 100) / 100, known)

    @classmethod
    def flat(cls, field: Geometry) -> "Terrain":
        """Level, as far from `field` as anyone would take off."""
        grid = Grid.covering(field.envelope.buffer(FLAT_AROUND_M).bounds, FLAT_CELL_M)
        return cls.of(grid, np.zeros(grid.shape))

    def height_m(self, x_m: Any, y_m: Any) -> Any:
        """Takes numbers or arrays. Beyond what is known, the ground carries on level."""
        grid = self.grid
        rows, columns = (y_m - grid.south_m) / grid.cell_m, (x_m - grid.west_m) / grid.cell_m
        return bilinear(self.heights_m, rows - 0.5, columns - 0.5)

    def cells_of(self, shape: Geometry) -> Mask:
        """Those whose centres lie in `shape`, and those of its corners, so that a small shape has some."""
        grid = self.grid
        shapely.prepare(shape)
        cells: Mask = shapely.intersects_xy(shape, *grid.centres())
        x_m, y_m = shapely.get_coordinates(shape if not cells.any() else shape.representative_point()).T
        rows = np.clip((y_m - grid.south_m) // grid.cell_m, 0, grid.rows - 1).astype(int)
        columns = np.clip((x_m - grid.west_m) // grid.cell_m, 0, grid.columns - 1).astype(int)
        cells[rows, columns] = True
        return cells

    def covers(self, shape: Geometry) -> bool:
        grid = self.grid
        east_m, north_m = grid.west_m + grid.columns * grid.cell_m, grid.south_m + grid.rows * grid.cell_m
        within = shapely.box(grid.west_m, grid.south_m, east_m, north_m).covers(shape)
        return bool(within and (self.known.all() or self.known[self.cells_of(shape)].all()))

    def to_json(self) -> dict[str, Any]:
        steps_cm = np.diff(np.round(self.heights_m * 100).ravel(), prepend=0).astype("<i4")
        packed = zlib.compress(steps_cm.tobytes() + np.packbits(self.known).tobytes())
        return {"grid": asdict(self.grid), "steps_cm": base64.b64encode(packed).decode()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Terrain":
        grid = Grid(**data["grid"])
        try:
            packed, cells = zlib.decompress(base64.b64decode(data["steps_cm"])), grid.rows * grid.columns
        except zlib.error as error:
            raise ValueError("the terrain is damaged") from error
        heights_m = np.cumsum(np.frombuffer(packed, "<i4", cells)).reshape(grid.shape) / 100
        known = np.unpackbits(np.frombuffer(packed, np.uint8, offset=4 * cells), count=cells)
        return cls(grid, heights_m, known.reshape(grid.shape).astype(bool))


def bilinear(values: Floats, rows: Any, columns: Any) -> Any:
    """`values` at fractional indices, which are held to its edges."""
    last_row, last_column = values.shape[0] - 1, values.shape[1] - 1
    rows, columns = np.minimum(np.maximum(rows, 0), last_row), np.minimum(np.maximum(columns, 0), last_column)
    row, column = rows.astype(int), columns.astype(int)
    next_row, next_column = np.minimum(row + 1, last_row), np.minimum(column + 1, last_column)
    down, across = rows - row, columns - column
    near = values[row, column] * (1 - across) + values[row, next_column] * across
    far = values[next_row, column] * (1 - across) + values[next_row, next_column] * across
    return near * (1 - down) + far * down
