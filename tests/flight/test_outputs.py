import numpy as np
import pytest
import rasterio
import shapely
from pyproj import Geod, Transformer
from shapely.geometry import shape

from overfly.flight import hotspots
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import make_site
from overfly.sensing.camera import Pose
from support.record import FRAME, ground, read_json, survey, write_flight

SITE = survey()[1]
TRUTH = ground(*SITE.grid.centres())


def spots_in(folder):
    return read_json(folder / "hotspots.geojson")["features"]


def assert_sound(spot):
    outline = shape(spot["geometry"])
    assert outline.is_valid
    # Positive only if outer rings run anticlockwise and holes clockwise.
    signed_m2 = Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]
    assert signed_m2 == pytest.approx(spot["properties"]["area_m2"], rel=0.002)
    assert outline.contains(shapely.Point(spot["properties"]["lon"], spot["properties"]["lat"]))


@pytest.mark.parametrize("frame", [FRAME, LocalFrame(69.6, 18.9)])
def test_the_map_lies_on_the_earth_with_no_data_outside_the_field(tmp_path, frame):
    mission, field = survey()[0], shapely.Polygon([(-50, -40), (50, -40), (50, 40)])
    site = make_site(mission, frame, field, field)
    x_m, y_m = site.grid.centres()
    write_flight(tmp_path, x_m + 1000 * y_m, place=(mission, site))
    with rasterio.open(tmp_path / "map.tif") as raster:
        to_map = Transformer.from_crs("EPSG:4326", raster.crs)
        inside, outside = raster.sample([to_map.transform(*frame.to_latlon(x, 11)) for x in (41, -41)])
        assert raster.descriptions == ("estimate", "standard deviation")
        assert raster.transform.e == -2
        assert np.isnan([raster.nodata, *outside]).all()
    assert inside.tolist() == [11_041, 0.5]


@pytest.mark.parametrize("sign", [1, -1])
def test_spots_are_ranked_and_measured(tmp_path, sign):
    east = SITE.grid.centres()[0] > 0
    summary = write_flight(tmp_path, sign * TRUTH, threshold=sign * 24.0, sign=sign, inspected=east)
    strong, weak = spots = spots_in(tmp_path)
    for spot, side, xy in ((strong, east, (20, 15)), (weak, ~east, (-25, -10))):
        assert_sound(spot)
        found, cells = spot["properties"], TRUTH[side & (TRUTH >= 24)]
        assert found["area_m2"] == 4 * len(cells)
        assert (found["peak"], found["mean"]) == pytest.approx((sign * cells.max(), sign * cells.mean()))
        assert FRAME.to_xy(found["lat"], found["lon"]) == pytest.approx(xy, abs=1.01)
        assert 0.5 < found["confidence"] < 1
    assert [(s["properties"]["rank"], s["properties"]["inspected"]) for s in spots] == [(1, True), (2, False)]
    assert (summary["hotspots"], summary["hotspots_inspected"], summary["inspected_m2"]) == (2, 1, 4000)
    assert summary == read_json(tmp_path / "summary.json")


def test_a_spot_gets_the_nearest_image_that_shows_it(tmp_path):
    mean = np.full(SITE.grid.shape, 20.0)
    mean[20, 25], mean[0, 0] = 30, 29  # at (1, 1) and (-49, -39)
    high, beside, lower = Pose(1, 1, 40), Pose(9, 1, 10), Pose(-4, 1, 20, yaw_rad=np.pi / 2)
    write_flight(tmp_path, mean, poses=[high, beside, lower])
    shown, unseen = (spot["properties"] for spot in spots_in(tmp_path))
    assert (shown["image"], shown["image_height_m"]) == ("images/000003.jpg", 20)
    assert (shown["image_column"], shown["image_row"]) == pytest.approx((39.5, 14.2), abs=0.6)
    assert unseen["image"] is None


def test_thousands_of_specks_come_after_the_real_spot(tmp_path, monkeypatch):
    monkeypatch.setattr(hotspots, "MOST_LISTED", 300)
    place = survey((-100, -100, 100, 100))
    mean = np.full((100, 100), 20.0)
    mean[::2, ::2] = 26
    mean[40:51, 40:51] = 25
    summary = write_flight(tmp_path, mean, place=place)
    areas = [spot["properties"]["area_m2"] for spot in spots_in(tmp_path)]
    assert (summary["hotspots"], areas) == (2465, [484] + [4] * 299)


def test_ragged_spots_have_valid_outlines(tmp_path):
    mean = np.random.default_rng(0).normal(24, 1, SITE.grid.shape)
    summary = write_flight(tmp_path, mean)
    for spot in spots_in(tmp_path):
        assert_sound(spot)
    assert summary["hotspots_m2"] == 4 * (mean >= 24).sum()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("value", "areas"), [(20, []), (30, [8000]), (np.nan, [])])
def test_a_field_with_nothing_with_nothing_else_or_never_seen(tmp_path, value, areas):
    write_flight(tmp_path, value, threshold=24 + 0 * value, extra={"score": [np.inf, np.float32(2)]})
    summary = read_json(tmp_path / "summary.json")
    assert [spot["properties"]["area_m2"] for spot in spots_in(tmp_path)] == areas
    assert (summary["format"], summary["score"]) == (1, [None, 2])
    assert summary["frame_ms"] == {"p50": None, "p99": None}
    assert read_json(tmp_path / "path.geojson")["features"] == []


def test_the_path_and_the_image_list_follow_the_flight(tmp_path):
    summary = write_flight(tmp_path, 20, poses=[Pose(3 * n, 0, 10 + 4 * n, yaw_rad=-1) for n in range(11)])
    (path,) = read_json(tmp_path / "path.geojson")["features"]
    lon, lat, height_m = path["geometry"]["coordinates"][-1]
    assert (*FRAME.to_xy(lat, lon), height_m) == pytest.approx((30, 0, 50), abs=0.01)
    assert path["properties"]["time_s"] == pytest.approx(np.arange(11) / 5)
    assert summary["distance_m"] == 50
    crs, *lines = (tmp_path / "images" / "geo.txt").read_text().splitlines()
    assert (crs, lines[0]) == ("EPSG:4326", "000001.jpg -70.70000000 -33.90000000 10.00 302.7 0.0 0.0")
    assert [line.split()[0] for line in lines] == sorted(p.name for p in tmp_path.glob("images/*.jpg"))
    assert not list(tmp_path.rglob("*.partial"))
