from dataclasses import replace

import numpy as np
import pytest

from overfly.mission.grid import Grid
from overfly.mission.spec import Interest
from overfly.sensing.camera import Camera, Pose
from overfly_hil.generate import generate_world
from overfly_hil.score import Inspection, calibration, first_inspected_s, registration_m, truly_interesting
from overfly_hil.world import site_for
from support.mission import mission

RAMP = np.arange(100.0)


@pytest.mark.parametrize(
    ("truth", "interest", "expected"),
    [
        (RAMP, {"above": 96}, range(97, 100)),
        (RAMP, {"below": 0}, []),
        (RAMP, {"highest_percent": 5}, range(95, 100)),
        (RAMP, {"lowest_percent": 2}, range(2)),
        (np.minimum(RAMP, 90), {"highest_percent": 2}, range(90, 100)),
        (np.maximum(RAMP, 96), {"highest_percent": 5}, range(97, 100)),
    ],
)
def test_what_is_truly_interesting(truth, interest, expected):
    found = truly_interesting(truth, np.ones(100, bool), Interest(**interest))
    assert np.flatnonzero(found).tolist() == list(expected)


@pytest.mark.parametrize(("height_m", "t90_s"), [(10, 95), (10.9, 95), (8.4, None), (11.1, None)])
def test_t90_of_a_straight_pass(height_m, t90_s):
    """A 20 m square view moves at 1 m/s from 10 m short of a 100 m strip, 5.5 s after take-off."""
    grid = Grid(0, -0.5, 1, 1, 100)
    exposures = [(5.5 + t, Pose(t - 10, 0, height_m)) for t in np.arange(0.01, 130, 0.5)]
    first_s = first_inspected_s(exposures, grid, Camera(64, 64, 90), 10)
    assert Inspection.of(first_s, np.ones(grid.shape, bool)).t90_s == pytest.approx(t90_s, abs=0.1)


def test_nothing_interesting_has_no_t90():
    assert Inspection(np.array([])).t90_s is None


def test_calibration_of_gaussian_errors():
    errors = np.random.default_rng(0).normal(0, 2, 100_000)
    assert calibration(errors, np.full_like(errors, 2), 0 * errors) == pytest.approx((0.9545, 2), rel=0.005)


@pytest.mark.parametrize("shift_m", [(0, 0), (0.5, -0.3), (-1, 1)])
def test_registration_finds_a_known_shift(shift_m):
    world = generate_world(0, 20_000)
    site = site_for(mission(), world)
    moved = replace(site.grid, west_m=site.grid.west_m - shift_m[0], south_m=site.grid.south_m - shift_m[1])
    assert registration_m(world.cell_means(moved), site.inside, site, world) == pytest.approx(
        shift_m, abs=0.03
    )
