"""Whatever OpenCV opens: V4L2 devices, GStreamer pipelines, network streams and video files."""

import os
import re
import sys
import time
from collections.abc import Callable
from typing import Any

import cv2

from overfly.errors import InputError
from overfly.mission.spec_sensor import Sensor, without_password
from overfly.sensing.device import Grab, Lost

NOT_LIVE = ("file:", "filesrc", "videotestsrc")  # in a URL or a GStreamer pipeline
OPEN_TIMEOUT_MS, READ_TIMEOUT_MS = 6000, 2500
BACKLOG_S = 1.0  # to get through the frames that piled up while a stream was being opened
MOST_LAG_S = 2.0
CLOCK_DRIFT = 1e-3
GREY_16 = int.from_bytes(b"Y1\0\x10", "little")  # FFmpeg's tag for it
NEWEST_ONLY = "appsink drop=true max-buffers=1 sync=false"


def _quieten() -> None:
    """OpenCV and FFmpeg print their failures with the whole URL, password and all."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)  # OpenCV 4.6 has it at the top


def pipeline(sensor: Sensor) -> str | None:
    """The GStreamer pipeline that the source stands for, if it is one."""
    source, (width, height) = str(sensor.source), sensor.delivered_pixels
    if csi := re.fullmatch(r"csi(?:://|:)?(\d*)", source):
        source = (
            f"nvarguscamerasrc sensor-id={csi[1] or 0} "
            f"! video/x-raw(memory:NVMM),width={width},height={height} ! nvvidconv ! video/x-raw,format=BGRx"
        )
    elif not re.match(r"\s*\w+(\s.*)?!", source, re.S) or os.path.exists(source):  # noqa: PTH110
        return None
    if "appsink" in source:
        return source
    if sensor.value == "celsius":  # a converter would stretch 8 bits to 16, and make them look like counts
        return f"{source} ! video/x-raw,format=GRAY16_LE ! {NEWEST_ONLY}"
    return f"{source} ! videoconvert ! video/x-raw,format=BGR ! {NEWEST_ONLY}"


class Lag:
    """How much later than its quickest frame a stream's frame came, going by the sender's time stamps."""

    def __init__(self) -> None:
        self._least_s, self._stamp_s, self._came_s = float("inf"), 0.0, 0.0

    def of(self, stamp_s: float, came_s: float) -> float:
        if stamp_s <= self._stamp_s:  # no stamps, or they started again
            self._least_s = float("inf")
        self._least_s = min(self._least_s + CLOCK_DRIFT * (came_s - self._came_s), came_s - stamp_s)
        self._stamp_s, self._came_s = stamp_s, came_s
        return came_s - stamp_s - self._least_s


class OpenCvDevice:
    exposure = None

    def __init__(self, sensor: Sensor) -> None:
        _quieten()
        source, thermal = str(sensor.source), sensor.value == "celsius"
        gstreamer = pipeline(sensor)
        stream = not gstreamer and "://" in source and not source.startswith("file:")
        plugged = not gstreamer and (source.isdecimal() or source.startswith("/dev/"))
        if gstreamer:
            self._video = _open_pipeline(gstreamer)
        elif stream:
            self._video = _open_stream(source)
        elif plugged:
            self._video = _open_plugged(source, thermal)
        else:
            self._video = cv2.VideoCapture(source)
        if not gstreamer and not stream:
            self._video.set(cv2.CAP_PROP_FRAME_WIDTH, sensor.delivered_pixels[0])
            self._video.set(cv2.CAP_PROP_FRAME_HEIGHT, sensor.delivered_pixels[1])
        if thermal and plugged:
            self._video.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        # FFmpeg would hand over the first plane of any other format, which could pass for counts.
        grey_16 = thermal and self._video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == GREY_16
        if grey_16 and not self._video.set(cv2.CAP_PROP_CONVERT_RGB, 0):
            raise InputError(
                f"OpenCV {cv2.__version__} reads 16-bit video only through GStreamer: "
                "use a newer one, or give sensor.source as a pipeline"
            )
        self.recorded = bool(
            self._video.get(cv2.CAP_PROP_FRAME_COUNT) > 0
            or (not source.isdecimal() and os.path.isfile(source))  # noqa: PTH113
            or any(word in source for word in NOT_LIVE)
        )
        self.period_s = 1 / max(self._video.get(cv2.CAP_PROP_FPS), 1.0) if self.recorded else 0.0
        self._may_skip = bool(gstreamer or stream or plugged)
        self._lag = Lag() if stream and source.lower().startswith("rtsp") and not self.recorded else None
        self._fresh_s = time.monotonic() + (BACKLOG_S if stream and not self.recorded else 0)

    def next(self, wanted: Callable[[], bool]) -> Grab | None:
        lag_s = 0.0
        if self._may_skip:  # grabbing alone spares the conversion of a frame that nobody will use
            if not self._video.grab():
                raise Lost
            came_s = time.monotonic()
            if self._lag:
                lag_s = self._lag.of(self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000, came_s)
            if lag_s > MOST_LAG_S:
                raise Lost
            if came_s < self._fresh_s or not wanted():
                return None
            delivered, image = self._video.retrieve()
            lag_s += 0 if self.recorded else time.monotonic() - came_s
        else:
            delivered, image = self._video.read()
        if not delivered:
            raise Lost
        return Grab(image[..., 2::-1] if image.ndim == 3 else image, lag_s)

    def close(self) -> None:
        self._video.release()


def _open_pipeline(text: str) -> Any:
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise InputError(
            f"the source needs GStreamer, which this OpenCV ({cv2.__version__}) lacks, like all of pip's: "
            "uninstall opencv-python-headless, and use the system's python3-opencv"
        )
    return cv2.VideoCapture(text, cv2.CAP_GSTREAMER)


def _open_stream(url: str) -> Any:
    options = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        OPEN_TIMEOUT_MS,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        READ_TIMEOUT_MS,
    ]
    if hasattr(cv2, "CAP_PROP_N_THREADS"):  # each further thread of the decoder holds a frame back
        options += [cv2.CAP_PROP_N_THREADS, 1]
    video = cv2.VideoCapture(url, cv2.CAP_FFMPEG, options)
    if not video.isOpened():
        raise InputError(
            f"no picture from the camera {without_password(url)}: "
            "check the cable, and the address and any password in sensor.source"
        )
    return video


def _open_plugged(source: str, thermal: bool) -> Any:
    linux, path = sys.platform == "linux", f"/dev/video{source}" if source.isdecimal() else source
    if linux and not os.access(path, os.R_OK | os.W_OK):
        raise InputError(
            f"no picture from the camera {path}: this user may not open it; add the user to the group video"
            if os.access(path, os.F_OK)
            else f"no picture from the camera {path}: there is no such device; check the cable, and "
            "choose sensor.source from `v4l2-ctl --list-devices`"
        )
    if linux and os.path.isfile(path):  # noqa: PTH113  # a video in /dev/shm
        return cv2.VideoCapture(path)
    os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "2")  # a hung read keeps the device busy
    video = cv2.VideoCapture(int(source) if source.isdecimal() else source, cv2.CAP_V4L2 if linux else 0)
    if thermal:
        video.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"Y16 "))
    return video
