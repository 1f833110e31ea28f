import math
from dataclasses import replace

import numpy as np
import pytest

from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly_hil.camera import PERFECT, USUAL, SimulatedCamera
from overfly_hil.world import DEFAULT_PLACE, World

PIXELS = Grid(-100, -100, 0.25, 800, 800)
CAMERA = Camera(160, 128, 60, gimbal=False)
X_M, Y_M = PIXELS.centres()


def world_of(values):
    return World("made", DEFAULT_PLACE, PIXELS, np.broadcast_to(values, PIXELS.shape).astype(np.float32))


def ground_under_pixels(pose):
    row, column = np.mgrid[: CAMERA.height_px, : CAMERA.width_px]
    x, y, w = np.tensordot(CAMERA.to_ground(pose), [column, row, np.ones_like(row)], 1)
    return x / w, y / w


@pytest.mark.parametrize("pose", [Pose(5, -8, 10), Pose(-9, 4, 40, 0.1, -0.2, 2), Pose(3, 3, 90, yaw_rad=-1)])
def test_each_pixel_shows_the_ground_under_it(pose):
    image = SimulatedCamera(world_of(X_M + 2 * Y_M), CAMERA, lambda _: pose).render(pose)
    x_m, y_m = ground_under_pixels(pose)
    assert image == pytest.approx(x_m + 2 * y_m, abs=0.06)


@pytest.mark.parametrize("height_m", [20, 45, 70, 100])
def test_blur_is_a_fixed_angle(height_m):
    pose, wave = Pose(0, 0, height_m), 2 * math.pi / (height_m / 16)
    image = SimulatedCamera(world_of(np.sin(wave * X_M)), CAMERA, lambda _: pose).render(pose)
    contrast = 2 * np.mean(image * np.sin(wave * ground_under_pixels(pose)[0]))
    assert math.sqrt(-2 * math.log(contrast)) / wave == pytest.approx(height_m * math.radians(0.4), rel=0.1)


def test_noise_and_bias_are_shares_of_the_spread():
    world, pose = world_of(X_M), Pose(0, 0, 10)
    flaws = replace(USUAL, position_m=0, angle_deg=0)
    camera = SimulatedCamera(world, CAMERA, lambda _: pose, imperfections=flaws)
    errors = (
        np.array([camera.read(i / 5).image - camera.render(pose) for i in range(300)]) / world.values.std()
    )
    assert errors.std(axis=(1, 2)).mean() == pytest.approx(0.05, rel=0.02)
    assert errors.mean(axis=(1, 2)).std() == pytest.approx(0.03, rel=0.15)


def test_pose_error_has_its_size_and_drifts_slowly():
    camera = SimulatedCamera(world_of(X_M), Camera(8, 8, 60), lambda _: Pose(0, 0, 10), rate_hz=0.1)
    for i in range(2000):
        camera.read(10 * i)
    errors = np.array([pose for _, pose in camera.exposures]) - Pose(0, 0, 10)
    assert errors.std(axis=0) == pytest.approx([0.3] * 3 + [math.radians(0.5)] * 3 + [0] * 3, rel=0.1)
    assert np.corrcoef(errors[3:, 0], errors[:-3, 0])[0, 1] == pytest.approx(1 / math.e, abs=0.1)


def test_a_frame_is_handed_out_once_and_was_exposed_before_it_arrived():
    camera = SimulatedCamera(world_of(X_M), CAMERA, lambda t: Pose(10 * t, 0, 10), imperfections=PERFECT)
    frame = camera.read(1.1)
    assert (frame.arrived_s, frame.image.mean()) == pytest.approx((1.0, 9.5), abs=0.01)
    assert camera.read(1.15) is None


def test_ground_without_data_fades_to_the_median_and_sky_has_no_reading():
    pose = Pose(0, 0, 10)
    camera = SimulatedCamera(world_of(np.where(X_M < 0, X_M, np.nan)), CAMERA, lambda _: pose)
    line, x_m = camera.render(pose)[0], ground_under_pixels(pose)[0][0]
    assert line[(x_m > 0) & (x_m < 1)] == pytest.approx(-0.125, abs=0.01)
    assert line[x_m > 2] == pytest.approx(-50)
    assert camera.render(Pose(900, -900, 10)) == pytest.approx(-50)
    tilted = camera.render(Pose(0, 0, 10, pitch_rad=1.4))
    assert np.isnan(tilted[0]).all()
    assert np.isfinite(tilted[-1]).all()
