"""What the preflight list needs to know of a terrain file, seen from the real home."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from overfly.mission.site import Site

MOST_STARTS = 1500
SAMPLES = 100


class Lie(NamedTuple):
    """Heights are above home."""

    lowest_m: float
    highest_m: float
    return_clearance_m: float  # the least, on a straight return from the lowest altitude anywhere
    crest_m: float  # the highest ground under any such return


@lru_cache(maxsize=2)  # the list is made anew each second
def lie_of(site: Site, home_xy: tuple[float, float], low_m: float, return_m: float) -> Lie | None:
    """None if the file does not cover home and the straight way to the field."""
    terrain, home = site.terrain, shapely.Point(home_xy)
    assert terrain
    field = site.flyable - site.keep_out
    transit = (shapely.shortest_line(home, field).buffer(terrain.grid.cell_m / 2) - site.keep_out) | home
    if not terrain.covers(home if field.intersects(home) else transit):
        return None
    home_m, cells = terrain.height_m(*home_xy), terrain.cells_of(field) | terrain.cells_of(transit)
    heights_m = terrain.heights_m[cells] - home_m
    every = 1 + len(heights_m) // MOST_STARTS
    x_m, y_m = (np.broadcast_to(axis, cells.shape)[cells][::every, None] for axis in terrain.grid.centres())
    shares = np.linspace(0, 1, SAMPLES)
    under_m = terrain.height_m(x_m + shares * (home_xy[0] - x_m), y_m + shares * (home_xy[1] - y_m)) - home_m
    clearance_m = np.maximum(under_m[:, 0] + low_m, return_m) - under_m.max(axis=1)
    return Lie(*map(float, (heights_m.min(), heights_m.max(), clearance_m.min(), under_m.max())))
