"""What the page shows, gathered from the flight folder. Everything that grows with a flight is bounded here.

The map is an SVG in the local frame's metres, with y turned to point down.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.flight import folder as names
from overfly.flight.hotspots import polygons_of
from overfly.flight.journal import Record
from overfly.flight.recording import Recording
from overfly.sensing.camera import Camera
from overfly_tools.report.chart import race_chart
from overfly_tools.report.links import file_list
from overfly_tools.report.pictures import HEIGHT, class_colours, map_layers, thumbnail
from overfly_tools.report.words import next_command

MOST_CARDS = 24
MOST_OUTLINE_POINTS = 60_000
MOST_TRACK_POINTS = 4000
MOST_MESSAGES = 200


def page_content(folder: Path) -> dict[str, Any]:
    recording = Recording(folder)
    labels = recording.mission.interest.labels
    listed = names.CANDIDATES if labels else names.HOTSPOTS
    outputs = (names.SUMMARY, listed, names.PATH, names.MAP, names.COVERAGE)
    summary, features, paths, bands, coverage = (_read(folder, name) for name in outputs)
    if classes := summary.get("classes", []):
        bands = np.concatenate([bands, _read(folder, names.LAYERS)])
    site, mission, grid = recording.site, recording.mission, recording.site.grid
    notes: dict[str, list[Record]] = defaultdict(list)
    for record in recording.records("status", "image", "airspace"):
        notes[record.kind].append(record)
    camera = Camera.of(recording.mission)
    images = {f"{names.IMAGES}/{record.fields['name']}": record for record in notes["image"]}
    tracks = [_track(recording, path, MOST_TRACK_POINTS // len(paths)) for path in paths]
    cards = [_card(recording, feature["properties"], images) for feature in features[:MOST_CARDS]]
    raced = "simulation" in summary and not labels
    chart = race_chart(summary["simulation"], summary["flight_time_s"]) if raced else None
    home_xy = notes["airspace"][-1].fields["home_xy"] if notes["airspace"] else site.home_xy
    box = np.array([grid.west_m, grid.south_m]) + grid.cell_m * np.array([[0, 0], [grid.columns, grid.rows]])
    extent = np.vstack([box, *(track[:, 1:3] for track in tracks), *([home_xy] if home_xy else [])])
    start_s = summary["takeoff_s"] or next((record.time_s for record in notes["status"]), 0.0)
    messages = [(record.time_s - start_s, record.fields["text"]) for record in notes["status"]]
    left_out = max(0, len(messages) - MOST_MESSAGES)
    del messages[MOST_MESSAGES // 2 : MOST_MESSAGES // 2 + left_out]
    estimates = bands[0][np.isfinite(bands[0])]
    flown = [track for track, path in zip(tracks, paths, strict=True) if not path["properties"]["earlier"]]
    return {
        "name": folder.resolve().name,
        "summary": summary,
        "simulation": summary.get("simulation"),
        "mission": mission,
        "labels": labels,
        "next_command": next_command(folder),
        "classes": dict(zip(classes, class_colours(classes), strict=True)),
        "cell_m": grid.cell_m,
        "spread": float(np.ptp(estimates)) if estimates.size else 1.0,
        "layers": map_layers(bands, coverage, summary, mission.flight.altitude_m[0]),
        "raster": {"x": box[0, 0], "y": -box[1, 1], "width": np.ptp(box[:, 0]), "height": np.ptp(box[:, 1])},
        "boundary": _svg_path(_rings(site.field)),
        "keep_out": _svg_path(_rings(site.keep_out)),
        "outlines": "" if labels else _outlines(recording, features),
        "earlier_paths": _svg_path([track[:, 1:3] for track in tracks[: len(tracks) - len(flown)]]),
        "home_xy": home_xy,
        "cards": cards,
        "chart": chart,
        "files": file_list(folder, summary),
        "messages": messages,
        "messages_left_out": left_out,
        "height_ramp": HEIGHT,
        "data": {
            "extent": [*extent.min(axis=0).tolist(), *extent.max(axis=0).tolist()],
            "track": flown[0].round(1).tolist() if flown else [],
            "band": mission.flight.altitude_m,
            "ramp": HEIGHT,
            "fov": camera.fov_deg,
            "pixels": (camera.width_px, camera.height_px),
            "chartSpan": chart and chart["span_s"],
        },
    }


def _read(folder: Path, name: str) -> Any:
    try:
        if name.endswith(".tif"):
            with rasterio.open(folder / name) as raster:
                return raster.read()
        content = json.loads((folder / name).read_text(encoding="utf-8-sig"))
        return content if name == names.SUMMARY else content["features"]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{folder / name} is missing or damaged: rebuild it with overfly replay {folder}"
        ) from error


def _local(recording: Recording, coordinates: Any) -> Floats:
    lon_deg, lat_deg = np.array(coordinates).T[:2]
    return np.column_stack(recording.site.frame.to_xy(lat_deg, lon_deg))


def _track(recording: Recording, path: dict[str, Any], most_points: int) -> Floats:
    """[point, (seconds since take-off, x, y, height, heading in degrees)]"""
    coordinates, properties = np.array(path["geometry"]["coordinates"]), path["properties"]
    columns = [
        properties["time_s"],
        _local(recording, coordinates),
        coordinates[:, 2],
        properties["heading_deg"],
    ]
    chosen = np.linspace(0, len(coordinates) - 1, min(len(coordinates), most_points)).round().astype(int)
    return np.column_stack(columns)[chosen]


def _card(recording: Recording, spot: dict[str, Any], images: dict[str, Record]) -> dict[str, Any]:
    x_m, y_m = recording.site.frame.to_xy(spot["lat"], spot["lon"])
    record = images.get(spot["image"])
    path = recording.image_path(record) if record else None
    return {**spot, "x_m": round(x_m, 2), "y_m": round(y_m, 2), "url": path and thumbnail(path)}


def _outlines(recording: Recording, features: list[dict[str, Any]]) -> str:
    rings: list[Floats] = []
    points = 0
    for feature in features:
        for ring in (ring for polygon in polygons_of(feature) for ring in polygon):
            if (points := points + len(ring)) > MOST_OUTLINE_POINTS:
                return _svg_path(rings)
            rings.append(_local(recording, ring))
    return _svg_path(rings)


def _rings(geometry: shapely.Geometry) -> list[Floats]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(geometry))]


def _svg_path(lines: list[Floats]) -> str:
    return "".join("M" + " ".join(f"{x:g},{-y:g}" for x, y in line.round(2).tolist()) for line in lines)
