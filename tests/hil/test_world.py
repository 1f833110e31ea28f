import numpy as np
import pytest
import shapely
import yaml
from pyproj import Transformer
from rasterio import Affine

from overfly.errors import InputError
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly_hil.generate import STYLES, generate_world
from overfly_hil.world import DEFAULT_PLACE, World, site_for
from overfly_hil.worlds import load_world
from support.mission import corners, mission, square, write_raster


def centroid(world):
    weight = np.nan_to_num(world.values).astype(float)
    return [(axis * weight).sum() / weight.sum() for axis in world.pixels.centres()]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine(1, 0, 300_000, 0, -1, 5_300_000)),
        ("EPSG:28354", Affine(0.8, 0.6, 700_000, 0.6, -0.8, 6_100_000)),
        ("EPSG:3857", Affine(2, 0, -8_000_000, 0, -2, -4_000_000)),
        ("EPSG:2227", Affine(3, 0, 6_000_000, 0, 3, 2_000_000)),
        ("EPSG:4326", Affine(1e-5, 0, 179.9995, 0, -1e-5, -16.8)),
    ],
)
def test_a_mark_stays_where_it_is_on_earth(tmp_path, crs, transform):
    values = np.zeros((90, 120), np.float32)
    values[20:24, 80:84] = 1
    world = load_world(write_raster(tmp_path / "mark.tif", values, transform, crs))
    a, b, c, d, e, f = transform[:6]
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(82 * a + 22 * b + c, 82 * d + 22 * e + f)
    assert centroid(world) == pytest.approx(world.frame.to_xy(lat, lon), abs=0.08)


def test_a_bare_image_lies_north_up_at_the_default_place(tmp_path):
    values = np.zeros((100, 200), np.uint8)
    values[:10, :10] = 1
    world = load_world(write_raster(tmp_path / "bare.tif", values))
    assert world.frame == DEFAULT_PLACE
    assert world.area_m2 == pytest.approx(30 * 15)
    assert centroid(world) == pytest.approx((-14.25, 6.75))


@pytest.mark.parametrize(
    ("dtype", "nodata", "stated"),
    [
        ("int16", -32768, True),
        ("float64", -1.7e308, True),
        ("float32", -3.4e38, False),
        ("float32", np.nan, False),
    ],
)
def test_nodata_scale_and_offset(tmp_path, dtype, nodata, stated):
    values = np.full((40, 40), 300, dtype)
    values[:10] = nodata
    path = write_raster(tmp_path / "a.tif", values, nodata=nodata if stated else None, scale=0.1, offset=-5)
    world = load_world(path)
    assert np.nanmin(world.values) == np.nanmax(world.values) == 25
    assert np.isnan(world.values).mean() == pytest.approx(0.25)


def test_unusable_rasters_are_refused(tmp_path):
    (tmp_path / "text.tif").write_text("not a raster")
    whole = write_raster(tmp_path / "whole.tif", np.ones((200, 200)))
    (tmp_path / "cut.tif").write_bytes(whole.read_bytes()[:5000])
    write_raster(tmp_path / "empty.tif", np.zeros((9, 9)), nodata=0)
    write_raster(tmp_path / "metres.tif", np.ones((9, 9)), Affine(1, 0, 5e5, 0, -1, 5e6), "EPSG:4326")
    cases = {
        "text": "as a raster",
        "cut": "as a raster",
        "empty": "no data",
        "metres": "CRS",
        "gone": "no such",
    }
    for name, words in cases.items():
        with pytest.raises(InputError, match=words):
            load_world(tmp_path / f"{name}.tif")


def test_cell_means_weigh_pixels_by_their_overlap():
    values = np.array([[1, 2, 4, np.nan, np.nan, np.nan]] * 2, np.float32)
    world = World("row", DEFAULT_PLACE, Grid(0, 0, 1, 2, 6), values)
    means = world.cell_means(Grid(0.5, 0, 2, 1, 3))
    assert means[0] == pytest.approx([(0.5 + 2 + 2) / 2, 4, np.nan], nan_ok=True)


def test_every_real_field_makes_a_site_at_its_own_size(shared):
    for name, facts in yaml.safe_load((shared / "fields/fields.yaml").read_text()).items():
        world = load_world(shared / "fields" / name)
        site = site_for(mission(), world)
        area_m2 = facts["width"] * facts["height"] * np.prod(facts["metres_per_pixel"]) * facts["valid_share"]
        assert site.field.area == pytest.approx(area_m2, rel=0.01)
        assert np.nanmax(world.values) == pytest.approx(facts["max"], abs=0.01)
        assert Airspace(site, site.home_xy).limit.equals(site.flyable)


@pytest.mark.parametrize("style", STYLES)
def test_generated_worlds_have_their_area_and_follow_the_seed(style):
    world = generate_world(1, 30_000, style=style)
    assert world.outline.area == pytest.approx(30_000, rel=0.01)
    assert np.array_equal(world.values, generate_world(1, 30_000, style=style).values, equal_nan=True)
    assert world.outline != generate_world(2, 30_000, style=style).outline


def test_a_boundary_keeps_only_cells_with_data():
    world = World("square", DEFAULT_PLACE, Grid(-50, -50, 1, 100, 100), np.ones((100, 100), np.float32))

    def site(x_m=0, frame=DEFAULT_PLACE):
        return site_for(mission(field={"boundary": corners(square(20, x=x_m), frame)}), world)

    assert site(50).inside.sum() == 200
    assert shapely.Point(site(50).home_xy).distance(shapely.Point(35, -15)) < 0.01
    with pytest.raises(InputError, match="no data inside"):
        site(200)
    with pytest.raises(InputError, match="are swapped"):
        site(frame=LocalFrame(DEFAULT_PLACE.lon_deg, DEFAULT_PLACE.lat_deg))
    with pytest.raises(InputError, match="km from the world square; check"):
        site(frame=LocalFrame(40, 8))
