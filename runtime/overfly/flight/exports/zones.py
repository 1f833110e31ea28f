"""A sprayer's prescription: every hot spot lies in a zone, and there are few enough zones for a terminal.

Spots are joined across the narrowest gaps by strips, which adds far less ground than growing them until they
meet. A speckled map is first made coarser, which bounds both the work and the size of the file.
"""

import io
import zipfile

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats, Ints, Mask
from overfly.flight.hotspots import on_the_globe
from overfly.mission.shapes import area_only, grow, polygons, rings
from overfly.mission.site import Site

MOST_ZONES = 100
MOST_CORNERS = 24_000
RATE = 100.0
STRIP_M = 2.0
HAIR_M = 0.05  # joins cells that meet at a corner, and keeps zones off the field's very edge
LONGEST_EDGE_M = 50.0  # a longer one, drawn straight in degrees, would bend by a part of that
_NAME = "spray-zones"
_WGS84 = (
    'GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],'
    'PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]'
)


def spray_zones(site: Site, cells: Mask) -> list[Geometry]:
    """In local metres, the largest first."""
    ground = grow(site.field - site.keep_out, -HAIR_M)
    zones = polygons(grow(_outline(site, cells), HAIR_M) & ground)
    if len(zones) > MOST_ZONES:
        strips = shapely.buffer(_join(zones, grow(ground, HAIR_M / 5))[1], STRIP_M / 2, cap_style="square")
        parts = polygons(shapely.union_all([*zones, *strips]) & ground)
        # A strip beside a thin keep-out leaves a sliver on its far side.
        holding = shapely.STRtree(shapely.point_on_surface(zones)).query(parts, "intersects")[0]
        zones = [parts[index] for index in np.unique(holding)]
    if len(zones) > MOST_ZONES:  # no strip can join these, so some zones have several parts
        group, pieces = _join(zones, None)[0], np.array(zones)
        zones = [shapely.multipolygons(pieces[group == index]) for index in np.unique(group)]
    return sorted(zones, key=lambda zone: -zone.area)


def _outline(site: Site, cells: Mask) -> Geometry:
    from rasterio.features import shapes

    cell_m = site.grid.cell_m
    while _corners(cells) > MOST_CORNERS:
        even = np.pad(cells, [(0, side % 2) for side in cells.shape])
        cells, cell_m = even[::2, ::2] | even[1::2, ::2] | even[::2, 1::2] | even[1::2, 1::2], 2 * cell_m
    found = [shapely.geometry.shape(shape) for shape, _ in shapes(cells.astype(np.uint8), cells)]
    origin = site.grid.west_m, site.grid.south_m
    return shapely.transform(shapely.multipolygons(found), lambda corners: corners * cell_m + origin)


def _corners(cells: Mask) -> int:
    steps = np.diff(np.diff(np.pad(cells, 1).astype(np.int8), axis=0), axis=1)
    return int(np.abs(steps).sum())


def _join(pieces: list[Geometry], within: Geometry | None) -> tuple[Ints, list[Geometry]]:
    """Kruskal's method, until few enough groups are left: each piece's group, and the gaps crossed."""
    corners, owner = shapely.get_coordinates(pieces, return_index=True)
    owners = dict(zip(map(tuple, corners.tolist()), owner.tolist(), strict=True))
    edges = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(corners), only_edges=True))
    edges = edges[np.argsort(shapely.length(edges), kind="stable")]
    ends: Floats = shapely.get_coordinates(edges)
    pairs = np.array([owners[x_m, y_m] for x_m, y_m in ends.tolist()]).reshape(-1, 2)
    apart = pairs[:, 0] != pairs[:, 1]
    shapely.prepare(within)
    group = np.arange(len(pieces))
    gaps: list[Geometry] = []
    for edge, (a, b) in zip(edges[apart], pairs[apart].tolist(), strict=True):
        if len(pieces) - len(gaps) <= MOST_ZONES:
            break
        if group[a] != group[b] and (within is None or within.covers(edge)):
            group[group == group[a]] = group[b]
            gaps.append(edge)
    return group, gaps


def zipped_shapefile(site: Site, zones: list[Geometry]) -> bytes:
    import shapefile

    parts = {kind: io.BytesIO() for kind in ("shp", "shx", "dbf")}
    with shapefile.Writer(
        shp=parts["shp"], shx=parts["shx"], dbf=parts["dbf"], shapeType=shapefile.POLYGON
    ) as writer:
        writer.field("ZONE", "N", 4, 0)
        writer.field("RATE", "N", 10, 2)
        writer.field("AREA_HA", "N", 12, 4)
        for number, zone in enumerate(zones, 1):
            shape = on_the_globe(site, area_only(shapely.segmentize(zone, LONGEST_EDGE_M)))
            writer.poly([ring[::-1].tolist() for ring in rings(shape)])  # the interior on the right
            writer.record(number, RATE, zone.area / 10_000)
    parts["dbf"].getbuffer()[1:4] = bytes(
        (80, 1, 1)
    )  # dated like the zip's entries, so that a replay is equal
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        for kind, part in {**parts, "prj": io.BytesIO(_WGS84.encode())}.items():
            entry = zipfile.ZipInfo(f"{_NAME}.{kind}")
            entry.external_attr = 0o644 << 16
            file.writestr(entry, part.getvalue(), zipfile.ZIP_DEFLATED)
    return archive.getvalue()
