"""Areas from QGroundControl's plans and Mission Planner's files. These put the latitude first.

They say of each shape whether it is to be flown in or kept out of, so one file gives both.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from overfly.errors import InputError
from overfly.mission.drawing import Area, Drawing, Feature, Positions, plain
from overfly.mission.geodesy import LocalFrame
from overfly.mission.geojson import json_document
from overfly.mission.sections import read_text
from overfly.mission.shapes import disc

WAYPOINTS = (16, 82)  # MAV_CMD_NAV_WAYPOINT, and the same on a spline
INCLUSION_CORNER, EXCLUSION_CORNER, INCLUSION_CIRCLE, EXCLUSION_CIRCLE = range(5001, 5005)
LARGEST_RADIUS_M = 50_000.0
MOST_ROWS = 65_535  # of a MAVLink mission
MOST_WINDING = 1.5  # an outline's length over that of its convex hull; a path of four legs has more


def read_plan(drawing: Drawing) -> None:
    drawing.is_flight_plan = True
    with json_document(drawing, "QGroundControl's plans") as plan:
        if not {"mission", "geoFence"} & plan.keys():
            raise ValueError
        for item in (plan.get("mission") or {}).get("items", []):
            kind = item.get("complexItemType")
            if kind == "survey" and item["polygon"]:
                drawing.areas.append(Area([_lon_first(item["polygon"])], Feature("survey")))
            elif kind == "StructureScan":  # its polygon is the building that it flies round
                _add_fence(drawing, _lon_first(item["polygon"]), inclusion=False)
        fence = plan.get("geoFence") or {}
        if fence.get("polygon"):  # the format's first version
            _add_fence(drawing, _lon_first(fence["polygon"]), inclusion=True)
        for entry in fence.get("polygons", []):
            _add_fence(drawing, _lon_first(entry["polygon"]), inclusion=_is_inclusion(entry))
        for entry in fence.get("circles", []):
            lat_deg, lon_deg = map(float, entry["circle"]["center"][:2])
            _add_circle(drawing, lat_deg, lon_deg, float(entry["circle"]["radius"]), _is_inclusion(entry))


def read_corners(drawing: Drawing) -> None:
    """.poly, .fen and .waypoints. Newer fences are saved as waypoints, whatever the suffix."""
    lines = read_text(drawing.path).strip().split("\n", MOST_ROWS)
    if len(lines) > MOST_ROWS:
        raise InputError(
            f"{drawing.path} has more than the limit of {MOST_ROWS:,} lines; simplify the outline"
        )
    suffix = drawing.path.suffix.lower()
    if lines[0].startswith("QGC WPL"):
        _add_items(drawing, _rows(drawing, ["", *lines[1:]], 12, "the 12 numbers of a waypoint"))
    elif suffix == ".waypoints":
        raise InputError(f"{drawing.path} does not begin with 'QGC WPL'; save it again in Mission Planner")
    elif corners := _lon_first(_rows(drawing, lines, 2, "a latitude and a longitude")):
        # A fence's first row is the point that the aircraft returns to.
        drawing.is_flight_plan = suffix == ".fen"
        drawing.areas.append(Area([corners[1:] if suffix == ".fen" else corners], Feature()))


def _rows(drawing: Drawing, lines: list[str], width: int, what: str) -> list[list[float]]:
    rows = []
    for number, line in enumerate(lines, 1):
        text = line.partition("#")[0].strip()
        # Commas part the numbers of a line that has decimal points, and are the decimal marks of any other.
        words = re.findall(r"[^\s;]+", text.replace(",", " " if "." in text else "."))
        try:
            row = [float(word) for word in words]
            if row and (len(row) != width or not np.isfinite(row[-4:-2] or row).all()):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{drawing.path} line {number} should be {what}, with blanks between, not {plain(line)!r}"
            ) from None
        rows += [row] if row else []
    return rows


def _add_items(drawing: Drawing, rows: list[list[float]]) -> None:
    route: list[tuple[float, float]] = []
    corners: list[tuple[float, float]] = []
    first = (0.0, 0.0)
    for index, _, _, command, size, _, _, _, lat_deg, lon_deg, _, _ in rows:
        if command in (INCLUSION_CIRCLE, EXCLUSION_CIRCLE):
            _add_circle(drawing, lat_deg, lon_deg, size, command == INCLUSION_CIRCLE)
        elif command in (INCLUSION_CORNER, EXCLUSION_CORNER):
            if corners and (command, size) != first:
                break
            first = (command, size)
            corners.append((lon_deg, lat_deg))
            if len(corners) == size:
                _add_fence(drawing, corners, inclusion=command == INCLUSION_CORNER)
                corners = []
        elif command in WAYPOINTS and index > 0 and (lat_deg or lon_deg):  # row 0 is home
            route.append((lon_deg, lat_deg))
    if corners:
        raise InputError(f"{drawing.path} has a fence polygon with corners missing; save it again")
    drawing.is_flight_plan = bool(drawing.areas or drawing.exclusions)
    if len(route) >= 3:
        _require_outline(drawing, area := Area([route], Feature("waypoints")))
        drawing.areas.append(area)
    else:
        drawing.marks += len(route)


def _require_outline(drawing: Drawing, route: Area) -> None:
    lon_deg, lat_deg = route.in_degrees(str(drawing.path))[0].T
    xy = np.column_stack(LocalFrame.around(lat_deg, lon_deg).to_xy(lat_deg, lon_deg))
    ring = shapely.LinearRing(xy)
    if (
        not np.isfinite(xy).all()
        or ring.length > MOST_WINDING * ring.convex_hull.length
        or not ring.is_simple
    ):
        raise InputError(
            f"{drawing.path} holds no area: its {len(xy)} waypoints are a route, not an outline; "
            "draw a polygon in Mission Planner and save it as .poly"
        )


def _lon_first(corners: Sequence[Sequence[Any]]) -> Positions:
    return [(corner[1], corner[0]) for corner in corners]


def _is_inclusion(entry: dict[str, Any]) -> bool:
    return {"true": True, "false": False}[str(entry["inclusion"]).lower()]


def _add_fence(drawing: Drawing, ring: Positions, *, inclusion: bool, name: str = "fence") -> None:
    (drawing.areas if inclusion else drawing.exclusions).append(Area([ring], Feature(name, is_limit=True)))


def _add_circle(drawing: Drawing, lat_deg: float, lon_deg: float, radius_m: float, inclusion: bool) -> None:
    if not (0 < radius_m <= LARGEST_RADIUS_M and abs(lat_deg) <= 90 and abs(lon_deg) <= 360):
        raise InputError(
            f"{drawing.path} has a circle of radius {radius_m:g} m "
            f"at lat {lat_deg:g}, lon {lon_deg:g}; draw it again"
        )
    x_m, y_m = shapely.get_coordinates(disc((0, 0), radius_m, covering=not inclusion)).T
    ring = _lon_first(np.column_stack(LocalFrame(lat_deg, lon_deg).to_latlon(x_m, y_m)).tolist())
    _add_fence(drawing, ring, inclusion=inclusion, name="circle")
