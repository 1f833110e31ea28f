"""What a user's file holds, whatever its format.

Coordinates stay as they were written until a polygon is wanted, so that one bad field in a register of
hundreds does not shut out the others. What has no area is counted, since it may stand for an obstacle.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.text import printable

Positions = Sequence[Sequence[Any]]  # [vertex, (x or lon, y or lat, ...)]


@dataclass(frozen=True, eq=False)
class Feature:
    """What the user made as one thing. Its polygons share this object."""

    name: str = ""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    to_degrees: Transformer | None = None
    is_limit: bool = False  # a fence, which is the field only when asked for or when nothing else is

    @classmethod
    def of(cls, attributes: Mapping[str, Any], to_degrees: Transformer | None) -> "Feature":
        names = (value for key, value in attributes.items() if key.casefold() == "name" and value is not None)
        return cls(str(next(names, "")), attributes, to_degrees)


@dataclass(frozen=True, eq=False)
class Area:
    rings: Sequence[Positions]  # the outer ring, and then its holes
    feature: Feature

    def in_degrees(self, origin: str) -> list[Floats]:
        """Each ring as [vertex, (lon, lat)]. `origin` names the file in a message."""
        return [_in_degrees(ring, self.feature.to_degrees, origin) for ring in self.rings]


@dataclass
class Drawing:
    path: Path
    areas: list[Area] = field(default_factory=list)
    exclusions: list[Area] = field(
        default_factory=list
    )  # what the format itself marks as not to be overflown
    loops: list[Area] = field(default_factory=list)  # those lines that end where they began
    marks: int = 0  # points, lines, and whatever else has no area
    is_flight_plan: bool = False  # so its areas are places to fly, and never obstacles
    notes: list[str] = field(default_factory=list)  # what had to be assumed

    def add_line(self, positions: Positions, feature: Feature) -> None:
        self.marks += 1
        if len(positions) > 3 and list(positions[0][:2]) == list(positions[-1][:2]):
            self.loops.append(Area([positions], feature))


@lru_cache(maxsize=8)  # some programs state the CRS anew in every feature
def transformer_from(crs: str, path: Path) -> Transformer:
    try:
        return Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except ProjError:
        raise InputError(f"{path} states a CRS that is not known; export it in WGS 84 (EPSG:4326)") from None


def plain(text: object, longest: int = 40) -> str:
    """A user's text as it may go to a terminal: one short line, with no control characters."""
    line = " ".join(printable(str(text)[: 10 * longest]).split())
    return line if len(line) <= longest else line[: longest - 3] + "..."


def _in_degrees(positions: Positions, to_degrees: Transformer | None, origin: str) -> Floats:
    try:
        if len(positions) < 3:
            raise InputError(f"{origin} has a ring with fewer than three corners; draw it again")
        x, y = np.array([position[:2] for position in positions], dtype=float).T
        if x.ndim != 1:
            raise ValueError
    except (LookupError, OverflowError, TypeError, ValueError):
        raise InputError(
            f"{origin} is not laid out as polygons are: a corner is not two numbers; export it again"
        ) from None
    lon_deg, lat_deg = to_degrees.transform(x, y) if to_degrees else (x, y)
    if not (np.abs([lon_deg, lat_deg]) <= 360).all():
        raise InputError(
            f"{origin} has coordinates that are not degrees; export it in WGS 84, or with its CRS stated"
        )
    if (np.abs(lat_deg) > 90).any():
        raise InputError(
            f"{origin} has latitude and longitude swapped; GeoJSON and KML list each corner as [lon, lat], "
            "and ground stations put the latitude first"
        )
    return np.column_stack([lon_deg, lat_deg])
