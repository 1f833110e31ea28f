"""Where the learning benchmark flies, and the ground that it tests on, which is never flown.

Every world is laid out at the thesis's 15 cm a pixel, and flown at the height where an image's pixel is the
world's. An image is small, so that a world lasts many flights: at 1 cm a pixel it would show less ground than
an aircraft needs to turn in.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Picture
from overfly.errors import InputError
from overfly.mission.airspace import Airspace
from overfly.mission.spec import Mission, parse_mission
from overfly.planners.motion import Motion
from overfly.sensing.camera import Camera, Pose
from overfly_export.segmenter.examples import matched
from overfly_export.segmenter.sampler import Sampler
from overfly_export.segmenter.sources import load_scenes
from overfly_hil.scene import UNLABELLED
from overfly_hil.scene_world import SceneWorld
from overfly_hil.world import DEFAULT_PIXEL_M, site_for
from overfly_tools.bench.segmentation_trial import halves

FOV_DEG, SPEED_MPS = 60.0, 5.0
FOOTPRINTS = 400  # in a world, where the limits on an image's size allow
IMAGE_PX, IMAGE_STEP_PX = (64, 256), 16
CELLS_ACROSS = 16  # an image
CROSSINGS = 4.0  # of the world, in one flight
TILE_PX = 128


@dataclass(frozen=True)
class Setup:
    """What every planner and seed share."""

    world: str
    test: str | None  # with none, the world is split
    flights: int
    images: int  # labelled after each flight
    steps: int  # of each retraining
    tiles: int  # to test on
    image_px: int | None = None  # these two follow the world's size, unless they are given
    flight_s: float | None = None


class Ground:
    def __init__(self, setup: Setup) -> None:
        scene, *more = load_scenes((setup.world,))
        if more:
            raise InputError(f"{setup.world} names {1 + len(more)} worlds; give one to fly over")
        tests = load_scenes((setup.test,)) if setup.test else [scene]
        if any(np.array_equal(scene.image, test.image) for test in tests):
            scene, south = halves(scene)
            tests = [replace(south, name=f"the southern third of {scene.name}")]
        self.classes, (_, *unseen) = matched([scene, *tests])
        if unknown := self.classes[len(scene.classes) :]:
            raise InputError(f"{scene.name} has no class {unknown[0]}; test on a world of the same kind")
        self.tested_on = ", ".join(test.name for test in tests)
        sampler, rng = Sampler(unseen, len(self.classes)), np.random.default_rng(0)
        self.tiles = sampler.plain(rng, setup.tiles, TILE_PX, scene.metres_per_pixel)

        self.world = SceneWorld(replace(scene, metres_per_pixel=DEFAULT_PIXEL_M))
        side_px = math.sqrt(np.count_nonzero(scene.labels != UNLABELLED) / FOOTPRINTS)
        steps = round((setup.image_px or np.clip(side_px, *IMAGE_PX)) / IMAGE_STEP_PX)
        self.camera = Camera(steps * IMAGE_STEP_PX, steps * IMAGE_STEP_PX, FOV_DEG)
        self.height_m = DEFAULT_PIXEL_M * self.camera.focal_px
        self.footprint_m = DEFAULT_PIXEL_M * self.camera.width_px
        self.motion = Motion(SPEED_MPS)
        self.site = site_for(self.mission("entropy", Path("weeds")), self.world.extent)
        assert self.site.home_xy
        self.airspace = Airspace(self.site, self.site.home_xy)
        idle_s = self.motion.takeoff_s(self.height_m) + self.motion.return_s(0.0, self.height_m)
        self.flight_s = setup.flight_s or idle_s + CROSSINGS * math.sqrt(self.site.field.area) / SPEED_MPS
        if self.flight_s < (least_s := idle_s + 4 * self.footprint_m / SPEED_MPS):
            raise InputError(
                f"a flight of {self.flight_s:.0f} s has no time to look around; "
                f"give --flight-s {math.ceil(least_s)} or more"
            )

    def mission(self, objective: str, model: Path) -> Mission:
        sensor = {"fov_deg": FOV_DEG, "pixels": [self.camera.width_px, self.camera.height_px]}
        return parse_mission(
            {
                "field": {"cell_m": self.footprint_m / CELLS_ACROSS},
                "interest": {"labels": objective},
                "sensor": {"kind": "segmentation", "model": model, **sensor},
                "flight": {"altitude_m": [self.height_m] * 2, "speed_mps": SPEED_MPS},
            }
        )

    def truth(self, pose: Pose) -> Picture:
        """The labels of what a camera truly at `pose` sees. Past the edges they are mirrored, as that is."""
        return self.world.seen(self.world.scene.labels, self.camera, pose)

    def described(self) -> dict[str, Any]:
        return {
            "flown": self.world.name,
            "tested_on": self.tested_on,
            "classes": list(self.classes),
            "image_px": self.camera.width_px,
            "footprints": round(self.site.field.area / self.footprint_m**2),
            "flight_s": round(self.flight_s),
        }


ground_of = lru_cache(1)(Ground)
