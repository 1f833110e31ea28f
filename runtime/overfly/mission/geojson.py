"""Polygons from GeoJSON as GIS programs write it: at any depth of nesting, in 3D, or in a stated CRS."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from overfly.errors import InputError
from overfly.mission.drawing import Area, Drawing, Feature, transformer_from
from overfly.mission.sections import read_text

FORMATS = "GeoJSON, .kml, .kmz, .plan, .poly, .fen, .waypoints or a shapefile"


@contextmanager
def json_document(drawing: Drawing, laid_out_as: str) -> Iterator[Any]:
    """The file's JSON. A member that turns out missing or of the wrong type is the file's fault."""
    path = drawing.path
    try:
        yield json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path} line {error.lineno} is not JSON ({error.msg}); "
            f"export it again as {FORMATS}, and keep its suffix"
        ) from None
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError):
        raise InputError(f"{path} is not laid out as {laid_out_as} are; export it again") from None


def read_geojson(drawing: Drawing) -> None:
    with json_document(drawing, "GeoJSON polygons") as document:
        add_geojson(drawing, document, Feature())


def add_geojson(drawing: Drawing, node: Any, feature: Feature) -> None:
    if node is None:
        return
    kind = node["type"]
    if crs := node.get("crs"):
        stated = {"name": crs} if isinstance(crs, str) else crs["properties"]
        name = stated.get("name") or f"EPSG:{stated['code']}"
        feature = replace(feature, to_degrees=transformer_from(name, drawing.path))
    if kind == "Feature":
        attributes = {key: node[key] for key in ("id",) if key in node}
        if isinstance(node.get("properties"), dict):
            attributes |= node["properties"]
        add_geojson(drawing, node.get("geometry"), Feature.of(attributes, feature.to_degrees))
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for child in node["features" if kind == "FeatureCollection" else "geometries"]:
            add_geojson(drawing, child, feature)
    else:
        for part in node["coordinates"] if kind.startswith("Multi") else [node["coordinates"]]:
            if kind.endswith("Polygon"):
                drawing.areas += [Area(list(part), feature)] if part else []
            elif kind.endswith("LineString"):
                drawing.add_line(part, feature)
            else:
                drawing.marks += 1
