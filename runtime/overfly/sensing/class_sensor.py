"""A colour camera and a segmenter as one sensor: a frame goes in, and a look at the grid's cells comes out.

Black parts of a frame hold no data. That is how a mosaic marks ground that it does not have, and in a real
frame they show nothing either.

A network misreads ground that is larger than any that it has learnt from. So a frame from low down is scaled
to the finest resolution that the model knows.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Picture
from overfly.errors import OverflyError
from overfly.mission.grid import Grid
from overfly.models.segmenter_graph import shrunk
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.observation import ClassObservation
from overfly.sensing.projection import project_layers
from overfly.sensing.segmenter import Segmenter
from overfly.sensing.traits import colour_features, traits_of

BLACK = 6  # of 255, in every channel, which leaves room for noise
BLOCK_PX = 4  # it is judged on blocks, since a lone black pixel is a shadow
LEAST_PIXELS = 64 * 64  # with fewer, a network sees nothing but edges


class ModelCard(NamedTuple):
    """All that mapping and planning need of a model. A flight folder keeps it, to do without the model."""

    classes: tuple[str, ...]
    focal_px: float  # of the image that the network sees
    finest_m: float | None  # the metres per pixel at which it was measured, if it was
    coarsest_m: float | None
    sha256: str | None

    def heights_m(self) -> tuple[float, float]:
        """The lowest and the highest from which its accuracy is known."""
        highest_m = math.floor(self.coarsest_m * self.focal_px) if self.coarsest_m else math.inf
        return (self.finest_m or 0.0) * self.focal_px, float(highest_m)


class ClassSensor:
    def __init__(self, segmenter: Segmenter, camera: Camera, *, traits: bool = False) -> None:
        self._segmenter, self.provider, self._traits = segmenter, segmenter.provider, traits
        self._size = segmenter.input_size(camera.width_px, camera.height_px)
        focal_px = camera.focal_px * math.sqrt(math.prod(self._size) / camera.width_px / camera.height_px)
        finest_m, coarsest_m = segmenter.manifest.resolutions_m or (None, None)
        self.card = ModelCard(segmenter.classes, focal_px, finest_m, coarsest_m, segmenter.manifest.sha256)
        # A user's own model may fail at a size that was not tried, and a labels flight is to learn this one.
        self._full_size_m = self.card.heights_m()[0] if self.card.sha256 and not traits else 0.0

    def observe(
        self, image: Picture, camera: Camera, pose: Pose, grid: Grid, time_s: float
    ) -> ClassObservation | None:
        """None if no pixel with data falls on the grid."""
        image = shrunk(image, self._size)
        blocks = shrunk(image, (max(1, self._size[0] // BLOCK_PX), max(1, self._size[1] // BLOCK_PX)))
        blank = cv2.inRange(blocks, np.zeros(3), np.full(3, float(BLACK)))
        if blank.all():
            return None
        if blank.any():
            # The network has never met black ground, and would misread what lies beside it.
            usual = np.full((1, 1, 3), cv2.mean(blocks, ~blank)[:3], np.uint8)
            fill, where = (cv2.resize(a, self._size, interpolation=cv2.INTER_NEAREST) for a in (usual, blank))
            image = np.asarray(cv2.copyTo(fill, where, image.copy()), np.uint8)
        most_pixels = self._most_pixels(pose.height_m)
        (probabilities, uncertainty, novelty), latent = self._segmenter.with_latent(image, most_pixels)
        layers = np.concatenate([probabilities, uncertainty[None], novelty[None]], dtype=np.float32)
        if not np.isfinite(layers).all():
            raise OverflyError("the segmentation model gave numbers that are not finite")
        if blank.any():
            layers[0][cv2.resize(blank, layers.shape[:0:-1]) > 0] = np.nan
        if (patch := project_layers(layers, camera, pose, grid)) is None:
            return None
        traits = None
        if self._traits:
            centred = self._segmenter.centred(latent)
            features = colour_features(blocks) if centred is None else centred
            traits = traits_of(features, probabilities, camera, pose, grid)
        return ClassObservation.of(time_s, pose, *patch, self.confusion(pose.height_m), traits)

    def _most_pixels(self, height_m: float) -> float:
        if 0 < height_m < self._full_size_m:
            return max(math.prod(self._size) * (height_m / self._full_size_m) ** 2, LEAST_PIXELS)
        return math.inf

    def confusion(self, height_m: float) -> Floats:
        return self._segmenter.confusion(height_m / self.card.focal_px)
