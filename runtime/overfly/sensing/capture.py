"""A real camera: always its newest frame, as the ideal pinhole picture that the rest of the survey expects.

Drivers queue frames for a slow reader, and an old frame with a new pose lands in the wrong place. So one
thread does nothing but read, and stamps the frames that `rate_hz` asks for. A second converts those, and
replaces the reader if a read hangs. The caller only picks up the result.

A video file can stand in for a camera. It plays in a loop at its own rate, and says it is `recorded`.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from overfly.errors import InputError
from overfly.mission.spec_sensor import PICAMERA, Sensor, without_password
from overfly.sensing import radiometry
from overfly.sensing.camera import Camera, Frame, Pixels
from overfly.sensing.device import Device, Grab, Lost
from overfly.sensing.opencv_device import OpenCvDevice
from overfly.sensing.pace import Pace
from overfly.sensing.picamera_device import PiCamera
from overfly.sensing.point_source import PointSource
from overfly.sensing.undistort import Undistorter

START_S = 10.0  # for a device to open and give a picture
SETTLE_S = 2.0  # for a thermal camera's first sound frame
HUNG_S = 3.0  # a recalibration may hold a read up for about one
REOPEN_AFTER_S = 1.0
MOST_READERS = 4  # a hung one cannot be ended, only left behind
POLL_S = 0.005


def open_camera(sensor: Sensor, now: Callable[[], float]) -> "Capture | PointSource":
    return PointSource(str(sensor.source), sensor.rate_hz) if sensor.kind == "point" else Capture(sensor, now)


def _opener(sensor: Sensor) -> tuple[Callable[[], Device], str]:
    """How to open the source, and what to try if no picture comes."""
    source = str(sensor.source)
    if pi := PICAMERA.fullmatch(source):
        return partial(PiCamera, sensor, int(pi[1] or 0), {}), "check the ribbon cable"
    path = Path(source)
    folder, pattern = (path.parent, path.name) if path.name.startswith("*") else (path, "*")
    if source and not source.isdecimal() and os.path.isdir(folder):  # noqa: PTH112
        from overfly.sensing.folder_device import FolderDevice

        advice = "start the program that writes JPEG, PNG or TIFF files there; those from before are not used"
        return partial(FolderDevice, folder, pattern), advice
    return partial(
        OpenCvDevice, sensor
    ), "check the cable and sensor.source, and that nothing else is using it"


class Capture:
    def __init__(self, sensor: Sensor, now: Callable[[], float]) -> None:
        assert sensor.pixels and sensor.fov_deg
        self._sensor, self._now = sensor, now
        self._name = without_password(str(sensor.source))
        self._open, advice = _opener(sensor)
        self._silence = f"no picture from the camera {self._name}: {advice}"
        self._gate = radiometry.ThermalGate(sensor) if sensor.value == "celsius" else None
        pinhole = Camera(*sensor.pixels, sensor.fov_deg)
        self._undistort = sensor.lens and Undistorter(sensor.lens, sensor.turn_deg, pinhole)
        self.recorded = False
        self.exposure: dict[str, Any] | None = None  # as it was fixed at the start
        self._pace = Pace(sensor.rate_hz)
        self._taken: Frame | None = None
        self._newest: Frame | None = None
        self._handed: Frame | None = None
        self._failure: Exception | None = None
        self._news, self._closing = threading.Event(), threading.Event()
        self._readers: list[threading.Thread] = []  # only the last one counts
        self._start_reader()
        try:
            self._await_first()
        except BaseException:
            self.close()
            raise
        self._keeper = threading.Thread(target=self._keep, name="camera", daemon=True)
        self._keeper.start()

    def read(self, now_s: float) -> Frame | None:
        frame, handed = self._newest, self._handed
        self._handed = frame
        return None if frame is handed else frame

    def close(self) -> None:
        self._closing.set()
        self._news.set()
        self._readers[-1].join(timeout=2)  # a stuck driver must not keep the outputs from being written
        if hasattr(self, "_keeper"):
            self._keeper.join(timeout=2)

    def _await_first(self) -> None:
        start_s = time.monotonic()
        while not self._news.wait(10 * POLL_S):
            waited_s = time.monotonic() - start_s
            if isinstance(self._failure, InputError):
                raise self._failure
            if self._gate and self._gate.doubt and (waited_s > SETTLE_S or self._failure):
                raise InputError(f"the camera {self._name} gives {self._gate.doubt}")
            if self._failure or waited_s > max(START_S, 3 / self._sensor.rate_hz):
                cause = " ".join(without_password(str(self._failure or "")).split())[:200]
                raise InputError(self._silence + (f" ({cause})" if cause else ""))

    def _keep(self) -> None:
        done = None
        while not self._closing.is_set():
            self._news.wait(HUNG_S / 10)
            self._news.clear()
            if (taken := self._taken) and taken is not done:
                done = taken
                with suppress(Exception):  # one bad picture is a dropped frame, and no more
                    self._newest = Frame(self._convert(taken.image), taken.arrived_s)
            if (
                time.monotonic() > self._due_s
                and sum(map(threading.Thread.is_alive, self._readers)) < MOST_READERS
            ):
                self._start_reader()

    def _convert(self, image: Pixels) -> Pixels:
        image = radiometry.cropped(image, self._sensor)
        image = (
            image[..., :3] if self._sensor.kind == "segmentation" else radiometry.value(image, self._sensor)
        )
        image = np.ascontiguousarray(image)
        return self._undistort(image) if self._undistort else image

    def _start_reader(self) -> None:
        reader = threading.Thread(target=self._keep_open, name="camera reader", daemon=True)
        self._due_s = time.monotonic() + START_S
        self._readers = [*filter(threading.Thread.is_alive, self._readers), reader]
        reader.start()

    def _in_charge(self) -> bool:
        return self._readers[-1] is threading.current_thread() and not self._closing.is_set()

    def _keep_open(self) -> None:
        while self._in_charge():
            self._due_s, worked = time.monotonic() + START_S, False
            try:
                with closing(self._open()) as device:
                    if not self._pace.begun:
                        self.recorded, self.exposure = device.recorded, device.exposure
                    elif device.recorded and not self.recorded:
                        raise Lost  # a real aircraft may be flying by now
                    while self._in_charge():
                        self._read_one(device)
                        worked = True
            except Exception as error:  # each driver has failures of its own
                if not self._pace.begun:
                    self._failure = error
                    return
            self._closing.wait(0 if worked and self.recorded else REOPEN_AFTER_S)

    def _wanted(self) -> bool:
        return self._pace.due(self._now())

    def _read_one(self, device: Device) -> None:
        # To know a repeated thermal frame, the one just before it is needed.
        grab = device.next((lambda: True) if self._gate else self._wanted)
        came_s = self._now()
        if not self._in_charge() or (grab and not self._take(grab, came_s)):
            return
        self._due_s = time.monotonic() + HUNG_S
        while came_s <= self._now() < came_s + device.period_s and not self._closing.wait(POLL_S):
            self._due_s = time.monotonic() + HUNG_S

    def _take(self, grab: Grab, came_s: float) -> bool:
        """Whether the picture is of the right kind. If only wrong ones come, the device is opened again."""
        try:
            radiometry.check(grab.image, self._sensor, self._name)
        except InputError:
            if not self._pace.begun:
                raise
            return False
        if (not self._gate or self._gate.passes(grab.image)) and self._wanted():
            self._pace.take(came_s)
            self._taken = Frame(grab.image, came_s - grab.waited_s)
            self._news.set()
        return True
