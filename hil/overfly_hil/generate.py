"""Made-up thermal fields in °C, varied enough to tune and test planners on without touching the real ones.

Every style lies on the same kind of ground: slow soil variation, crop rows and fine texture, in proportions
drawn from the seed. The style decides what stands out from it.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

from overfly.arrays import Floats, Mask
from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly_hil.world import DEFAULT_PLACE, World

PIXELS = 600_000
GROUND_C = 24.0


class _Canvas:
    def __init__(self, rng: np.random.Generator, area_m2: float, irregular: bool) -> None:
        self.rng = rng
        self.size_m = math.sqrt(area_m2)
        aspect = rng.uniform(1, 1.9)
        half_long, half_short = self.size_m * math.sqrt(aspect) / 2, self.size_m / math.sqrt(aspect) / 2
        bearing = rng.uniform(-math.pi / 2, math.pi / 2)
        cos, sin = math.cos(bearing), math.sin(bearing)
        half_x, half_y = np.abs([[cos, sin], [sin, cos]]) @ (half_long, half_short)
        self.grid = Grid.covering((-half_x, -half_y, half_x, half_y), math.sqrt(area_m2 / PIXELS))
        self.x_m, self.y_m = (axis.astype(np.float32) for axis in self.grid.centres())
        self.along_m, self.across_m = cos * self.x_m + sin * self.y_m, cos * self.y_m - sin * self.x_m
        self.valid = self._outline(self.along_m / half_long, self.across_m / half_short, irregular)

    def _outline(self, u: Floats, v: Floats, irregular: bool) -> Mask:
        """A rectangle from -1 to 1; if irregular, with a slanted end, a winding side and a notch."""
        valid = (np.abs(u) < 1) & (np.abs(v) < 1)
        if irregular:
            slant, wave, bite_u, bite_v = self.rng.uniform((0, 0.03, 0.3, 0.2), (0.2, 0.12, 0.9, 0.8))
            valid &= u > -1 + slant * (v + 1)
            valid &= v > -1 + wave * (1 + np.sin(self.rng.uniform(2, 5) * u + self.rng.uniform(0, 6)))
            valid &= (u < bite_u + 0.15 * v) | (v < bite_v)
        return valid

    def noise(self, length_m: float) -> Floats:
        """Smooth noise of unit spread, with features of about this size."""
        rows, columns = self.grid.shape
        step = max(1.0, length_m / self.grid.cell_m / 2)
        coarse = self.rng.standard_normal((int(rows / step) + 3, int(columns / step) + 3), dtype=np.float32)
        smooth = cv2.resize(
            cv2.GaussianBlur(coarse, (0, 0), 1), (columns, rows), interpolation=cv2.INTER_CUBIC
        )
        return (smooth - smooth.mean()) / smooth.std()

    def places(self, count: int) -> Floats:
        """[count, (x, y)], anywhere in the field."""
        row, column = np.unravel_index(self.rng.choice(np.flatnonzero(self.valid), count), self.grid.shape)
        return np.column_stack([self.x_m[0, column], self.y_m[row, 0]])

    def spots(self, centres: Floats, radius_m: tuple[float, float], heat_c: tuple[float, float]) -> Floats:
        """Ragged warm patches."""
        radii_m = self.rng.uniform(*radius_m, len(centres))[:, None]
        across = np.exp(-0.5 * ((self.x_m - centres[:, :1]) / radii_m) ** 2)
        down = np.exp(-0.5 * ((self.y_m.T - centres[:, 1:]) / radii_m) ** 2)
        heat = (down * self.rng.uniform(*heat_c, len(centres))[:, None]).T @ across
        return heat_c[1] * np.tanh(heat * np.exp(0.25 * self.noise(radius_m[0])) / heat_c[1])

    def ground(self) -> Floats:
        soil, patches, plants, rows = self.rng.uniform((0.3, 0.15, 0.15, 0), (0.7, 0.4, 0.45, 0.3))
        row_m = max(self.rng.uniform(1.5, 4), 4 * self.grid.cell_m)
        return (
            GROUND_C
            + soil * self.noise(self.size_m / 6)
            + patches * self.noise(8)
            + plants * (self.noise(1.5) + 0.7 * self.noise(0.5))
            + rows * np.sin(2 * math.pi * self.across_m / row_m)
        )


def _clusters(canvas: _Canvas) -> Floats:
    rng, spread_m = canvas.rng, canvas.size_m / 28
    hubs = canvas.places(int(rng.integers(3, 7)))
    centres = np.vstack([hub + rng.normal(0, spread_m, (rng.integers(3, 9), 2)) for hub in hubs])
    return canvas.spots(centres, (spread_m / 5, spread_m / 2), (5, 11))


def _specks(canvas: _Canvas) -> Floats:
    return canvas.spots(canvas.places(int(canvas.rng.integers(30, 160))), (1, 3), (3, 8))


def _stripes(canvas: _Canvas) -> Floats:
    heat = np.zeros(canvas.grid.shape, np.float32)
    for middle_m in canvas.rng.uniform(-0.35, 0.35, canvas.rng.integers(3, 8)) * canvas.size_m:
        width_m, heat_c = canvas.rng.uniform((1.5, 2), (5, 5))
        broken = np.clip(0.6 + 0.5 * canvas.noise(canvas.size_m / 8), 0, 1.3)
        heat += heat_c * broken * np.exp(-0.5 * ((canvas.across_m - middle_m) / width_m) ** 2)
    return heat


def _gradient(canvas: _Canvas) -> Floats:
    east, north = canvas.rng.normal(0, 3, 2)
    trend = (east * canvas.x_m + north * canvas.y_m) / canvas.size_m
    return trend + 0.8 * canvas.noise(canvas.size_m / 4) + 0.4 * canvas.noise(4)


def _patches(canvas: _Canvas) -> Floats:
    """Zones of every size, as in a map of yield or canopy."""
    return 2 * np.exp(0.22 * sum(canvas.noise(canvas.size_m / part) for part in (6, 15, 40, 100)))


def _mixed(canvas: _Canvas) -> Floats:
    parts = (_clusters, _specks, _stripes, _gradient)
    return np.sum([canvas.rng.uniform(0.3, 0.8) * part(canvas) for part in parts], axis=0)


STYLES: dict[str, Callable[[_Canvas], Floats]] = {
    "clusters": _clusters,
    "specks": _specks,
    "stripes": _stripes,
    "gradient": _gradient,
    "patches": _patches,
    "mixed": _mixed,
}


def generate_world(
    seed: int,
    area_m2: float = 100_000.0,
    *,
    style: str = "clusters",
    irregular: bool = True,
    frame: LocalFrame = DEFAULT_PLACE,
) -> World:
    if style not in STYLES:
        raise InputError(f"there is no style {style!r}; use one of {', '.join(STYLES)}")
    canvas = _Canvas(np.random.default_rng([seed, list(STYLES).index(style)]), area_m2, irregular)
    values = np.where(canvas.valid, canvas.ground() + STYLES[style](canvas), np.nan).astype(np.float32)
    return World(f"generated {style} {seed}", frame, canvas.grid, values).scaled(area_m2)
