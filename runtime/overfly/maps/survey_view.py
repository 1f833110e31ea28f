"""The view of a real flight, whose aim is to inspect what is interesting.

Eq. 5.8 alone would be content with a sharp look from high up. Here what a cell has left to give is 1 while it
is unseen, a little less once it has been scouted, and 0 only once it is inspected. Scouting is worth little
for each cell, but a high look takes in many. So a search that divides gains by time scouts first, and then
goes down to what it found.
"""

from collections.abc import Callable

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera
from overfly.sensing.footprint import INSPECTION_BAND

SCOUTED = 0.3  # of a cell's worth, earned by seeing it from however high
SHARPER = 0.03  # earned on top of that, in proportion to the resolution


def survey_view(
    grid: Grid,
    inside: Mask,
    chance: Floats,
    seen_from_m: Floats,
    inspected: Mask,
    camera: Camera,
    low_m: float,
    variance: Callable[[], Floats],
) -> View:
    """`seen_from_m` is the lowest height from which each cell was seen, and inf if never."""
    seen = np.isfinite(seen_from_m)

    def scouted(height_m: Floats) -> Floats:
        return np.asarray(1 - SCOUTED - SHARPER * low_m / np.maximum(height_m, low_m))

    def sight(height_m: Floats) -> tuple[Floats, Floats]:
        # The disk that is in view whatever the heading.
        inspects = height_m <= INSPECTION_BAND[1] * low_m
        radius_m = min(camera.half_view) * np.where(inspects, np.minimum(height_m, low_m), height_m)
        return radius_m, np.where(inspects, 0.0, scouted(height_m))

    def outlook() -> CellOutlook:
        left = np.ones(grid.shape, np.float32)
        left[seen] = scouted(seen_from_m[seen])
        left[inspected] = 0
        return CellOutlook(grid, left, chance, sight, disk=True)

    return View(grid, inside, chance, seen, inspected, measure_uncertainty=variance, make_outlook=outlook)
