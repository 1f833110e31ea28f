"""Cameras for tests: a folder that is being filled, and ways to wait for frames."""

import threading
import time
from contextlib import closing, contextmanager
from itertools import count

from overfly.mission.spec_sensor import Sensor
from overfly.sensing.capture import open_camera


def opened(source, **keys):
    keys = {"rate_hz": 60} | ({} if "calibration" in keys else {"fov_deg": 60, "pixels": (64, 48)}) | keys
    return closing(open_camera(Sensor(source=str(source), **keys), time.monotonic))


def next_frame(camera, such_that=lambda image: True):
    for _ in range(4000):
        if (frame := camera.read(0.0)) and such_that(frame.image):
            return frame
        time.sleep(0.005)
    raise AssertionError("no such frame came")


@contextmanager
def filling(folder, data, suffix, every_s=0.05):
    """Another program, which writes the same picture again and again."""
    folder.mkdir(exist_ok=True)
    done = threading.Event()

    def write():
        for number in count():
            (folder / f"new-{number}{suffix}").write_bytes(data)
            if done.wait(every_s):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield folder
    finally:
        done.set()
        writer.join()


def through_a_folder(folder, data, suffix, **keys):
    with filling(folder, data, suffix), opened(folder, **keys) as camera:
        return next_frame(camera).image
