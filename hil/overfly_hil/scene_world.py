"""A scene laid on the ground, for a colour camera to look at and a class map to be held to.

The pixels stay as the scene holds them, in bytes and with row 0 north, and are paged in as they are read:
a mosaic would otherwise take a third as much memory again as the flight.
"""

import math
from dataclasses import replace
from functools import cached_property
from itertools import product

import cv2
import numpy as np

from overfly.arrays import Floats, Picture
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly_hil.paged import page_out, paged
from overfly_hil.scene import UNLABELLED, Scene
from overfly_hil.world import DEFAULT_PLACE, World, overlaps

BLACK = 24  # JPEG leaves the black around a mosaic no brighter than this, but for specks
EXTENT_PIXELS = 500_000
TILE_PX = 512


class SceneWorld:
    def __init__(self, scene: Scene, frame: LocalFrame = DEFAULT_PLACE) -> None:
        """The picture's centre is the frame's origin."""
        self.scene = replace(scene, image=paged(scene.image), labels=paged(scene.labels))
        self.name, self.frame = scene.name, frame
        (rows, columns), pixel_m = scene.labels.shape, scene.metres_per_pixel
        self.pixels = Grid(-columns * pixel_m / 2, -rows * pixel_m / 2, pixel_m, rows, columns)

    @cached_property
    def extent(self) -> World:
        """A coarse raster that has data where there is ground: all but what is both black and unlabelled."""
        own = self.pixels
        step = min(math.ceil(math.sqrt(own.rows * own.columns / EXTENT_PIXELS)), *own.shape)
        grid = Grid(own.west_m, own.south_m, own.cell_m * step, own.rows // step, own.columns // step)
        samples = np.s_[step // 2 : grid.rows * step : step, step // 2 : grid.columns * step : step]
        image, labels = self.scene.image[::-1][samples], self.scene.labels[::-1][samples]
        void = (labels == UNLABELLED) & (image.max(axis=2) <= BLACK)
        page_out(self.scene.image, self.scene.labels)
        if void.all():
            raise InputError(f"{self.name} is black and unlabelled all over; give a picture of the ground")
        return World(self.name, self.frame, grid, np.where(void, np.nan, 0).astype(np.float32))

    def class_shares(self, grid: Grid) -> Floats:
        """[class, grid]: each class's share of a cell's labelled part; NaN where nothing is labelled."""
        own, labels = self.pixels, self.scene.labels[::-1]
        areas = np.zeros((len(self.scene.classes), *grid.shape), np.float32)
        for row, column in product(range(0, own.rows, TILE_PX), range(0, own.columns, TILE_PX)):
            tile = labels[row : row + TILE_PX, column : column + TILE_PX]
            corner_m = own.west_m + column * own.cell_m, own.south_m + row * own.cell_m
            down, across = overlaps(grid, Grid(*corner_m, own.cell_m, *tile.shape))
            rows, columns = np.flatnonzero(down.any(axis=1)), np.flatnonzero(across.any(axis=1))
            down, across = down[rows].astype(np.float32), across[columns].astype(np.float32)
            for index, area in enumerate(areas):
                area[np.ix_(rows, columns)] += down @ (tile == index) @ across.T
            page_out(self.scene.labels)
        labelled = areas.sum(axis=0)
        areas /= np.where(labelled > 1e-6 * grid.cell_m**2, labelled, np.nan)
        return areas

    def seen(self, layer: Picture, camera: Camera, pose: Pose, step: int = 1) -> Picture:
        """The scene's image or labels under every `step`th pixel of a camera that is truly at `pose`.

        Past the edges they are mirrored, as the simulated camera shows them.
        """
        own = self.pixels
        west, north = own.west_m / own.cell_m, own.south_m / own.cell_m + own.rows
        to_scene = np.array([[1 / own.cell_m, 0, -west - 0.5], [0, -1 / own.cell_m, north - 0.5], [0, 0, 1]])
        under = cv2.warpPerspective(
            layer,
            to_scene @ camera.to_ground(pose) @ np.diag([step, step, 1]),
            (math.ceil(camera.width_px / step), math.ceil(camera.height_px / step)),
            flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REFLECT,
        )
        return np.asarray(under, np.uint8)

    def indices(self, classes: tuple[str, ...]) -> list[int]:
        """Of a model's classes among the scene's. They are matched by name, in any case and any order."""
        own = [name.casefold() for name in self.scene.classes]
        if missing := [name for name in classes if name.strip().casefold() not in own]:
            raise InputError(
                f"the model has classes that the world {self.name} lacks: {', '.join(missing)}; give a model "
                f"of its classes ({', '.join(self.scene.classes)}), or match the names in world.yaml"
            )
        return [own.index(name.strip().casefold()) for name in classes]
