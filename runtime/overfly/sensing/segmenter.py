"""From a colour image to classes, uncertainty and novelty, in one pass of a network."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Picture
from overfly.models.segmenter import load_graph
from overfly.models.segmenter_graph import MOST_PIXELS, Graph
from overfly.sensing import scores


class Segmentation(NamedTuple):
    """It spans the whole image, and may be coarser than it."""

    probabilities: Floats  # [class, row, column]
    uncertainty: Floats  # [row, column] in nats: mutual information, or entropy if the model gives none
    novelty: Floats  # [row, column] cosine distance from what it was trained on; 0 if that is not known


class Segmenter:
    def __init__(self, graph: Graph) -> None:
        self._graph, self.manifest, self.provider = graph, graph.manifest, graph.provider
        self.classes = graph.manifest.classes
        self._known = graph.manifest.latents.vectors() if graph.manifest.latents else None
        self._usual = np.empty(0) if self._known is None else scores.unit_vectors(self._known).mean(axis=0)

    @classmethod
    def load(cls, path: Path | str) -> "Segmenter":
        """`path` is an .onnx file, or the word for the shipped model."""
        return cls(load_graph(Path(path)))

    def confusion(self, metres_per_pixel: float) -> Floats:
        """[true, predicted], for pixels as the network sees them. Rows sum to 1."""
        return self.manifest.confusion_at(metres_per_pixel)

    def input_size(self, width_px: int, height_px: int) -> tuple[int, int]:
        """The width and height at which the network sees such a frame. It refuses a size that fails."""
        self._graph.tried(np.full((height_px, width_px, 3), 128, np.uint8))
        return self._graph.size_for(width_px, height_px)

    def __call__(self, rgb: Picture, most_pixels: float = MOST_PIXELS) -> Segmentation:
        """An image of more than `most_pixels` is scaled down first."""
        return self.with_latent(rgb, most_pixels)[0]

    def with_latent(
        self, rgb: Picture, most_pixels: float = MOST_PIXELS
    ) -> tuple[Segmentation, Floats | None]:
        """And the latent vectors [feature, row, column], if the model gives any."""
        probabilities, uncertainty, latent = self._graph(rgb, most_pixels)
        size = probabilities.shape[:0:-1]
        if latent is None or self._known is None:
            novelty: Floats = np.zeros(probabilities.shape[1:], np.float32)
        else:
            coarse = scores.novelty(latent, self._known, self.manifest.neighbours)
            novelty = cv2.resize(coarse, size, interpolation=cv2.INTER_NEAREST)
        doubt = scores.entropy(probabilities) if uncertainty is None else cv2.resize(uncertainty[0], size)
        return Segmentation(probabilities, doubt, novelty), latent

    def centred(self, latent: Floats | None) -> Floats | None:
        """As unit vectors, less the mean training one. None unless both are known."""
        if latent is None or self._known is None:
            return None
        unit = latent / np.maximum(np.linalg.norm(latent, axis=0), scores.TINY)
        return np.asarray(unit - self._usual[:, None, None])
