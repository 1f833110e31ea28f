"""A generated field of row crops with weeds, as a labelled picture.

Crop plants are blue-green rosettes that stand in rows, with gaps. Weeds are yellower and ragged, and grow
anywhere: thickly in a few patches, and here and there alone. The seed also sets the soil, the light, the
rows and the age of the crop, so that a network trained on many seeds cannot lean on any of them.

A hectare holds tens of thousands of plants, so each is a tinted copy of one of a few dozen drawings.
"""

import math

import cv2
import numpy as np

from overfly.arrays import Floats, Ints, Picture, kernel
from overfly_hil.scene import Scene

CLASSES = ("soil", "crop", "weed")
CROP, WEED = 1, 2
PIXEL_M = 0.05
DRAWINGS = 48
DRAWING_M = 1.0
SMOOTH_M = 0.5  # the step of the rasters that vary slowly: soil, light, vigour and infestation
GRAIN_PX = 509
STRAYS_PER_M2 = 0.03
PATCH_WEEDS_PER_M2 = 10.0


def generate_crops(
    seed: int,
    area_m2: float = 40_000.0,
    *,
    metres_per_pixel: float = PIXEL_M,
    patch_share: float = 0.035,
    patches: int = 4,
) -> Scene:
    """A field a third wider than it is tall. Its `patches` of weeds take up about `patch_share` of it."""
    rng = np.random.default_rng([seed, 0xC809])
    rows = max(8, round(math.sqrt(area_m2 * 0.75) / metres_per_pixel))
    columns = round(rows / 0.75)
    size_m = np.array([rows, columns]) * metres_per_pixel
    smooth = (math.ceil(size_m[0] / SMOOTH_M), math.ceil(size_m[1] / SMOOTH_M))

    cloud = np.clip(_noise(rng, smooth, 30 / SMOOTH_M) * 2 - 1.5, 0, 1)
    light = (rng.uniform(0.85, 1.15) * (1 - 0.22 * cloud))[..., None] * rng.normal(1, 0.025, 3)
    image = _soil(rng, light, rows, columns)
    labels = np.zeros((rows, columns), np.uint8)
    sun_rad, shadow_px = rng.uniform(0, 2 * math.pi), rng.uniform(0.05, 0.12) / metres_per_pixel
    shadow = round(shadow_px * math.sin(sun_rad)), round(shadow_px * math.cos(sun_rad))

    def plant(kind: int, at_m: Floats, age: Floats, drawings: Floats, colour: Floats) -> None:
        cells = tuple((at_m / SMOOTH_M).astype(int).T)
        tints = colour * rng.normal(1, 0.08, (len(at_m), 1)) * rng.normal(1, 0.04, (len(at_m), 3))
        which = np.clip((age + rng.normal(0, 0.12, len(at_m))) * DRAWINGS, 0, DRAWINGS - 1).astype(np.int64)
        corners = (at_m / metres_per_pixel).astype(np.int64) - drawings.shape[1] // 2
        _stamp(image, labels, kind, corners, which, tints * light[cells], drawings, *shadow)

    vigour = _noise(rng, smooth, 14 / SMOOTH_M) + 0.6 * _noise(rng, smooth, 1.5 / SMOOTH_M)
    at_m = _sown(rng, size_m)
    thrives = vigour[tuple((at_m / SMOOTH_M).astype(int).T)]
    stands = (thrives > -2) & (rng.random(len(at_m)) > 0.05)
    crop = _drawings(rng, metres_per_pixel, np.array([0.55, 1.1]) * rng.uniform(0.26, 0.44), ragged=False)
    plant(CROP, at_m[stands], 0.55 + 0.15 * thrives[stands], crop, rng.normal([58, 118, 68], 5))

    density = STRAYS_PER_M2 + PATCH_WEEDS_PER_M2 * _infestation(rng, smooth, patch_share, patches)
    cells = np.repeat(np.arange(density.size), rng.poisson(density * SMOOTH_M**2).ravel())
    at_m = (np.column_stack(np.unravel_index(cells, smooth)) + rng.random((len(cells), 2))) * SMOOTH_M
    weed = _drawings(rng, metres_per_pixel, np.array([0.12, 0.33]), ragged=True)
    plant(WEED, rng.permutation(at_m), rng.random(len(at_m)), weed, rng.normal([128, 156, 52], 6))
    return Scene(f"generated crops, seed {seed}", CLASSES, image, labels, metres_per_pixel)


def _noise(rng: np.random.Generator, shape: tuple[int, int], scale_px: float) -> Floats:
    """[shape]: smooth, with a spread near 1 and features of about this size."""
    coarse = rng.standard_normal([math.ceil(side / scale_px) + 1 for side in shape], dtype=np.float32)
    return cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC)


def _soil(rng: np.random.Generator, light: Floats, rows: int, columns: int) -> Picture:
    smooth = light.shape[:2]
    loam, clay = np.array([112, 88, 66]), np.array([156, 130, 102])
    dryness = rng.uniform(0.15, 0.85) + sum(
        weight * _noise(rng, smooth, scale_m / SMOOTH_M)
        for weight, scale_m in ((0.2, 25), (0.1, 5), (0.07, 1))
    )
    colour = (loam + (clay - loam) * np.asarray(dryness)[..., None]) * rng.normal(1, 0.02, 3) * light
    image = cv2.resize(colour.clip(0, 255).astype(np.uint8), (columns, rows), interpolation=cv2.INTER_LINEAR)
    tile = (GRAIN_PX, GRAIN_PX)
    stones = cv2.GaussianBlur((rng.random(tile) < 0.002).astype(np.float32), (0, 0), 0.8)
    clods = 1 + 0.05 * _noise(rng, tile, 1) + 0.05 * _noise(rng, tile, 4) + 2 * stones
    grain = np.repeat((128 * clods).clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
    for top in range(0, rows, GRAIN_PX):
        band = image[top : top + GRAIN_PX]
        across = (np.arange(columns) + rng.integers(GRAIN_PX)) % GRAIN_PX
        band[:] = cv2.multiply(band, grain[: len(band)].take(across, axis=1), scale=1 / 128)
    return image


def _sown(rng: np.random.Generator, size_m: Floats) -> Floats:
    """[plant, (down, across)] in metres: rows that wander as a tractor does, less those under its wheels."""
    reach_m, row_m = math.hypot(*size_m) / 2, rng.uniform(0.7, 0.95)
    row = np.arange(round(2 * reach_m / row_m))
    row = row[~np.isin(row % 24, (5, 7))][:, None]
    along = np.arange(-reach_m, reach_m, rng.uniform(0.33, 0.45)) + rng.random(row.shape)
    bout = rng.uniform(0, 2 * math.pi, row.max(initial=0) // 12 + 1)[row // 12]
    aside = row * row_m - reach_m + 0.08 * np.sin(along / 7 + bout)
    at = (along + 1j * aside).ravel() * np.exp(1j * rng.uniform(0, math.pi))
    at_m = np.column_stack([at.real, at.imag]) + size_m / 2
    at_m += rng.normal(0, 0.025, at_m.shape)
    return at_m[((at_m >= 0) & (at_m < size_m)).all(axis=1)]


def _infestation(rng: np.random.Generator, shape: tuple[int, int], share: float, patches: int) -> Floats:
    """[shape]: 0 on clean ground, rising to 1 a little way inside a patch."""
    if share <= 0 or patches < 1:
        return np.zeros(shape)
    down, across = np.indices(shape)
    radius = math.sqrt(share * down.size / patches / math.pi)
    depth = np.full(shape, -np.inf)
    for _ in range(patches):
        row, column = rng.uniform(0.1, 0.9, 2) * shape
        offset = (down - row + 1j * (across - column)) * np.exp(1j * rng.uniform(0, math.pi))
        long, size = rng.uniform(1, 1.5), radius * rng.uniform(0.7, 1.3)
        depth = np.maximum(depth, -np.hypot(offset.real / long, offset.imag * long) / size)
    depth += 0.2 * _noise(rng, shape, max(1, radius * 0.7)) + 0.07 * _noise(rng, shape, 3)
    return np.clip(0.3 + 3 * (depth - np.quantile(depth, 1 - min(share, 1))), 0, 1)


def _drawings(rng: np.random.Generator, pixel_m: float, radii_m: Floats, *, ragged: bool) -> Floats:
    """[drawing, row, column, (how much of the pixel it covers, its brightness)], from small to large."""
    side, fine = 2 * math.ceil(DRAWING_M / pixel_m / 2) + 1, 4
    offsets_m = (np.arange(side * fine) - (side * fine - 1) / 2) * pixel_m / fine
    distance_m, angle = np.hypot(offsets_m, offsets_m[:, None]), np.arctan2(offsets_m[:, None], offsets_m)
    drawings = np.empty((DRAWINGS, side, side, 2), np.float32)
    for drawing, radius_m in zip(drawings, np.linspace(radii_m[0], radii_m[1], DRAWINGS), strict=True):
        leaves = np.cos(rng.integers(*((3, 7) if ragged else (6, 10))) * angle + rng.uniform(0, 7))
        lopsided = np.cos(rng.integers(1, 3) * angle + rng.uniform(0, 7))
        edge = 0.6 + 0.3 * leaves + 0.18 * lopsided if ragged else 0.88 + 0.12 * leaves + 0.05 * lopsided
        bright = 0.82 + 0.25 * np.minimum(distance_m / radius_m, 1) + 0.1 * leaves
        layers = np.dstack([distance_m < radius_m * edge, bright])
        drawing[:] = cv2.resize(layers, (side, side), interpolation=cv2.INTER_AREA)
    return drawings


@kernel
def _stamp(
    image: Picture,
    labels: Picture,
    kind: int,
    corners: Ints,
    which: Ints,
    tints: Floats,
    drawings: Floats,
    shadow_down: int,
    shadow_across: int,
) -> None:
    rows, columns = labels.shape
    side = drawings.shape[1]
    for plant in range(len(which)):
        drawing = drawings[which[plant]]
        for shadow in (1, 0):
            top, left = corners[plant, 0] + shadow * shadow_down, corners[plant, 1] + shadow * shadow_across
            for row in range(max(top, 0), min(top + side, rows)):
                for column in range(max(left, 0), min(left + side, columns)):
                    cover, bright = drawing[row - top, column - left, 0], drawing[row - top, column - left, 1]
                    if cover == 0 or (shadow and labels[row, column]):
                        continue
                    for channel in range(3):
                        under = image[row, column, channel]
                        over = 0.62 * under if shadow else min(255.0, bright * tints[plant, channel])
                        image[row, column, channel] = under + cover * (over - under)
                    if cover >= 0.5 and not shadow:
                        labels[row, column] = kind
