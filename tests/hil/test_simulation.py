import numpy as np
import pytest
import shapely

from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.mission.grid import Grid
from overfly_hil import reference
from overfly_hil.generate import generate_world
from overfly_hil.simulation import simulate
from overfly_hil.world import DEFAULT_PLACE, World, site_for
from overfly_hil.worlds import load_world
from support.mission import mission, site_of


@pytest.fixture(scope="module")
def plot():
    """Eight swaths wide, and 200 m long."""
    site = site_of(shapely.box(0, 0, 200, 92))
    return Surveyor(mission(), site).task(Airspace(site, site.corner_xy())), site


def test_the_lawnmower_covers_a_rectangle_in_little_more_than_its_rows_take(plot):
    task, site = plot
    (near, far), flown = reference.mow(task, site, site.inside, rate_hz=5)
    rows_s = 0.9 * 8 * 200 / 5
    assert flown
    assert min(near.share(1e6), far.share(1e6)) > 0.98
    assert rows_s < near.t90_s < 1.25 * rows_s
    assert far.t90_s == pytest.approx(near.t90_s, abs=4)


def test_the_lawnmower_misses_no_edge_of_a_narrow_real_field(shared):
    site = site_for(mission(), load_world(shared / "fields" / "weed-cover-003.tif"))
    task = Surveyor(mission(), site).task(Airspace(site, site.home_xy))
    sides, _ = reference.mow(task, site, site.inside, rate_hz=5)
    assert min(side.share(1e6) for side in sides) > 0.98


def test_a_lawnmower_that_is_only_timed_agrees_with_one_that_is_flown(plot, monkeypatch):
    task, site = plot
    flights, _ = reference.mow(task, site, site.inside, rate_hz=5)
    monkeypatch.setattr(reference, "LONGEST_FLOWN_S", 0)
    estimates, flown = reference.mow(task, site, site.inside, rate_hz=5)
    assert not flown
    assert [e.t90_s for e in estimates] == pytest.approx([f.t90_s for f in flights], rel=0.1)


def test_a_seed_fixes_the_flight(tmp_path):
    world = generate_world(3, 3000)
    first, again = (simulate(mission(), world, tmp_path / name, seed=4) for name in "ab")
    assert first["simulation"] == again["simulation"]
    assert first["simulation"]["t90_s"] < first["flight_time_s"] < 600


@pytest.mark.parametrize(("interest", "area_m2"), [({"above": 9}, 0), ({"below": 9}, 2400)])
def test_nothing_interesting_or_nothing_else_gets_a_sensible_flight(tmp_path, interest, area_m2):
    values = np.random.default_rng(0).random((80, 120), np.float32)
    world = World("plain", DEFAULT_PLACE, Grid(0, 0, 0.5, 80, 120), values)
    summary = simulate(mission(interest=interest), world, tmp_path)
    scores = summary["simulation"]
    assert scores["interesting_m2"] == area_m2
    assert summary["flight_time_s"] < 250
    assert (scores["t90_s"] is None) == (area_m2 == 0)
