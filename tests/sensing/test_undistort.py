"""OpenCV's own projection draws the distorted pictures, so they owe nothing to the model under test."""

import cv2
import numpy as np
import pytest
import yaml

from overfly.mission.lens import Lens
from overfly.mission.spec_sensor import Sensor
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.undistort import Undistorter
from support.cameras import through_a_folder

HEIGHT_M = 20.0
MARKS_M = np.array([(0.5, 0.5), (7.5, 6.5), (-8.5, 7.5), (-6.5, -8.5), (8.5, -3.5)])  # cells' centres
MATRIX = np.array([[250.0, 0, 166], [0, 244, 125], [0, 0, 1]])
DISTORTION = {"radtan": [-0.35, 0.15, 0.004, -0.003], "equidistant": [-0.03, 0.02, 0.004, -0.002]}


@pytest.mark.parametrize("turn_deg", [0, 90, 180, 270])
@pytest.mark.parametrize("model", list(DISTORTION))
def test_marks_on_the_ground_land_in_their_cells(tmp_path, model, turn_deg):
    # The aircraft heads north, so a camera that is turned on its mount sees what one heading that way would.
    rays = (
        np.c_[MARKS_M, np.full(5, -HEIGHT_M)] @ Pose(0, 0, HEIGHT_M, yaw_rad=np.radians(turn_deg)).rotation()
    )
    project = cv2.projectPoints if model == "radtan" else cv2.fisheye.projectPoints
    spots = project(rays[None].copy(), np.zeros(3), np.zeros(3), MATRIX, np.array(DISTORTION[model]))[0]
    rows, columns = np.mgrid[:256, :320]
    picture = sum(
        60_000 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 6) for u, v in spots.reshape(-1, 2)
    )
    facts = {"intrinsics": [250, 244, 166, 125], "resolution": [320, 256], "distortion_model": model}
    (tmp_path / "camchain.yaml").write_text(
        yaml.dump({"cam0": facts | {"distortion_coeffs": DISTORTION[model]}})
    )
    keys = {"calibration": tmp_path / "camchain.yaml", "turn_deg": turn_deg}

    image = through_a_folder(
        tmp_path, cv2.imencode(".png", picture.astype(np.uint16))[1].tobytes(), ".png", **keys
    )

    sensor = Sensor(**keys)
    assert image.shape[::-1] == sensor.pixels
    assert np.isfinite(image).all()
    rows, columns = np.nonzero(image > 100)
    to_ground = Camera(*sensor.pixels, sensor.fov_deg).to_ground(Pose(0, 0, HEIGHT_M))
    x, y, w = to_ground @ [columns, rows, np.ones(len(rows))]
    ground_m = np.c_[x / w, y / w]
    for mark_m in MARKS_M:
        in_cell = (abs(ground_m - mark_m) < 0.5).all(axis=1)
        centre_m = np.average(ground_m[in_cell], axis=0, weights=image[rows, columns][in_cell])
        assert centre_m == pytest.approx(mark_m, abs=0.01)  # an eighth of a pixel


def test_a_turned_camera_needs_no_calibration(tmp_path):
    picture = np.random.default_rng(0).integers(0, 255, (48, 64), np.uint8)
    image = through_a_folder(tmp_path, cv2.imencode(".png", picture)[1].tobytes(), ".png", turn_deg=90)
    assert image == pytest.approx(np.rot90(picture, -1), abs=0.01)


def test_rays_beyond_the_lens_have_no_reading():
    lens = Lens(pixels=(64, 48), fx=50, fy=50, cx=31.5, cy=23.5, distortion=(-0.3, 0, 0, 0))
    undistort = Undistorter(lens, 0, Camera(65, 49, 120))
    values, colours = undistort(np.ones((48, 64), np.float32)), undistort(np.full((48, 64, 3), 99, np.uint8))
    assert values[24, 32] == 1
    assert np.isnan(values[24, 0])  # the polynomial would fold this ray back into the picture
    assert ((colours == 0).all(axis=2) == np.isnan(values)).all()
