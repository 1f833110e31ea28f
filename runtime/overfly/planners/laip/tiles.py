"""A real field as LAIP's board: squares of the lowest footprint, in rows along the field's long side."""

import math

import numpy as np
import shapely
from shapely import affinity

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Survey
from overfly.planners.coverage import long_side_rad


class Tiles:
    """Arrays are [row, column], and tile (0, 0) is in the corner nearest to home."""

    def __init__(self, task: Survey, view: View) -> None:
        self.side_m = side_m = max(min(task.camera.footprint_m(task.low_m)), view.grid.cell_m)
        angle = long_side_rad(task.field)
        axes = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        bounds = affinity.rotate(task.field, -angle, (0, 0), use_radians=True).bounds
        self.shape = Grid.covering(bounds, side_m).shape
        middle = np.reshape(bounds, (2, 2)).mean(axis=0) @ axes
        self._axes = axes * np.where(axes @ (task.airspace.home_xy - middle) > 0, -1, 1)[:, None]
        self._corner = middle - np.array(self.shape[::-1]) * side_m / 2 @ self._axes

        self._inside = view.inside
        cells = np.stack(np.broadcast_arrays(*view.grid.centres()), axis=-1)[view.inside]
        self._of_cell = np.ravel_multi_index(tuple(self._index(cells).T), self.shape)
        self.cells = self.count(view.inside)

        centres = self._corner + (np.indices(self.shape)[::-1].transpose(1, 2, 0) + 0.5) * side_m @ self._axes
        self.xy: Floats = centres.copy()  # [row, column, 2]: where each is read from
        in_field = self.cells > 0
        outside = in_field & ~shapely.contains_xy(task.airspace.inner, centres[..., 0], centres[..., 1])
        for row, column in np.argwhere(outside):
            self.xy[row, column] = task.airspace.nearest(centres[row, column])
        self.open: Mask = in_field & (np.linalg.norm(self.xy - centres, axis=-1) < side_m / 2)
        if not self.open.any():  # a field of less than a tile
            self.open = in_field
        self._points = shapely.STRtree(shapely.points(self.xy.reshape(-1, 2)))

    def _index(self, xy: Floats) -> Ints:
        index = ((xy - self._corner) @ self._axes.T // self.side_m).astype(int)[..., ::-1]
        return np.clip(index, 0, np.array(self.shape) - 1)

    def count(self, cells: Mask) -> Ints:
        """How many of these cells of the map each tile holds."""
        return np.bincount(self._of_cell[cells[self._inside]], minlength=math.prod(self.shape)).reshape(
            self.shape
        )

    def nearest(self, place: Floats) -> tuple[int, int]:
        away_m = np.where(self.open, np.linalg.norm(self.xy - place[:2], axis=-1), np.inf)
        return divmod(int(away_m.argmin()), self.shape[1])

    def under(self, track: Floats) -> Mask:
        """The tiles that [point, (x, y, ...)] passes over."""
        line = shapely.LineString(np.vstack([track[0], track])[:, :2])
        passed = np.zeros(self.shape, bool)
        passed.flat[self._points.query(line, "dwithin", 0.4 * self.side_m)] = True
        return passed
