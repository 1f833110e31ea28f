"""Pseudo-labels: what all the views of a place agree on, given back to each (thesis, section 7.2.2).

The map has the images' resolution, so it is built one tile at a time, rendered into the images, and dropped.
A pose can be wrong by more than a weed's width. So each view is first slid until it matches those already in
the tile. One that matches nowhere stays out of that tile, and keeps its own prediction there.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Mask, Picture
from overfly.maps.semantic import LogOdds, ScoreLayers
from overfly.sensing.posed import PosedImage
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.selection import SHARE, choose_pseudo, likeliest
from overfly_export.learning.views import (
    Labels,
    View,
    carried,
    has_reading,
    match,
    moved,
    slide_for,
)
from overfly_hil.scene import UNLABELLED

PIXELS_EACH = 1000  # the thesis's alpha
TILE_PX = 256
PATCH_PX, LEAST_PATCH_PX = 48, 8  # from the middle of what is matched to its edge
VIEWS_KEPT = 48  # in memory
MOST_SPAN = 8  # a view that spans more than this many usual ones is too high or too oblique to fuse
LEAST_PROBABILITY = 0.01  # as in chapter 7, so that no one view outvotes the rest


class Rendered(NamedTuple):
    """The map as an image sees it. Both are [row, column], of its view's shape."""

    labels: Picture
    uncertainty: Floats


class _Tile(NamedTuple):
    log_odds: Floats  # [class, row, column]
    uncertainty: Floats
    mapped: Picture  # 1 where any view had a reading


class _Seen(NamedTuple):
    grey: Picture  # 0 where there is no reading
    layers: list[Floats]  # each class's probability, and then the uncertainty


def pseudo_labels(
    images: Sequence[PosedImage],
    segmenter: Segmenter,
    rule: str = "balanced",
    count: int = PIXELS_EACH,
    seed: int = 0,
    *,
    classes: Sequence[str] | None = None,
    share: float = SHARE,
    class_shares: Floats | None = None,
) -> dict[str, Labels]:
    """About `count` for each image, by one of `selection.PSEUDO_RULES`.

    Labels and `class_shares` follow `classes`, which by default are the segmenter's.
    """
    names = list(classes or segmenter.classes)
    numbers = np.full(UNLABELLED + 1, UNLABELLED, np.uint8)
    numbers[: len(segmenter.classes)] = [
        names.index(n) if n in names else UNLABELLED for n in segmenter.classes
    ]
    maps = {name: (numbers[labels], doubt) for name, (labels, doubt) in render(images, segmenter).items()}
    rng = np.random.default_rng(seed)
    kept = choose_pseudo(rule, list(maps.values()), count, rng, share=share, class_shares=class_shares)
    return {
        name: Labels(np.where(keep, labels, np.uint8(UNLABELLED)), keep.astype(np.float32))
        for (name, (labels, _)), keep in zip(maps.items(), kept, strict=True)
    }


def render(images: Sequence[PosedImage], segmenter: Segmenter) -> dict[str, Rendered]:
    """The fused map's class and mean uncertainty at every pixel of every image."""
    if not images:
        return {}
    views, rendered = [View(image) for image in images], dict[str, Rendered]()

    @lru_cache(VIEWS_KEPT)
    def seen(index: int) -> _Seen:
        view = views[index]
        rgb = view.picture(images[index])
        probabilities, uncertainty, _ = segmenter(rgb)
        layers = [cv2.resize(one, view.shape[::-1]) for one in (*probabilities, uncertainty)]
        reading = has_reading(rgb)
        if view.name not in rendered:
            own = np.where(reading, likeliest(probabilities, view.shape), np.uint8(UNLABELLED))
            rendered[view.name] = Rendered(own, layers[-1].copy())
        return _Seen(np.maximum(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), 1) * reading, layers)

    cell_m = float(np.median([view.metres_per_pixel for view in views]))
    slide_px = slide_for(cell_m)
    for (north, east), members in sorted(_tiles(views, cell_m * TILE_PX).items()):
        if len(members) > 1:
            to_tile = moved(-east * TILE_PX, -north * TILE_PX) @ np.diag([1 / cell_m, 1 / cell_m, 1])
            placed = _registered({i: to_tile @ views[i].to_ground for i in members}, seen, slide_px)
            if len(placed) > 1:
                tile = _fused([(seen(i), into, views[i]) for i, into in placed.items()])
                for index, into in placed.items():
                    _paint(rendered[views[index].name], views[index], tile, into)
    for index, view in enumerate(views):
        if view.name not in rendered:
            seen(index)
    return {view.name: rendered[view.name] for view in views}


def _tiles(views: Sequence[View], tile_m: float) -> dict[tuple[int, int], list[int]]:
    """The views that may reach into each tile, by its (north, east) number."""
    tiles = defaultdict(list)
    spans = np.array([np.ptp(view.footprint, axis=0).max() for view in views])
    for index in np.flatnonzero(spans <= MOST_SPAN * np.median(spans)).tolist():
        places = np.floor(views[index].footprint / tile_m).astype(int)
        (west, south), (east, north) = places.min(axis=0), places.max(axis=0)
        for tile in product(range(south, north + 1), range(west, east + 1)):
            tiles[tile].append(index)
    return tiles


def _registered(guesses: dict[int, Floats], seen: Callable[[int], _Seen], slide_px: int) -> dict[int, Floats]:
    """Homographies from view to tile: the poses' own, slid to fit the view that shows most of the tile."""
    size, wider = (TILE_PX + 2 * slide_px,) * 2, moved(slide_px, slide_px)
    greys = {i: cv2.warpPerspective(seen(i).grey, wider @ into, size) for i, into in guesses.items()}
    inner = (slice(slide_px, -slide_px),) * 2
    first, *others = sorted(greys, key=lambda index: -np.count_nonzero(greys[index][inner]))
    mosaic, placed = greys[first], {first: guesses[first]}
    for index in others:
        if (slide := _slide(greys[index], mosaic, slide_px)) is not None:
            placed[index] = moved(*slide) @ guesses[index]
            slid = cv2.warpPerspective(seen(index).grey, wider @ placed[index], size)
            mosaic = np.where(cv2.erode(mosaic, None) > 0, mosaic, slid)  # a view's rim is blended with black
    return placed


def _slide(grey: Picture, mosaic: Picture, slide_px: int) -> Floats | None:
    """It matches a square from the middle of the ground that both show."""
    both = np.pad(((grey > 0) & (mosaic > 0))[slide_px:-slide_px, slide_px:-slide_px], slide_px)
    _, depth, _, (column, row) = cv2.minMaxLoc(cv2.distanceTransform(both.astype(np.uint8), cv2.DIST_C, 3))
    half = min(int(max(depth - slide_px - 1, depth / 2)), PATCH_PX)  # room to slide within the mosaic
    if half < LEAST_PATCH_PX:
        return None

    def square(picture: Picture, reach: int) -> Picture:
        return picture[row - reach : row + reach + 1, column - reach : column + reach + 1]

    patch, around = square(grey, half), square(mosaic, half + slide_px)
    return match(patch, np.where(around > 0, around, np.uint8(patch.mean())))


def _fused(placed: Sequence[tuple[_Seen, Floats, View]]) -> _Tile:
    classes, shape = len(placed[0][0].layers) - 1, (TILE_PX, TILE_PX)
    odds, scores = LogOdds(classes, shape), ScoreLayers(shape)
    for (grey, layers), into, view in placed:
        (column, row), size = _box(carried(into, view.corners), shape)
        if min(size) > 0:
            into = moved(-column, -row) @ into
            hit: Mask = cv2.warpPerspective(grey, into, size, flags=cv2.INTER_NEAREST) > 0
            *chances, doubt = (
                cv2.warpPerspective(one, into, size, borderMode=cv2.BORDER_REPLICATE) for one in layers
            )
            odds.fuse(row, column, np.where(hit, np.maximum(chances, LEAST_PROBABILITY), 1 / classes))
            scores.fuse(row, column, doubt, doubt, hit)
    return _Tile(odds.log_odds.astype(np.float32), scores.uncertainty, (scores.hits > 0).astype(np.uint8))


def _paint(image: Rendered, view: View, tile: _Tile, into: Floats) -> None:
    corners = np.array(list(product((-1, TILE_PX), repeat=2)))
    (column, row), size = _box(carried(np.linalg.inv(into), corners), view.shape)
    if min(size) > 0:
        into = np.linalg.inv(into @ moved(column, row))
        *odds, doubt = (
            cv2.warpPerspective(one, into, size, borderMode=cv2.BORDER_REPLICATE)
            for one in (*tile.log_odds, tile.uncertainty)
        )
        labels = np.stack(odds, -1).argmax(axis=-1).astype(np.uint8)
        part = slice(row, row + size[1]), slice(column, column + size[0])
        mapped = cv2.warpPerspective(tile.mapped, into, size, flags=cv2.INTER_NEAREST) > 0
        mapped &= image.labels[part] != UNLABELLED
        np.copyto(image.labels[part], labels, where=mapped)
        np.copyto(image.uncertainty[part], doubt, where=mapped)


def _box(points: Floats, shape: tuple[int, int]) -> tuple[list[int], tuple[int, ...]]:
    """The first (column, row) and the (width, height) of the pixels of `shape` around these points."""
    corners = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    first, last = np.clip(corners, 0, shape[::-1]).astype(int)
    return first.tolist(), tuple((last - first).tolist())
