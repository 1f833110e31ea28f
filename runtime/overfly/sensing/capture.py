"""A real camera, through OpenCV.

OpenCV queues frames for a slow reader, and an old frame with a new pose lands in the wrong place. So a thread
reads all the time, and only the newest frame is kept.

A video file can stand in for a camera. It plays in a loop at its own rate, and says it is `recorded`.
"""

import threading
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from overfly.errors import InputError
from overfly.mission.spec_sensor import NO_REAL_POINTS, Sensor
from overfly.sensing.camera import Frame

REOPEN_AFTER_S = 1.0
POLL_S = 0.005
NOT_LIVE = ("file:", "filesrc", "videotestsrc")  # in a URL or a GStreamer pipeline


def open_camera(sensor: Sensor, now: Callable[[], float]) -> "Capture":
    if sensor.kind == "point" or sensor.pixels is None:
        raise InputError(NO_REAL_POINTS)
    return Capture(
        str(sensor.source), sensor.pixels, sensor.rate_hz, now, colour=sensor.kind == "segmentation"
    )


class Capture:
    def __init__(
        self,
        source: str,
        pixels: tuple[int, int],
        rate_hz: float,
        now: Callable[[], float],
        *,
        colour: bool = False,
    ) -> None:
        self._colour = colour
        self._source, self._pixels, self._rate_hz, self._now = source, pixels, rate_hz, now
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._device = self._open()
        delivered, image = self._device.read()
        if not delivered or image.shape[1::-1] != tuple(pixels):
            self._device.release()
            raise InputError(
                f"the camera {source} gives {image.shape[1]}×{image.shape[0]}: set sensor.pixels to that"
                if delivered
                else f"no picture from the camera {source}: check the cable and sensor.source"
            )
        if colour and (image.shape[2:] != (3,) or image.dtype != np.uint8):
            self._device.release()
            raise InputError(f"the camera {source} gives no 8-bit colour: choose another with sensor.source")
        self.recorded = bool(
            self._device.get(cv2.CAP_PROP_FRAME_COUNT) > 0
            or (not source.isdecimal() and Path(source).is_file())
            or any(word in source for word in NOT_LIVE)
        )
        self._period_s = 1 / max(self._device.get(cv2.CAP_PROP_FPS), 1.0) if self.recorded else 0.0
        self._newest: Frame | None = None
        self._last_slot: int | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_newest, name="camera", daemon=True)
        self._thread.start()

    def read(self, now_s: float) -> Frame | None:
        frame = self._newest
        if frame is None or (slot := int(frame.arrived_s * self._rate_hz)) == self._last_slot:
            return None
        self._last_slot = slot
        if self._colour:
            return Frame(cv2.cvtColor(frame.image, cv2.COLOR_BGR2RGB), frame.arrived_s)
        grey = frame.image if frame.image.ndim == 2 else cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY)
        return Frame(grey.astype(np.float32), frame.arrived_s)

    def close(self) -> None:
        self._closing.set()
        self._thread.join(timeout=2)  # a stuck driver must not keep the outputs from being written

    def _open(self) -> cv2.VideoCapture:
        device = cv2.VideoCapture(int(self._source) if self._source.isdecimal() else self._source)
        device.set(cv2.CAP_PROP_FRAME_WIDTH, self._pixels[0])
        device.set(cv2.CAP_PROP_FRAME_HEIGHT, self._pixels[1])
        return device

    def _keep_newest(self) -> None:
        while not self._closing.is_set():
            delivered, image = self._device.read()
            if delivered and image.shape[1::-1] == tuple(self._pixels):
                self._newest = frame = Frame(image, self._now())
                while self._now() < frame.arrived_s + self._period_s and not self._closing.wait(POLL_S):
                    pass
            else:
                self._device.release()
                self._closing.wait(POLL_S if self.recorded else REOPEN_AFTER_S)
                self._device = self._open()
        self._device.release()
