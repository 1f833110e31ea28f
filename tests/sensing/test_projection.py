import math

import numpy as np
import pytest

from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import mark_inspected
from overfly.sensing.observation import Observation
from overfly.sensing.projection import project

GRID = Grid(-100, -100, 2, 100, 100)
CAMERA = Camera(160, 128, 60, gimbal=False)


def ground_of(camera, pose, column, row):
    x, y, w = np.tensordot(camera.to_ground(pose), np.array(np.broadcast_arrays(column, row, 1)), 1)
    return x / w, y / w


def picture(camera, pose, world):
    rows, columns = np.indices((camera.height_px, camera.width_px))
    return world(*ground_of(camera, pose, columns, rows)).astype(np.float32)


def centres(look):
    x, y = GRID.centres()
    rows, columns = look.value.shape
    return x[:, look.column : look.column + columns], y[look.row : look.row + rows]


@pytest.mark.parametrize(
    ("angles_deg", "pixel", "expected"),
    [
        ((0, 0, 0), (159.5, 63.5), (10 * math.tan(math.radians(30)), 0)),  # heading north, right is east
        ((0, 0, 0), (79.5, -0.5), (0, 8 * math.tan(math.radians(30)))),  # the top is ahead
        ((0, 0, 90), (79.5, -0.5), (8 * math.tan(math.radians(30)), 0)),
        ((45, 0, 0), (79.5, 63.5), (-10, 0)),  # banked right, the belly faces left
        ((0, -45, 0), (79.5, 63.5), (0, -10)),  # nose down, it faces back
        ((0, -45, 90), (79.5, 63.5), (-10, 0)),
    ],
)
def test_pixels_land_where_geometry_says(angles_deg, pixel, expected):
    assert ground_of(CAMERA, Pose(0, 0, 10, *np.radians(angles_deg)), *pixel) == pytest.approx(
        expected, abs=1e-9
    )


def test_a_gimbal_takes_out_tilt_and_keeps_the_heading():
    assert Camera(160, 128, 60).pose(Pose(1, 2, 3, 0.3, -0.2, 1.0)) == Pose(1, 2, 3, 0, 0, 1.0)


@pytest.mark.parametrize("seed", range(8))
def test_cells_get_the_mean_of_their_pixels(seed):
    rng = np.random.default_rng(seed)
    pose = Pose(*rng.uniform((-95, -95, 8, -0.4, -0.4, -3), (95, 95, 40, 0.4, 0.4, 3)))
    image = rng.random((128, 160), np.float32)
    image[rng.random(image.shape) < 0.05] = np.nan
    look = project(image, CAMERA, pose, GRID, 0.0)
    x, y = ground_of(CAMERA, pose, *np.indices(image.shape)[::-1])
    edges = [np.arange(-100, 101, 2)] * 2
    good = np.isfinite(image)
    sums, counts = (np.histogram2d(y[good], x[good], edges, weights=w)[0] for w in (image[good], None))
    got = np.full(GRID.shape, np.nan)
    got[look.row : look.row + len(look.value), look.column : look.column + look.value.shape[1]] = look.value
    assert np.array_equal(np.isfinite(got), counts > 0)
    assert np.mean(np.isclose(got[counts > 0], sums[counts > 0] / counts[counts > 0], atol=1e-5)) > 0.99


def test_a_slope_is_mapped_in_place_from_a_tilted_camera():
    pose = Pose(12.3, -7.7, 30, 0.25, -0.3, 2.0)
    look = project(picture(CAMERA, pose, lambda x, y: x + 2 * y), CAMERA, pose, GRID, 0.0)
    x, y = centres(look)
    whole = look.cover == 255
    assert whole.sum() > 200
    assert np.abs(look.value - (x + 2 * y))[whole].mean() < 0.06


def test_pixels_larger_than_cells_leave_no_holes():
    coarse = Camera(32, 24, 60)
    look = project(np.ones((24, 32), np.float32), coarse, Pose(0, 0, 100, yaw_rad=0.5), GRID, 0.0)
    assert (look.value[look.cover > 128] == 1).all()
    assert look.cover.sum() / 255 * 4 == pytest.approx(np.prod(coarse.footprint_m(100)), rel=0.01)


def test_noise_is_measured_through_texture():
    pose = Pose(0, 0, 20)
    image = picture(CAMERA, pose, lambda x, y: 5 * np.sin(x / 3) + 9 * (y > 0))
    image += np.random.default_rng(0).normal(0, 0.5, image.shape).astype(np.float32)
    assert project(image, CAMERA, pose, GRID, 0.0).noise == pytest.approx(0.5, rel=0.15)


@pytest.mark.parametrize(
    ("fill", "pose"),
    [
        (np.nan, Pose(0, 0, 10)),
        (np.inf, Pose(0, 0, 10)),
        (1, Pose(500, 0, 10)),
        (1, Pose(0, 0, -1)),
        (1, Pose(0, np.nan, 10)),
        (1, Pose(0, 0, 10, roll_rad=math.pi)),
    ],
)
def test_useless_frames_give_nothing(fill, pose):
    assert project(np.full((128, 160), fill, np.float32), CAMERA, pose, GRID, 0.0) is None


def test_an_observation_survives_its_bytes():
    pose = Pose(3, 4, 25, 0.1, 0.2, 0.3)
    look = project(picture(CAMERA, pose, np.hypot), CAMERA, pose, GRID, 12.5)
    again = Observation.from_bytes(look.to_bytes())
    assert (again.time_s, again.pose, again.row, again.column) == (12.5, pose, look.row, look.column)
    assert np.array_equal(again.value, look.value, equal_nan=True)
    assert np.array_equal(again.cover, look.cover)


@pytest.mark.parametrize(("height_m", "share"), [(8.4, 0), (9, 0.81), (10, 1), (10.9, 1), (11.1, 0)])
def test_only_low_looks_inspect_and_no_wider_than_the_lowest_footprint(height_m, share):
    grid = Grid(-10, -10, 0.1, 200, 200)
    first_s = np.full(grid.shape, np.inf)
    for time_s in (5.0, 6.0):
        mark_inspected(first_s, grid, CAMERA, Pose(0, 0, height_m, yaw_rad=0.4), 10, time_s)
    assert (first_s == 5).sum() * 0.01 == pytest.approx(share * np.prod(CAMERA.footprint_m(10)), rel=0.01)
