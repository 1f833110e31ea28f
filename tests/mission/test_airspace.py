from itertools import pairwise

import numpy as np
import pytest
import shapely
from shapely import LineString, Point, Polygon, box

from overfly.errors import InputError
from overfly.mission.airspace import MARGIN_M, Airspace
from overfly.mission.site import build_site
from support.mission import mission, site_of

U_SHAPE = box(0, 0, 100, 100) - box(40, 30, 60, 100)


def test_a_rectangle_keeps_four_walls_two_metres_in():
    airspace = Airspace(site_of(box(0, 0, 100, 60)), (10, 10))
    assert airspace.allowed.equals(box(2, 2, 98, 58))
    assert airspace.walls.shape == (4, 4)
    assert airspace.path((10, 10), (90, 50)).tolist() == [[90, 50]]
    assert airspace.nearest((-5, 30)) == pytest.approx((2.3, 30))


def test_the_path_round_a_notch_is_the_shortest():
    airspace = Airspace(site_of(U_SHAPE), (10, 10))
    legs = airspace.path((20, 90), (80, 90))
    assert legs == pytest.approx(np.array([(37.7, 27.7), (62.3, 27.7), (80, 90)]))
    assert not airspace.allows(np.array([(20, 90), (80, 90)]))


def test_what_is_not_a_number_is_not_allowed():
    assert not Airspace(site_of(U_SHAPE), (10, 10)).allows(np.array([(10, 10), (np.nan, 10)]))


def test_a_start_outside_first_goes_back_in():
    legs = Airspace(site_of(U_SHAPE), (10, 10)).path((-10, 50), (20, 20))
    assert legs == pytest.approx(np.array([(2.3, 50), (20, 20)]))


@pytest.mark.parametrize("home", [(0, 0), (50, 0), (1, 1), (2.1, 50), (-80, 50), (50, 90), (-19.5, 50)])
def test_home_is_joined_to_the_field_round_keep_outs(home):
    barn = box(-40, 20, -20, 80)
    airspace = Airspace(site_of(U_SHAPE, barn), home)
    for a, b in ((home, (80, 90)), ((80, 90), home)):
        route = np.vstack([a, airspace.path(a, b)])
        assert route[-1] == pytest.approx(b)
        assert airspace.allows(route)
        assert LineString(route).distance(barn) >= min(MARGIN_M, barn.distance(Point(home))) - 0.06
    assert airspace.limit.buffer(1e-6).covers(airspace.allowed)


def test_separate_polygons_are_joined_but_the_gap_stays_closed():
    airspace = Airspace(site_of(box(0, 0, 50, 50) | box(100, 0, 150, 50)), (10, 10))
    assert airspace.allows(np.vstack([(10, 10), airspace.path((10, 10), (140, 40))]))
    assert (airspace.limit & box(50, -50, 100, 100)).area < 11 * 50


def test_the_fence_cuts_the_field():
    airspace = Airspace(site_of(box(0, 0, 100, 100)), (10, 10), fence=box(-20, -20, 50, 200))
    assert airspace.allowed.bounds == pytest.approx((2, 2, 48, 98))


@pytest.mark.parametrize(
    ("home", "fence", "words"),
    [
        ((50, 50), None, "keep-out"),
        ((10, 10), box(20, 20, 90, 90), "outside the autopilot's fence"),
        ((-50, 0), box(-60, -10, -40, 10), "no part of the field"),
        ((-50, 0), box(-60, -10, -40, 10) | box(0, 0, 30, 30), "shuts home off"),
    ],
)
def test_an_impossible_home_is_refused(home, fence, words):
    with pytest.raises(InputError, match=words):
        Airspace(site_of(box(0, 0, 100, 100), box(40, 40, 60, 60)), home, fence)


def test_corners_are_cut_less_round_an_obstacle():
    airspace = Airspace(site_of(U_SHAPE), (10, 10))
    assert airspace.corner_radius((10, 10), (20, 10), (20, 20)) == 5
    assert airspace.corner_radius((37.7, 90), (37.7, 27.7), (62.3, 27.7)) == 2


def check_random_paths(site, airspace, rng):
    assert not airspace.allowed.intersects(site.keep_out)
    west, south, east, north = site.field.bounds
    points = [airspace.nearest(xy) for xy in rng.uniform((west, south), (east, north), (12, 2))]
    for a, b in zip([airspace.home_xy, *points], points, strict=False):
        route = np.vstack([a, airspace.path(a, b)])
        assert route[-1] == pytest.approx(b)
        assert airspace.allows(route)
    for a, b in pairwise(points):
        assert LineString([a, *airspace.path(a, b)]).distance(airspace.limit.boundary) > MARGIN_M - 0.06


@pytest.mark.parametrize("seed", range(25))
def test_paths_in_random_fields_keep_the_margin(seed):
    rng = np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 60), endpoint=False)
    field = Polygon(
        rng.uniform(30, 150, len(angles))[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    )
    zones = shapely.union_all([Point(rng.uniform(-100, 100, 2)).buffer(rng.uniform(2, 20)) for _ in range(4)])
    site = site_of(field, zones)
    home = (170, rng.uniform(-100, 100))
    check_random_paths(site, Airspace(site, home), rng)


@pytest.mark.parametrize("name", ["farm-outline", "soil-multipolygon", "utm-crs"])
def test_paths_in_real_boundaries_keep_the_margin(shared, name):
    site = build_site(mission(field={"boundary": shared / f"user-files/geojson/{name}.geojson", "cell_m": 8}))
    airspace = Airspace(site, site.field.bounds[:2])
    assert len(airspace.walls) < 200
    check_random_paths(site, airspace, np.random.default_rng(0))
