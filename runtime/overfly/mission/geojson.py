"""Polygons from GeoJSON as GIS programs write it: at any depth of nesting, in 3D, or in a stated CRS."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pyproj import Transformer
from pyproj.exceptions import ProjError

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.mission.sections import read_text


def read_geojson(path: Path, *, areas_only: bool = False) -> list[list[Floats]]:
    """Each polygon as its outer ring and then its holes, as [vertex, (lon, lat)].

    Markers and lines beside the polygons are ignored, unless `areas_only`: no obstacle may be dropped.
    """
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} line {error.lineno} is not JSON ({error.msg}); export it as GeoJSON"
        ) from None
    try:
        shapes = list(_shapes(document))
        found = [rings for kind, rings in shapes if kind == "Polygon" and rings]
        if areas_only and any(kind != "Polygon" for kind, _ in shapes):
            raise InputError(f"{path} holds points or lines, which have no area; draw each zone as a polygon")
        found = found or [[line] for kind, line in shapes if kind == "LineString" and line[0] == line[-1]]
        if not found:
            raise InputError(f"{path} holds no polygon; draw the area as a polygon and export it as GeoJSON")
        to_degrees = _transformer(document.get("crs"))
        return [[_ring(ring, to_degrees, path) for ring in rings] for rings in found]
    except ProjError:
        raise InputError(f"{path} states a CRS that is not known; export it in WGS 84 (EPSG:4326)") from None
    except (AttributeError, LookupError, TypeError, ValueError):
        raise InputError(
            f"{path} is not laid out as GeoJSON polygons are; export it again as GeoJSON"
        ) from None


def _shapes(node: Any) -> Iterator[tuple[str, Any]]:
    """(type, coordinates) of each single geometry."""
    if node is None:
        return
    kind = node["type"]
    if kind == "Feature":
        yield from _shapes(node.get("geometry"))
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for child in node["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _shapes(child)
    elif kind.startswith("Multi"):
        yield from ((kind.removeprefix("Multi"), part) for part in node["coordinates"])
    else:
        yield kind, node["coordinates"]


def _transformer(crs: Any) -> Transformer | None:
    if crs is None:
        return None
    stated = crs["properties"]
    return Transformer.from_crs(stated.get("name") or f"EPSG:{stated['code']}", "EPSG:4326", always_xy=True)


def _ring(positions: Any, to_degrees: Transformer | None, path: Path) -> Floats:
    if len(positions) < 3:
        raise InputError(f"{path} has a ring with fewer than three corners; draw it again")
    x, y = np.array([position[:2] for position in positions], dtype=float).T
    lon_deg, lat_deg = to_degrees.transform(x, y) if to_degrees else (x, y)
    if not (np.abs([lon_deg, lat_deg]) <= 360).all():
        raise InputError(
            f"{path} has coordinates that are not degrees; export it in WGS 84, or with its CRS stated"
        )
    if (np.abs(lat_deg) > 90).any():
        raise InputError(
            f"{path} has latitude and longitude swapped; GeoJSON lists each corner as [lon, lat]"
        )
    return np.column_stack([lon_deg, lat_deg])
