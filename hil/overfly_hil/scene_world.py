"""A scene laid on the ground, for a colour camera to look at and a class map to be held to.

The pixels stay as the scene holds them, in bytes and with row 0 north, since a copy of a mosaic would cost
as much memory as the rest of a flight.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly_hil.scene import BAND_ROWS, UNLABELLED, Scene
from overfly_hil.world import DEFAULT_PLACE, World, overlaps

BLACK = 24  # JPEG leaves the black around a mosaic no brighter than this, but for specks
EXTENT_PIXELS = 500_000


@dataclass(frozen=True, eq=False)
class SceneWorld:
    scene: Scene
    frame: LocalFrame = DEFAULT_PLACE  # its origin is the picture's centre

    @property
    def name(self) -> str:
        return self.scene.name

    @cached_property
    def pixels(self) -> Grid:
        (rows, columns), pixel_m = self.scene.labels.shape, self.scene.metres_per_pixel
        return Grid(-columns * pixel_m / 2, -rows * pixel_m / 2, pixel_m, rows, columns)

    @cached_property
    def extent(self) -> World:
        """A coarse raster that has data where there is ground: all but what is both black and unlabelled."""
        own = self.pixels
        step = min(math.ceil(math.sqrt(own.rows * own.columns / EXTENT_PIXELS)), *own.shape)
        grid = Grid(own.west_m, own.south_m, own.cell_m * step, own.rows // step, own.columns // step)
        samples = np.s_[step // 2 : grid.rows * step : step, step // 2 : grid.columns * step : step]
        image, labels = self.scene.image[::-1][samples], self.scene.labels[::-1][samples]
        void = (labels == UNLABELLED) & (image.max(axis=2) <= BLACK)
        if void.all():
            raise InputError(f"{self.name} is black and unlabelled all over; give a picture of the ground")
        return World(self.name, self.frame, grid, np.where(void, np.nan, 0).astype(np.float32))

    def class_shares(self, grid: Grid) -> Floats:
        """[class, grid]: each class's share of a cell's labelled part; NaN where nothing is labelled."""
        own, labels = self.pixels, self.scene.labels[::-1]
        down, across = (lengths.astype(np.float32) for lengths in overlaps(grid, own))
        areas = np.zeros((len(self.scene.classes), *grid.shape), np.float32)
        for first in range(0, own.rows, BAND_ROWS):
            band = slice(first, first + BAND_ROWS)
            over = down[:, band].any(axis=1)
            for index, area in enumerate(areas):
                area[over] += down[over, band] @ (labels[band] == index) @ across.T
        labelled = areas.sum(axis=0)
        return areas / np.where(labelled > 1e-6 * grid.cell_m**2, labelled, np.nan)

    def indices(self, classes: tuple[str, ...]) -> list[int]:
        """Of a model's classes among the scene's. They are matched by name, in any case and any order."""
        own = [name.casefold() for name in self.scene.classes]
        if missing := [name for name in classes if name.strip().casefold() not in own]:
            raise InputError(
                f"the model has classes that the world {self.name} lacks: {', '.join(missing)}; give a model "
                f"of its classes ({', '.join(self.scene.classes)}), or match the names in world.yaml"
            )
        return [own.index(name.strip().casefold()) for name in classes]
