import json

import numpy as np
import pytest
from pyproj import Transformer

from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import Site, build_site, choose_cell_m
from support.mission import corners, lon_lat, mission, square, write_json

POLYGON = {"type": "Polygon", "coordinates": [lon_lat(square(50)), lon_lat(square(10))]}
FEATURE = {"type": "Feature", "properties": None, "geometry": POLYGON}
MARKER = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [8.5, 47.4]}}
TO_UTM = Transformer.from_crs(4326, 32632, always_xy=True)


def site_from(**field):
    return build_site(mission(field=field))


@pytest.mark.parametrize(
    "document",
    [
        POLYGON,
        FEATURE,
        {"type": "FeatureCollection", "features": [MARKER, FEATURE, {"type": "Feature", "geometry": None}]},
        {"type": "GeometryCollection", "geometries": [POLYGON, POLYGON]},
        {"type": "MultiPolygon", "coordinates": [POLYGON["coordinates"]]},
        {
            "type": "Polygon",
            "coordinates": [[[*p, 400] for p in ring[:0:-1]] for ring in POLYGON["coordinates"]],
        },
        {
            "type": "Polygon",
            "crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}},
            "coordinates": [[TO_UTM.transform(*p) for p in ring] for ring in POLYGON["coordinates"]],
        },
    ],
)
def test_geojson_in_its_common_shapes(tmp_path, document):
    site = site_from(boundary=write_json(tmp_path / "field.geojson", document))
    assert (site.field.area, site.keep_out.area) == pytest.approx((9600, 400), abs=0.1)
    assert (site.frame.lat_deg, site.frame.lon_deg) == pytest.approx((47.4, 8.5), abs=1e-6)
    assert site.inside.sum() == 2400


@pytest.mark.parametrize("name", ["farm-outline", "soil-multipolygon", "utm-crs", "xyz"])
def test_real_files_have_their_geodesic_area(shared, name):
    expected = json.loads((shared / "user-files/expected.json").read_text())[f"geojson/{name}.geojson"]
    site = site_from(boundary=shared / f"user-files/geojson/{name}.geojson", cell_m=8)
    assert site.field.area == pytest.approx(expected["total_area_m2"], rel=1e-4)
    assert site.keep_out.is_empty


@pytest.mark.parametrize("place", [(47.4, 8.5), (-33.9, -70.7), (-16.8, 180.0), (0.0, 0.0), (78.2, 15.6)])
def test_inline_rings_anywhere_on_earth(place):
    frame = LocalFrame(*place)
    site = site_from(
        boundary=[corners(square(50), frame), corners(square(10), frame)],
        keep_out=corners(square(10, x=50), frame),
        home=corners([(-60, 5)], frame)[0],
    )
    assert (site.field.area, site.keep_out.area) == pytest.approx((9400, 800), abs=0.1)
    assert site.home_xy == pytest.approx((-60, 5), abs=0.02)


def test_a_site_survives_json():
    site = site_from(boundary=[corners(square(51)), corners(square(9))], home=corners([(-60, 5)])[0])
    again = Site.from_json(json.loads(json.dumps(site.to_json())))
    assert (again.frame, again.grid, again.home_xy) == (site.frame, site.grid, site.home_xy)
    assert (again.field, again.flyable, again.keep_out) == (site.field, site.flyable, site.keep_out)
    assert np.array_equal(again.inside, site.inside)


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ({"boundary": corners([(0, 0), (90, 90), (90, 0), (0, 90)])}, r"crosses itself near lat 47\.4004"),
        ({"boundary": corners([(0, 0), (0, 50), (0, 90)])}, "no area"),
        ({"boundary": [corners(square(5)), corners(square(50))]}, "outline first"),
        ({"boundary": [corners(square(5)), corners(square(5, x=50))]}, "hole outside"),
        ({"boundary": [*corners(square(50)), {"lat": 8.5, "lon": 47.4}]}, "swapped"),
        ({"boundary": "field.gpkg"}, "not read; give GeoJSON"),
        ({"boundary": "missing.geojson"}, "cannot read"),
        ({"boundary": None}, "field.boundary is missing"),
        ({"home": {"lat": 8.5, "lon": 47.4}}, "swapped"),
        ({"keep_out": corners(square(5)), "home": corners([(0, 0)])[0]}, "inside a keep-out"),
        ({"keep_out": corners(square(500))}, "whole field"),
        ({"keep_out": corners(square(5), LocalFrame(8.5, 47.4))}, "swapped"),
        ({"cell_m": 0.01}, r"use 0\.05\d? or more"),
        ({"cell_m": 20}, r"use 9\.2 or less"),
    ],
)
def test_a_bad_field_is_refused(field, words):
    with pytest.raises(InputError, match=words):
        site_from(**{"boundary": corners(square(50))} | field)


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (MARKER, "no polygon"),
        ([1, 2], "not laid out"),
        ({"type": "Polygon", "coordinates": lon_lat(square(50))}, "fewer than three"),
        ({"type": "Polygon", "coordinates": [[[5e5, 5e6], [6e5, 5e6], [5e5, 6e6]]]}, "not degrees"),
        ({"type": "Polygon", "coordinates": [[[-33, 151], [-33.01, 151], [-33, 151.01]]]}, "swapped"),
        (POLYGON | {"crs": {"type": "name", "properties": {"name": "farm grid"}}}, "CRS that is not known"),
    ],
)
def test_bad_geojson_is_refused(tmp_path, document, words):
    with pytest.raises(InputError, match=words):
        site_from(boundary=write_json(tmp_path / "field.geojson", document))


def test_an_obstacle_drawn_as_a_point_is_not_dropped(tmp_path):
    zones = write_json(
        tmp_path / "zones.geojson", {"type": "FeatureCollection", "features": [FEATURE, MARKER]}
    )
    with pytest.raises(InputError, match="draw each zone as a polygon"):
        site_from(boundary=corners(square(200)), keep_out=zones)


@pytest.mark.parametrize(("side_m", "low_m", "cell_m"), [(300, 10, 2), (300, 4, 0.92), (4680, 10, 4.7)])
def test_the_default_cell_follows_the_footprint_and_the_field(side_m, low_m, cell_m):
    assert choose_cell_m(mission(flight={"altitude_m": [low_m, 40]}), (0, 0, side_m, side_m)) == cell_m
