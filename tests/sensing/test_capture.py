import time

import cv2
import numpy as np
import pytest

from overfly.errors import InputError
from overfly.mission.spec_sensor import Sensor
from overfly.sensing.capture import open_camera


@pytest.fixture
def video(tmp_path):
    path = tmp_path / "camera.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(5):
        writer.write(np.full((48, 64, 3), 120, np.uint8))
    writer.release()
    return str(path)


def test_frames_come_through_opencv_once_each(video):
    camera = open_camera(Sensor(fov_deg=60, pixels=(64, 48), source=video), lambda: 7.0)
    frame = next(filter(None, (time.sleep(0.01) or camera.read(7.0) for _ in range(1000))))
    assert camera.read(7.0) is None
    camera.close()
    assert camera.recorded
    assert frame.arrived_s == 7.0
    assert frame.image == pytest.approx(np.full((48, 64), 120), abs=3)


def test_a_wrong_size_or_no_camera_is_named(video, tmp_path):
    with pytest.raises(InputError, match="gives 64×48"):
        open_camera(Sensor(fov_deg=60, pixels=(640, 512), source=video), time.monotonic)
    with pytest.raises(InputError, match="no picture"):
        open_camera(Sensor(fov_deg=60, pixels=(64, 48), source=str(tmp_path / "none")), time.monotonic)
