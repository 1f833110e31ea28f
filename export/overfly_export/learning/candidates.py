"""The pixels of an image that are worth asking about, and what each looks like.

On a new site the network may be wrong about everything, so it proposes only some of them. Others are drawn
by the rarity of their colour, which finds seedlings on bare soil. Each is then moved to the middle of its
segment, where a person can answer at a glance and the answer spreads farthest.
"""

from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Ints, Picture
from overfly.sensing.scores import unit_vectors
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.segments import Patch, depths_px, lab
from overfly_export.learning.views import has_reading

GRID_PX = 2  # between the pixels that may be drawn
RIM_PX = 4  # kept clear of the image's edge, and of pixels with no reading
COLOUR_STEPS = np.array([32, 8, 8], np.uint8)
RARITY = 0.75  # a pixel's odds are its colour's or its class's share to minus this power
PLAIN_DRAWS = 3  # for each by colour and each by class, so that common ground stays common
NUDGE_PX = 3  # the farthest that a pixel is moved
SURROUNDINGS_PX = (7, 21, 55)
LEAST_AREA_PX = 3


class Candidate(NamedTuple):
    row: int
    column: int
    area_px: int
    outline: Ints  # [corner, (column, row)]
    looks: Floats  # its own Lab colour, and then colour and texture near and far
    latent: Floats
    probabilities: Floats
    uncertainty: float
    stands_for: float  # how many pixels like it were passed over, since odd ones are drawn more often


def candidates(rgb: Picture, segmenter: Segmenter, count: int, rng: np.random.Generator) -> list[Candidate]:
    """At most `count`."""
    colours, ((probabilities, uncertainty, _), latent) = lab(rgb), segmenter.with_latent(rgb)
    clear = cv2.erode(has_reading(rgb).view(np.uint8), np.ones((2 * RIM_PX + 1,) * 2), borderValue=0) > 0
    rows, columns = (GRID_PX * at for at in np.nonzero(clear[::GRID_PX, ::GRID_PX]))
    if not len(rows):
        return []

    def at(layers: Floats, row: Ints | int, column: Ints | int) -> Floats:
        height, width = layers.shape[-2:]
        return layers[..., row * height // rgb.shape[0], column * width // rgb.shape[1]]

    shades = (colours[rows, columns] // COLOUR_STEPS) @ np.array([1024, 32, 1])
    sorts = (shades, at(probabilities, rows, columns).argmax(axis=0))
    odds = [np.bincount(sort)[sort] ** -RARITY for sort in sorts] + [np.ones(len(rows))] * PLAIN_DRAWS
    chances = np.mean([one / one.sum() for one in odds], axis=0)
    drawn = rng.choice(len(rows), count, p=chances)
    surroundings = _surroundings(colours)
    found: dict[tuple[int, int], Candidate] = {}
    for draw in drawn:
        row, column = int(rows[draw]), int(columns[draw])
        patch = Patch.around(row, column, rgb.shape)
        depths = depths_px(patch.segment(colours)) * ((patch.distances_px <= NUDGE_PX) & clear[patch.window])
        x, y = cv2.minMaxLoc(depths)[3]
        row, column = y + patch.window[0].start, x + patch.window[1].start
        patch = Patch.around(row, column, rgb.shape)
        segment = patch.segment(colours).view(np.uint8)
        if (area := cv2.countNonZero(segment)) >= LEAST_AREA_PX:
            corner = patch.window[1].start, patch.window[0].start
            outlines, _ = cv2.findContours(segment, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)
            around = [layers[row, column] for layers in surroundings]
            found[row, column] = Candidate(
                row,
                column,
                area,
                outlines[0][:, 0].astype(np.int16),
                np.concatenate([colours[row, column], *around, [np.log(area)]], dtype=np.float32),
                np.zeros(1, np.float32) if latent is None else unit_vectors(at(latent, row, column)[None])[0],
                at(probabilities, row, column).copy(),
                float(at(uncertainty, row, column)),
                float(1 / chances[draw]),
            )
    return list(found.values())


def _surroundings(colours: Picture) -> list[Picture]:
    """Each is [row, column, 4]: the mean colour and roughness in squares of one size."""
    rough = cv2.convertScaleAbs(cv2.Laplacian(colours[..., 0], cv2.CV_16S, ksize=3))
    layers = np.dstack([colours, cv2.sqrt(rough * np.float32(255)).astype(np.uint8)])
    return [cv2.blur(layers, (side, side)) for side in SURROUNDINGS_PX]
