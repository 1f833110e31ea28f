"""The hot spots as CSV and KML, and the images' places for OpenDroneMap.

A class's name comes from the user's model, and must stay text: a spreadsheet runs a cell that starts like a
formula, and Google Earth shows a balloon as HTML.
"""

import csv
import io
import math
import re
from html import escape
from typing import Any

from overfly.flight.folder import plain
from overfly.flight.hotspots import polygons_of
from overfly.flight.journal import Record
from overfly.mission.site import Site
from overfly.sensing.camera import Pose

COLUMNS = (
    *("rank", "lat", "lon", "class", "area_m2", "peak", "mean", "confidence", "inspected", "inspected_share"),
    *("image", "image_height_m", "image_column", "image_row"),
)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # XML cannot hold most of these
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')  # in much of Europe a semicolon starts a new cell
_KML_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Hot spots</name>
<Style id="spot"><LineStyle><color>ff1e3cff</color><width>2</width></LineStyle>
<PolyStyle><color>551e3cff</color></PolyStyle>
<BalloonStyle><text>$[description]</text></BalloonStyle></Style>"""


def spots_csv(features: list[dict[str, Any]], *, classes: bool) -> bytes:
    text = io.StringIO()
    table = csv.DictWriter(text, [column for column in COLUMNS if classes or column != "class"])
    table.writeheader()
    for feature in features:
        row = _texts(feature)
        table.writerow({**row, "class": _FORMULA.sub(r"\1'", row["class"])} if classes else row)
    return text.getvalue().encode()


def spots_kml(features: list[dict[str, Any]]) -> bytes:
    peaks, outlines = [], []
    for feature in features:
        row = _texts(feature)
        balloon = "<br>".join(f"{key}: {escape(value)}" for key, value in row.items())
        data = "".join(f'<Data name="{k}"><value>{escape(v)}</value></Data>' for k, v in row.items())
        name, style = f"<Placemark><name>{row['rank']}</name>", "<styleUrl>#spot</styleUrl>"
        peaks.append(
            f"{name}<description>{escape(balloon)}</description>{style}<ExtendedData>{data}</ExtendedData>"
            f"<Point><coordinates>{row['lon']},{row['lat']}</coordinates></Point></Placemark>"
        )
        shape = "".join(_polygon(*rings) for rings in polygons_of(feature))
        outlines.append(f"{name}{style}<MultiGeometry>{shape}</MultiGeometry></Placemark>")
    lines = [_KML_HEAD]
    for title, placemarks in (("Peaks", peaks), ("Outlines", outlines)):
        lines += [f"<Folder><name>{title}</name>", *placemarks, "</Folder>"]
    return "\n".join([*lines, "</Document></kml>\n"]).encode()


def _polygon(outer: Any, *holes: Any) -> str:
    def ring(side: str, corners: Any) -> str:
        text = " ".join(f"{lon:.8f},{lat:.8f}" for lon, lat in corners.tolist())
        return (
            f"<{side}BoundaryIs><LinearRing><coordinates>{text}</coordinates></LinearRing></{side}BoundaryIs>"
        )

    return f"<Polygon>{ring('outer', outer)}{''.join(ring('inner', hole) for hole in holes)}</Polygon>"


def _texts(feature: dict[str, Any]) -> dict[str, str]:
    """Its properties in the order of COLUMNS, without those that are unknown."""
    properties, texts = plain(feature["properties"]), {}
    for key in COLUMNS:
        value = properties.get(key)
        if isinstance(value, str):
            texts[key] = _UNPRINTABLE.sub(" ", value)
        elif value is not None:
            texts[key] = format(value, ".8f" if key in ("lat", "lon") else ".7g")
    return texts


def geo_txt(site: Site, images: list[Record]) -> bytes:
    """OpenDroneMap's list: name, longitude, latitude, altitude, yaw, pitch, roll."""
    above_sea = all(image.fields["alt_amsl_m"] is not None for image in images)
    lines = ["EPSG:4326"]
    for image in images:
        pose = Pose(*image.fields["pose"])
        lat_deg, lon_deg = site.frame.to_latlon(pose.x_m, pose.y_m)
        altitude_m = image.fields["alt_amsl_m"] if above_sea else pose.ground_m + pose.height_m
        angles = (pose.yaw_rad % math.tau, pose.pitch_rad, pose.roll_rad)
        degrees = " ".join(f"{math.degrees(angle):.1f}" for angle in angles)
        lines.append(f"{image.fields['name']} {lon_deg:.8f} {lat_deg:.8f} {altitude_m:.2f} {degrees}")
    return "\n".join([*lines, ""]).encode()
