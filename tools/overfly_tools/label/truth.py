"""A simulation's world, answering in a person's place.

An image is stored with telemetry's pose, which is off by more than a weed's width. A person answers
for what the picture shows, so the answer is read at the camera's true pose: of the exposures near the stored
pose, the one from which the world looks most like the picture.
"""

from collections.abc import Sequence

import numpy as np

from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.sensing.camera import Pose
from overfly.sensing.posed import PosedImage
from overfly_hil.exposures import exposures_of
from overfly_hil.scene_world import SceneWorld

NEAREST = 32  # exposures that are tried
SAMPLES = 48  # at least, along each side of the picture


class Truth:
    def __init__(
        self, world: SceneWorld, recording: Recording, images: Sequence[PosedImage], classes: Sequence[str]
    ) -> None:
        self._world, self._images = world, {image.name: image for image in images}
        self._names = dict(zip(world.indices(tuple(classes)), classes, strict=True))
        self._exposures = np.array([pose for _, pose in exposures_of(recording).looks])
        self._poses: dict[str, Pose] = {}
        if not len(self._exposures):
            raise InputError(f"{recording.folder} has no frames to place on {world.name}; fly it again")

    def label(self, name: str, row: int, column: int) -> str | None:
        """None where the world has no label, or one that the model lacks."""
        image = self._images[name]
        if name not in self._poses:
            self._poses[name] = self._true_pose(image)
        labels = self._world.seen(self._world.scene.labels, image.camera, self._poses[name])
        return self._names.get(int(labels[row, column]))

    def _true_pose(self, image: PosedImage) -> Pose:
        rgb = image.read()
        step = max(min(rgb.shape[:2]) // SAMPLES, 1)
        seen = rgb[::step, ::step].astype(np.float32)
        apart = self._exposures - image.pose
        distances_m = np.linalg.norm(apart[:, :3], axis=1) + image.pose.height_m * abs(
            np.sin(apart[:, 5] / 2)
        )

        def unlikeness(pose: Pose) -> float:
            there = self._world.seen(self._world.scene.image, image.camera, pose, step)
            return float((there - seen).var(axis=(0, 1)).sum())

        return min((Pose(*row) for row in self._exposures[np.argsort(distances_m)[:NEAREST]]), key=unlikeness)
