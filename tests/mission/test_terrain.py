import json

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.windows import Window

from overfly.errors import InputError
from overfly.mission.geodesy import LocalFrame
from overfly.mission.site import Site, make_site
from support.mission import FRAME, corners, mission
from support.terrain import write_dem

FIELD = shapely.box(-60, -40, 60, 40)
X, Y = np.random.default_rng(0).uniform((-60, -40), (60, 40), (50, 2)).T
COLORADO, HAWAII = LocalFrame(39.7, -105.0), LocalFrame(19.7, -155.5)
US_FOOT_M = 1200 / 3937


def hill(x, y):
    return 480 + 0.1 * x - 0.04 * y


def site_with(path, frame=FRAME, **field):
    return make_site(mission(field={"terrain": path, **field}), frame, FIELD, FIELD)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (hill, {}),
        (hill, {"crs": "EPSG:4326", "step": 1 / 3600}),
        (hill, {"crs": "EPSG:3857", "step": 0.4, "size": 600}),
        (lambda x, y: hill(x, y) / 0.3048, {"unit": "ft"}),
        (lambda x, y: hill(x, y) / US_FOOT_M, {"crs": "EPSG:2232+6360", "frame": COLORADO}),
        (lambda x, y: np.round((hill(x, y) - 400) * 100), {"dtype": "int16", "scale": 0.01, "offset": 400}),
        (lambda x, y: np.where(x > 70, -9999, hill(x, y)), {"nodata": -9999}),
        (lambda x, y: np.where(x > 70, -32768, hill(x, y)), {}),
    ],
)
def test_heights_come_out_in_metres_where_they_belong(tmp_path, stored, options):
    site = site_with(write_dem(tmp_path / "dem.tif", stored, **options), options.get("frame", FRAME))
    assert site.terrain.height_m(X, Y) == pytest.approx(hill(X, Y), abs=0.05)


def test_a_file_of_a_whole_country_is_read_only_round_the_field(tmp_path):
    size, path = 200_000, tmp_path / "country.tif"
    transform = rasterio.Affine(2, 0, -size, 0, -2, size)
    layout = {"tiled": True, "blockxsize": 1024, "blockysize": 1024, "sparse_ok": True, "bigtiff": "yes"}
    with rasterio.open(
        path, "w", "GTiff", size, size, 1, FRAME.crs, transform, "int16", -1, **layout
    ) as file:
        file.write(
            np.full((100, 100), 321, "int16"), 1, window=Window(size // 2 - 50, size // 2 - 50, 100, 100)
        )
    assert site_with(path).terrain.height_m(X, Y) == pytest.approx(321)


@pytest.mark.parametrize(
    ("stored", "options", "words"),
    [
        (hill, {"size": 20}, "no height for 3.% of the field"),
        (hill, {"frame": HAWAII, "crs": "EPSG:4326", "step": 1e-4}, "no height for 100%"),
        (lambda x, y: np.where(np.hypot(x, y) < 9, np.nan, hill(x, y)), {}, "fill its gaps"),
        (lambda x, y: np.where(np.hypot(x, y) < 9, 0, hill(x, y)), {}, "a cliff"),
        (lambda x, y: 100 * (hill(x, y) - 470), {}, "steeper than 45"),
        (hill, {"dtype": "uint8"}, "a picture"),
        (hill, {"count": 3}, "a picture"),
        (hill, {"unit": "degC"}, "no length"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, stored, options, words):
    with pytest.raises(InputError, match=words):
        site_with(write_dem(tmp_path / "dem.tif", stored, **options))


def test_other_refusals_name_their_cause(tmp_path):
    path = tmp_path / "dem.tif"
    with pytest.raises(InputError, match="is not there"):
        site_with(path)
    with pytest.raises(InputError, match="feet or metres"):
        site_with(write_dem(path, hill, "EPSG:2232", frame=COLORADO), COLORADO)
    with pytest.raises(InputError, match=r"no height at field\.home"):
        site_with(write_dem(path, hill), home=corners([(500, 0)])[0])
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cannot be read"):
        site_with(path)


def test_a_stored_site_keeps_its_terrain_exactly(tmp_path):
    site = site_with(write_dem(tmp_path / "dem.tif", hill, size=60))
    stored = Site.from_json(json.loads(json.dumps(site.to_json()))).terrain
    assert np.array_equal(stored.heights_m, site.terrain.heights_m)
    assert np.array_equal(stored.known, site.terrain.known)
    assert stored.covers(FIELD)
    assert not stored.covers(shapely.Point(200, 0))
