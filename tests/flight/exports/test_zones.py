import numpy as np
import pytest
import shapely

from overfly.flight.exports.zones import spray_zones
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import make_site
from support.exports import POND, WALL, export, in_metres, peaked, route_of, through_gdal, walled
from support.record import FRAME, read_json, survey


def zones_in(folder, frame=FRAME):
    meta, shapes, columns = through_gdal(folder / "spray-zones.zip")
    assert meta["crs"] == "EPSG:4326"
    assert shapely.is_valid(shapes).all()
    return in_metres(shapes, frame), columns


def assert_holds_every_cell(zones, site, cells):
    whole = shapely.union_all(zones)
    x_m, y_m = (np.broadcast_to(axis, cells.shape)[cells & site.inside] for axis in site.grid.centres())
    near = whole.buffer(0.08, quad_segs=1)
    shapely.prepare(near)
    assert shapely.contains_xy(near, x_m, y_m).all()
    assert site.field.covers(whole)
    assert not site.keep_out.intersects(whole)
    assert whole.area == pytest.approx(shapely.area(zones).sum())


def test_a_few_spots_are_a_zone_each(tmp_path):
    _, site = place = walled()
    summary = export(tmp_path, place, peaked(site))
    zones, columns = zones_in(tmp_path)
    assert columns["ZONE"].tolist() == [1, 2, 3, 4, 5]
    assert (columns["RATE"].dtype.kind, set(columns["RATE"])) == ("f", {100})
    assert columns["AREA_HA"] == pytest.approx(shapely.area(zones) / 1e4, abs=1e-4)
    assert shapely.area(zones).sum() == pytest.approx(summary["hotspots_m2"], rel=0.05)
    assert_holds_every_cell(zones, site, peaked(site) >= 24)


def test_a_field_that_is_all_one_spot_keeps_its_holes(tmp_path):
    export(tmp_path, walled(), 30)
    (zone,), _ = zones_in(tmp_path)
    assert len(zone.interiors) == 1
    assert zone.area == pytest.approx(8000 - (WALL | POND).area, rel=0.03)
    assert_holds_every_cell([zone], walled()[1], walled()[1].inside)


def test_too_many_spots_are_joined_at_little_cost_in_ground(tmp_path):
    _, site = place = walled()
    cells = np.random.default_rng(0).random(site.grid.shape) < 0.1
    summary = export(tmp_path, place, 20 + 10 * cells)
    zones, _ = zones_in(tmp_path)
    assert summary["hotspots"] > 100 >= len(shapely.get_parts(zones)) > 70
    assert shapely.area(zones).sum() < 1.6 * summary["hotspots_m2"]
    assert_holds_every_cell(zones, site, cells)


def test_thousands_of_spots_make_files_that_a_terminal_and_an_autopilot_take(tmp_path):
    _, site = place = survey((-300, -300, 300, 300), flight={"altitude_m": [10, 40], "budget_s": 5000})
    cells = np.random.default_rng(0).random(site.grid.shape) < 0.045
    summary = export(tmp_path, place, 20 + 10 * cells)
    zones, _ = zones_in(tmp_path)
    assert summary["hotspots"] > 3000
    assert len(shapely.get_parts(zones)) <= 100
    assert shapely.get_num_coordinates(zones).sum() < 45_000
    assert shapely.area(zones).sum() < 4 * summary["hotspots_m2"]
    assert_holds_every_cell(zones, site, cells)
    assert len(route_of(tmp_path)) == 52


def test_a_speckled_map_is_made_coarser_and_loses_nothing(monkeypatch):
    monkeypatch.setattr("overfly.flight.exports.zones.MOST_CORNERS", 200)
    site = walled()[1]
    cells = site.inside & (np.random.default_rng(0).random(site.grid.shape) < 0.05)
    zones = spray_zones(site, cells)
    assert shapely.get_num_coordinates(zones).sum() < 300
    assert_holds_every_cell(zones, site, cells)


def test_plots_that_no_strip_can_join_share_zones():
    plots = shapely.MultiPolygon(
        [shapely.box(x, y, x + 6, y + 6) for x in range(0, 120, 10) for y in range(0, 100, 10)]
    )
    site = make_site(survey()[0], FRAME, plots, plots)
    zones = spray_zones(site, site.inside)
    assert (len(zones), len(shapely.get_parts(zones))) == (100, 120)
    assert_holds_every_cell(zones, site, site.inside)


@pytest.mark.parametrize("lon_deg", [179.99997, -179.99997])
def test_shapes_are_cut_at_the_antimeridian(tmp_path, lon_deg):
    frame = LocalFrame(-17.0, lon_deg)
    export(tmp_path, survey(frame=frame), 30)
    (spot,) = read_json(tmp_path / "hotspots.geojson")["features"]
    (zone,) = through_gdal(tmp_path / "spray-zones.zip")[1]
    (outline,) = through_gdal(tmp_path / "hotspots.kml", layer="Outlines")[1]
    for shape in (zone, outline, shapely.geometry.shape(spot["geometry"])):
        west, _, east, _ = shapely.bounds(shapely.get_parts(shape)).T
        assert (west.min(), east.max(), len(west)) == (-180, 180, 2)
        assert (east - west < 0.001).all()
        assert in_metres(shape, frame).area == pytest.approx(8000, rel=0.01)
