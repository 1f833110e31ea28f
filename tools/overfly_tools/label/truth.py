"""A simulation's world, answering in a person's place.

An image is stored with telemetry's pose, which is off by more than a weed's width. A person answers
for what the picture shows, so the answer is read at the camera's true pose: of the exposures near the stored
pose, the one from which the world looks most like the picture.
"""

from collections.abc import Sequence

import numpy as np

from overfly.arrays import Ints, Mask
from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly_export.learning.views import carried
from overfly_hil.exposures import exposures_of
from overfly_hil.scene_world import SceneWorld

NEAREST = 32  # exposures that are tried
SAMPLES = 48  # along each side of the picture


class Truth:
    def __init__(
        self, world: SceneWorld, recording: Recording, images: Sequence[PosedImage], classes: Sequence[str]
    ) -> None:
        self._world, self._images = world, {image.name: image for image in images}
        self._names = dict(zip(world.indices(tuple(classes)), classes, strict=True))
        self._exposures = np.array([pose for _, pose in exposures_of(recording).looks]).reshape(-1, 6)
        self._poses: dict[str, Pose] = {}
        if not len(self._exposures):
            raise InputError(f"{recording.folder} has no frames to place on {world.name}; fly it again")

    def label(self, name: str, row: int, column: int) -> str | None:
        """None where the world has no label, or one that the model lacks."""
        if name not in self._poses:
            self._poses[name] = self._true_pose(self._images[name])
        (rows, columns), inside = self._under(
            self._images[name], self._poses[name], np.array([[column, row]])
        )
        return self._names.get(int(self._world.scene.labels[rows[0], columns[0]])) if inside[0] else None

    def _true_pose(self, image: PosedImage) -> Pose:
        rgb = image.read()
        steps = (np.linspace(0, side - 1, SAMPLES).astype(int) for side in rgb.shape[1::-1])
        pixels = np.stack(np.meshgrid(*steps), -1).reshape(-1, 2)
        seen = rgb[pixels[:, 1], pixels[:, 0]].astype(np.float32)
        apart = self._exposures - image.pose
        distances_m = np.linalg.norm(apart[:, :3], axis=1) + image.pose.height_m * abs(
            np.sin(apart[:, 5] / 2)
        )

        def unlikeness(pose: Pose) -> float:
            at, inside = self._under(image, pose, pixels)
            return (
                float((self._world.scene.image[at] - seen)[inside].var(axis=0).sum())
                if inside.any()
                else np.inf
            )

        return min((Pose(*row) for row in self._exposures[np.argsort(distances_m)[:NEAREST]]), key=unlikeness)

    def _under(self, image: PosedImage, pose: Pose, pixels: Ints) -> tuple[tuple[Ints, Ints], Mask]:
        """The scene's rows and columns under these (column, row), and which of them are within it."""
        grid = self._world.pixels
        x_m, y_m = carried(image.camera.to_ground(pose), pixels).T
        rows = grid.rows - 1 - np.floor((y_m - grid.south_m) / grid.cell_m).astype(int)
        columns = np.floor((x_m - grid.west_m) / grid.cell_m).astype(int)
        at = rows.clip(0, grid.rows - 1), columns.clip(0, grid.columns - 1)
        return at, (at[0] == rows) & (at[1] == columns)
