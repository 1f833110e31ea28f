import json

import cv2
import numpy as np
import pytest

from overfly.errors import InputError
from overfly.mission.calibration import read_calibration
from overfly.mission.lens import Lens
from overfly.mission.spec import load_mission, parse_mission
from support.mission import mission_data

ROS = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 325, 0, 502, 236, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 0.05, 0.001, 0.002, 0]}
"""
LENS = Lens(pixels=(640, 480), fx=500, fy=502, cx=325, cy=236, distortion=(-0.2, 0.05, 0.001, 0.002, 0))
MATRIX = np.array([[500.0, 0, 325], [0, 502, 236], [0, 0, 1]])


def written(tmp_path, text):
    (tmp_path / "camera.yaml").write_bytes(text.encode())
    return tmp_path / "camera.yaml"


def test_users_files_give_their_values(shared):
    expected = json.loads((shared / "user-files/expected.json").read_text())
    files = {name: facts for name, facts in expected.items() if name.startswith("calibration/")}
    with pytest.raises(InputError, match=r"fx 21\.3 and fy 100\.5 are implausible"):
        read_calibration(shared / "user-files/calibration/opencv-implausible.yml")
    del files["calibration/opencv-implausible.yml"]
    assert len(files) >= 4
    for name, facts in files.items():
        path = shared / "user-files" / name
        if "cam0" in facts:
            with pytest.raises(InputError, match=r"'cam0' .*'cam1' .*sensor\.calibration_camera"):
                read_calibration(path)
        for camera, known in (facts if "cam0" in facts else {None: facts}).items():
            lens = read_calibration(path, camera)
            assert [lens.fx, lens.fy, lens.cx, lens.cy] == [known[key] for key in ("fx", "fy", "cx", "cy")]
            assert lens.pixels == (known["width"], known["height"])
            assert list(lens.distortion) == known["distortion"]
            assert (lens.model == "fisheye") == (known["model"] == "equidistant")


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
def test_what_opencv_writes_is_read_also_as_windows_saves_it(tmp_path, suffix):
    path = tmp_path / f"camera{suffix}"
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "Mon 4 Jan: noon")
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", MATRIX)
    storage.write("distortion_coefficients", np.array([LENS.distortion]))
    storage.release()
    assert read_calibration(path) == LENS
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_calibration(path) == LENS


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("502", "100", "nearly equal"),
        ("500, 0, 325, 0, 502", "3.6, 0, 325, 0, 3.6", "give it in pixels"),
        ("500", "-500", "fx is implausible"),
        ("500", "nan", "fx is implausible"),
        ("325", "960", "centre"),
        ("-0.2, 0.05", "-3, 0", "folds"),
        ("500, 0, 325, 0, 502, 236, 0, 0, 1", "500, 0, 0, 0, 502, 0, 325, 236, 1", "row by row"),
        ("500", "wide", "not numbers"),
        ("plumb_bob", "fov", "'fov' is not supported"),
        ("image_width: 640", "camera_model: omni", "'omni' is not supported"),
        ("image_width: 640", "", "sensor.pixels"),
        ("image_width: 640", "resolution: [640]", "implausible"),
        ("plumb_bob\ndistortion_coefficients: {rows: 1, cols: 5, data: [-0.2, ", "\nD: {data: [", "either"),
        ("0.002, 0]}", "0.0", "cut short"),
        (ROS, "", "no camera_matrix"),
        (ROS, "#" * 300_000, "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_calibration_is_refused_with_the_cause(tmp_path, old, new, words):
    with pytest.raises(InputError, match=words) as refusal:
        read_calibration(written(tmp_path, ROS.replace(old, new)))
    assert "\n" not in str(refusal.value)


def test_another_resolution_of_the_same_shape_sees_the_same(tmp_path):
    half = read_calibration(written(tmp_path, ROS), pixels=(320, 240))
    ray = np.array([0.4]), np.array([-0.3])
    assert np.array(half.project(*ray)[:2]) + 0.5 == pytest.approx(
        (np.array(LENS.project(*ray)[:2]) + 0.5) / 2
    )
    with pytest.raises(InputError, match="another shape"):
        read_calibration(written(tmp_path, ROS), pixels=(1280, 720))


@pytest.mark.parametrize("keys", ["", ", pixels: [320, 240]", ", turn_deg: 90", ", fov_deg: 40"])
def test_a_loaded_mission_no_longer_needs_the_file(tmp_path, keys):
    calibration = written(tmp_path, ROS)
    (tmp_path / "mission.yaml").write_text(
        "interest: {above: 1}\nflight: {altitude_m: [10, 40]}\n"
        f"sensor: {{calibration: camera.yaml{keys}}}"
    )
    mission = load_mission(tmp_path / "mission.yaml")
    calibration.unlink()
    assert parse_mission(json.loads(mission.model_dump_json())) == mission
    assert parse_mission(mission.model_dump()) == mission
    assert mission.sensor.fov_deg == pytest.approx(
        40 if "fov" in keys else 53 if "turn" in keys else 68, abs=2
    )


def test_an_ideal_lens_keeps_its_whole_picture():
    lens = Lens.ideal((640, 512), 60)
    assert lens.pinhole() == ((640, 512), pytest.approx(lens.fx))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"value": "ndvi"}, r"bands: \[red, green, nir\]"),
        ({"kelvin_per_count": 0.04}, "value: celsius"),
        ({"turn_deg": 45}, "0, 90, 180 or 270"),
        ({"exposure": {"gain": 2}}, "source: picamera2"),
        ({"kind": "point", "value": "celsius"}, "kind: scalar"),
        ({"lens": {"pixels": [64, 48]}}, "fx is missing"),
        ({"calibration": "gone.yaml"}, "cannot read"),
    ],
)
def test_a_camera_key_that_cannot_work_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        parse_mission(mission_data(sensor={"fov_deg": 60, "pixels": [64, 48], **keys}))


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:hunter2@camera/main",
        "rtsp://admin:a@b/hunter2@camera/main",
        "http://camera/video?user=admin&password=hunter2&size=1",
        'rtspsrc location=rtsp://camera/main user-pw="a hunter2" ! decodebin',
    ],
)
def test_a_password_is_used_but_not_stored(source):
    mission = parse_mission(mission_data(sensor={"fov_deg": 60, "pixels": [64, 48], "source": source}))
    assert parse_mission(mission.model_dump()).sensor.source == source
    assert "hunter2" not in repr(mission) + str(mission.model_dump(mode="json"))
    assert "camera/" in mission.model_dump_json()
