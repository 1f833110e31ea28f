"""Shapes as labelling tools draw them, and the pixels that they cover.

Coordinates are pixels, x to the right and y down from the picture's corner. A pixel belongs to an area if its
centre does. A line or a point labels the pixels that it lies on. Bad numbers raise ValueError.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from rasterio.features import rasterize
from rasterio.transform import Affine

from overfly.arrays import Floats, Picture

ELLIPSE_CORNERS = 180
FARTHEST_PX = 1e6

Paint = Callable[[Picture, int], None]  # sets a shape's pixels in a mask to a value


class Drawing(NamedTuple):
    """What one file says about one image. Later shapes lie on top."""

    image: str
    size: tuple[int, int]  # width, height
    shapes: list[tuple[str, Paint]]


def polygon(points: ArrayLike) -> Paint:
    return _geometry("Polygon", points, lambda xy: [[*xy, xy[0], xy[0], xy[0]]])


def line(points: ArrayLike) -> Paint:
    return _geometry("LineString", points, lambda xy: [*xy, xy[-1]])


def dots(points: ArrayLike) -> Paint:
    return _geometry("MultiPoint", points, lambda xy: xy)


def box(corners: ArrayLike, turn_deg: float = 0, pivot: ArrayLike | None = None) -> Paint:
    """Turned clockwise about `pivot`, or else about its centre."""
    (left, top), (right, bottom) = ends = _points(corners)[[0, -1]]
    outline = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    return polygon(_turned(outline, turn_deg, ends.mean(axis=0) if pivot is None else pivot))


def ellipse(centre: ArrayLike, radii: ArrayLike, turn_deg: float = 0) -> Paint:
    angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)
    outline = _points(centre) + _points(radii) * np.column_stack([np.cos(angles), np.sin(angles)])
    return polygon(_turned(outline, turn_deg, centre))


def stencil(left: int, top: int, covered: Callable[[], NDArray[np.bool_]]) -> Paint:
    """`covered` is only decoded when it is painted, so one is in memory at a time."""
    if min(left, top) < 0:
        raise ValueError("a mask starts outside its image")

    def paint(mask: Picture, value: int) -> None:
        pixels = covered()
        window = mask[top : top + pixels.shape[0], left : left + pixels.shape[1]]
        window[pixels[: window.shape[0], : window.shape[1]]] = value

    return paint


def alternating_runs(lengths: Sequence[int], width: int, height: int) -> NDArray[np.bool_]:
    """CVAT's masks: row after row, the lengths of runs that are off and on in turn."""
    if sum(lengths) != width * height or min(lengths) < 0:
        raise ValueError("a mask's runs do not fill its box")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)


def brush_strokes(packed: Sequence[int], width: int, height: int) -> NDArray[np.bool_]:
    """Label Studio's brush: an RGBA picture, in runs that are packed bit by bit.

    The header is the count of values (32 bits), their width less one (5), and four widths less one (4 each)
    for a run's length. A run is a flag for one repeated value, the choice of width (2), its length less
    one, and its value or values.
    """
    data, at = bytes(list(packed)), 0

    def take(bits: int) -> int:
        nonlocal at
        first, at = at // 8, at + bits
        if at > 8 * len(data):
            raise ValueError("a brush mask is cut short")
        return int.from_bytes(data[first : -(-at // 8)], "big") >> (-at % 8) & ((1 << bits) - 1)

    count, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if count != 4 * width * height:
        raise ValueError("a brush mask is not the size of its image")
    opaque, done = np.zeros(count, np.bool_), 0
    while done < count:
        repeated, length = take(1), take(length_bits[take(2)]) + 1
        values = [take(value_bits) >= 128 for _ in range(1 if repeated else length)]
        opaque[done : done + length] = values
        done += length
    return opaque[3::4].reshape(height, width)


def _points(points: ArrayLike) -> Floats:
    xy = np.asarray(points, np.float64).reshape(-1, 2)
    if not len(xy) or not (np.abs(xy) < FARTHEST_PX).all():
        raise ValueError("a shape has no points, or one far outside its image")
    return xy


def _turned(points: Floats, turn_deg: float, pivot: ArrayLike) -> Floats:
    sin, cos = math.sin(math.radians(turn_deg)), math.cos(math.radians(turn_deg))
    return (points - _points(pivot)) @ np.array([[cos, sin], [-sin, cos]]) + _points(pivot)


def _geometry(kind: str, points: ArrayLike, coordinates: Callable[[list[Any]], Any]) -> Paint:
    xy = _points(points)

    def paint(mask: Picture, value: int) -> None:
        left, top = np.maximum(xy.min(axis=0), 0).astype(int)
        right, bottom = np.maximum(xy.max(axis=0) + 1, 0).astype(int)
        window = mask[top:bottom, left:right]
        if window.size:
            shape = {"type": kind, "coordinates": coordinates(xy.tolist())}
            covered = rasterize([shape], window.shape, transform=Affine.translation(left, top), dtype="uint8")
            window[covered == 1] = value

    return paint
