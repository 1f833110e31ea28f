"""Small boundary files in each format, drawn in metres."""

import io
import zipfile

import shapefile
from pyproj import CRS, Transformer

from support.mission import corners, lon_lat


def lat_lon(points_m):
    return [[corner["lat"], corner["lon"]] for corner in corners(points_m)]


def coordinates(points_m):
    return f"<coordinates>{' '.join(f'{lon},{lat},0' for lon, lat in lon_lat(points_m))}</coordinates>"


def placemark(points_m, name="", hole=None):
    rings = f"<outerBoundaryIs><LinearRing>{coordinates(points_m)}</LinearRing></outerBoundaryIs>"
    if hole:
        rings += f"<innerBoundaryIs><LinearRing>{coordinates(hole)}</LinearRing></innerBoundaryIs>"
    return f"<Placemark><name>{name}</name><Polygon>{rings}</Polygon></Placemark>"


def kml(*placemarks, encoding="UTF-8"):
    return (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<kml xmlns="http://www.opengis.net/kml/2.2">\n'
        f"<Document>{''.join(placemarks)}</Document>\n</kml>\n"
    )


def plan(surveys=(), fences=(), circles=(), structures=()):
    """`fences` are (corners, inclusion), and `circles` are (centre, radius, inclusion)."""
    kinds = [("survey", surveys), ("StructureScan", structures)]
    items = [{"complexItemType": kind, "polygon": lat_lon(ring)} for kind, rings in kinds for ring in rings]
    fence = {
        "polygons": [{"polygon": lat_lon(ring), "inclusion": inside} for ring, inside in fences],
        "circles": [
            {"circle": {"center": lat_lon([xy])[0], "radius": radius_m}, "inclusion": inside}
            for xy, radius_m, inside in circles
        ],
    }
    return {"fileType": "Plan", "mission": {"items": items}, "geoFence": fence}


def poly(points_m):
    return "#saved by a ground station\n" + "".join(f"{lat} {lon}\n" for lat, lon in lat_lon(points_m))


def waypoints(*groups):
    """Each group is (command, first parameter, points). Home comes before them."""
    rows = [(command, size, *at) for command, size, points in groups for at in lat_lon(points)]
    return "QGC WPL 110\n" + "".join(
        f"{index}\t0\t3\t{command}\t{size}\t0\t0\t0\t{lat}\t{lon}\t30.0\t1\n"
        for index, (command, size, lat, lon) in enumerate([(16, 0, 47.39, 8.49), *rows])
    )


def shapefile_parts(named, epsg=32632, encoding="utf-8"):
    """{suffix: bytes} of one polygon for each {name: corners}."""
    files = {suffix: io.BytesIO() for suffix in ("shp", "shx", "dbf")}
    project = Transformer.from_crs(4326, epsg, always_xy=True).transform
    with shapefile.Writer(**files, encoding=encoding) as writer:
        writer.field("NAME", "C")
        for name, points_m in named.items():
            writer.poly([[project(*at) for at in reversed(lon_lat(points_m))]])
            writer.record(name)
    prj = CRS(epsg).to_wkt("WKT1_ESRI").encode()
    return {suffix: file.getvalue() for suffix, file in files.items()} | {"prj": prj}


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def zipped_shapefile(parts, without=""):
    return zipped({f"field.{suffix}": data for suffix, data in parts.items() if suffix != without})
