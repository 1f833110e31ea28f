"""Files, streams and pipelines go through the real OpenCV. Only V4L2 and Picamera2 are stood in for."""

import os
import queue
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from overfly.errors import InputError
from overfly.mission.spec_sensor import Sensor
from overfly.sensing import capture, radiometry
from overfly.sensing.opencv_device import Lag, pipeline
from overfly.sensing.picamera_device import PiCamera
from support.cameras import next_frame, opened

HAS_GSTREAMER = cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER)
LEPTON = {"value": "celsius", "pixels": (160, 120), "crop_rows": (0, 2)}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(capture, "REOPEN_AFTER_S", 0.05)
    monkeypatch.setattr(capture, "SETTLE_S", 0.2)


def lepton(counts=30_315, seed=0, status=0b110000):
    frame = (counts + np.random.default_rng(seed).integers(-3, 4, (122, 160))).astype(np.uint16)
    frame[120:], frame[120, 3] = 58_744, status
    return frame


def film(path, frames):
    if frames[0].dtype == np.uint8:
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, frames[0].shape[1::-1])
    elif hasattr(cv2, "VIDEOWRITER_PROP_DEPTH") and not cv2.__version__.startswith("4.6"):
        options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0]
        codec = cv2.VideoWriter.fourcc(*"FFV1")
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, 30, frames[0].shape[::-1], options)
    else:
        pytest.skip("16-bit video needs OpenCV 4.7")
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def test_a_16_bit_video_gives_degrees_without_its_telemetry(tmp_path):
    frames = [lepton(29_000, status=0b100000), lepton(seed=1), lepton(seed=2)]
    with opened(film(tmp_path / "heat.mkv", frames), **LEPTON) as camera:
        images = [next_frame(camera).image for _ in range(5)]
    assert camera.recorded
    np.testing.assert_allclose(images, np.full((5, 120, 160), 30.0), atol=0.04)


@pytest.mark.parametrize(
    ("frame", "keys", "words"),
    [
        (lepton(8000), {}, "-193 °C.*TLinear"),
        (lepton(), {"kelvin_per_count": 0.04}, "939 °C"),
        (lepton(), {"crop_rows": (0, 0)}, r"2 rows are telemetry.*\[160, 120\]"),
        (lepton(), {"crop_rows": (0, 0), "pixels": (160, 122)}, "2 rows are telemetry"),
        (np.full((122, 160, 3), 118, np.uint8), {}, "holds no temperatures"),
    ],
)
def test_wrong_temperatures_are_refused(tmp_path, frame, keys, words):
    with pytest.raises(InputError, match=words):
        opened(film(tmp_path / "heat.avi", [frame] * 3), **LEPTON | keys)


def test_a_frozen_thermal_picture_is_dropped_and_a_fire_is_not():
    gate = radiometry.ThermalGate(Sensor(fov_deg=57, **LEPTON))
    frames = [lepton(), lepton(status=0), lepton(seed=1), 0 * lepton(), lepton(60_000)]
    assert [gate.passes(frame) for frame in frames] == [True, False, True, False, True]


def test_only_frames_that_are_due_are_converted_and_not_by_the_caller(tmp_path, monkeypatch):
    threads, value = [], radiometry.value
    monkeypatch.setattr(
        radiometry, "value", lambda *a: threads.append(threading.current_thread()) or value(*a)
    )
    with opened(film(tmp_path / "a.avi", [np.zeros((48, 64, 3), np.uint8)] * 30), rate_hz=4) as camera:
        slots = [int(next_frame(camera).arrived_s * 4) for _ in range(3)]
    assert len(set(slots)) == 3
    assert len(threads) <= slots[-1] - slots[0] + 2
    assert threading.current_thread() not in threads


class V4l2:
    """Gives the frames that are put in, and hangs without one. Unless asked for Y16, it gives 8 bits."""

    def __init__(self, *frames):
        self.frames, self.settings = queue.Queue(), {}
        for frame in frames:
            self.frames.put(frame)

    def grab(self):
        self.frame = self.frames.get()
        return self.frame is not None

    def retrieve(self):
        asked = self.settings.get(cv2.CAP_PROP_FOURCC), self.settings.get(cv2.CAP_PROP_CONVERT_RGB)
        raw = (
            asked == (cv2.VideoWriter.fourcc(*"Y16 "), 0) and self.settings[cv2.CAP_PROP_FRAME_HEIGHT] == 122
        )
        return True, self.frame if raw else self.frame.astype(np.uint8)

    def set(self, key, value):
        self.settings[key] = value

    def get(self, _):
        return 0

    def release(self):
        pass


def test_a_read_that_hangs_is_left_behind_and_its_late_frame_unused(monkeypatch):
    hanging, fresh = V4l2(lepton()), V4l2(lepton(31_315))
    devices = iter([hanging, fresh])
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: next(devices))
    monkeypatch.setattr(capture, "HUNG_S", 0.3)
    with opened(os.devnull, **LEPTON) as camera:
        assert next_frame(camera, lambda image: image.mean() > 39)
        hanging.frames.put(lepton(seed=1))
        time.sleep(0.1)
        assert camera.read(0.0) is None
        fresh.frames.put(None)
    assert not camera.recorded


def test_a_missing_device_is_named():
    with pytest.raises(InputError, match="/dev/video987: there is no such device"):
        opened("987")


@pytest.mark.skipif(HAS_GSTREAMER, reason="this OpenCV has GStreamer")
@pytest.mark.parametrize("source", ["csi://0", "videotestsrc ! appsink"])
def test_an_opencv_without_gstreamer_is_named(source):
    with pytest.raises(InputError, match=r"needs GStreamer.*python3-opencv"):
        opened(source)


@pytest.mark.skipif(not HAS_GSTREAMER, reason="this OpenCV has no GStreamer")
def test_a_pipeline_gives_its_colours_and_16_bits(tmp_path):
    with opened(
        "videotestsrc is-live=true pattern=red ! video/x-raw,width=64,height=48", value="red"
    ) as camera:
        assert next_frame(camera).image.min() > 250
    assert camera.recorded
    np.array([lepton(seed=seed) for seed in range(5)]).tofile(tmp_path / "raw")
    source = f"filesrc location={tmp_path}/raw ! rawvideoparse format=gray16-le width=160 height=122"
    with opened(source, **LEPTON) as camera:
        assert next_frame(camera).image.mean() == pytest.approx(30, abs=0.01)


def test_a_jetsons_camera_is_asked_for_the_missions_size():
    text = pipeline(Sensor(fov_deg=60, pixels=(1280, 720), source="csi://1"))
    assert text.startswith("nvarguscamerasrc sensor-id=1 ! video/x-raw(memory:NVMM),width=1280,height=720 ")
    assert pipeline(Sensor(fov_deg=60, pixels=(64, 48), source="rtsp://me:a!b@camera/main")) is None


def test_a_streams_late_frames_are_dated_back():
    lag = Lag()
    lags_s = [
        lag.of(*times) for times in [(0.1, 50.3), (0.2, 50.3), (0.3, 50.9), (0.4, 50.9), (0.9, 51), (0, 52)]
    ]
    assert lags_s == pytest.approx([0, 0, 0.5, 0.4, 0, 0], abs=0.002)


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        yield
    finally:
        process.kill()
        process.wait()


@contextmanager
def rtsp_camera(folder, port, colour):
    off = "".join(f"{server}: no\n" for server in ("rtmp", "hls", "webrtc", "srt"))
    (folder / "mediamtx.yml").write_text(
        f"{off}rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\npaths: {{main: }}\nauthInternalUsers:\n"
        "- {user: me, pass: hunter2, permissions: [{action: publish}, {action: read}]}\n"
    )
    send = f"-re -f lavfi -i color={colour}:s=64x48:r=20 -c:v libx264 -tune zerolatency -g 5 -f rtsp"
    url = f"rtsp://me:hunter2@127.0.0.1:{port}/main"
    with running("mediamtx", cwd=folder):
        for _ in range(200):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        with running("ffmpeg", "-nostdin", *send.split(), "-rtsp_transport", "tcp", url):
            yield url


@pytest.mark.skipif(
    not (shutil.which("mediamtx") and shutil.which("ffmpeg")), reason="needs mediamtx and ffmpeg"
)
def test_an_rtsp_camera_is_read_again_after_its_restart(tmp_path, capfd):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        with rtsp_camera(tmp_path, port, "red") as url:
            for _ in range(100):
                try:
                    camera = stack.enter_context(opened(url, value="red"))
                    break
                except InputError:
                    time.sleep(0.2)  # until the sender is up
            assert next_frame(camera).image.min() > 240
            with pytest.raises(InputError, match=r"rtsp://me:\*\*\*@127.*password") as refusal:
                opened(url.replace("hunter2", "hunter3"))
        with rtsp_camera(tmp_path, port, "black"):
            assert next_frame(camera, lambda image: image.max() < 10)
    assert not camera.recorded
    assert "hunter" not in str(refusal.value) + "".join(capfd.readouterr())


def test_a_stream_over_http_is_live():
    part = (
        b"--a\r\nContent-Type: image/jpeg\r\n\r\n%b\r\n"
        % cv2.imencode(".jpg", np.full((48, 64), 90, "u1"))[1].tobytes()
    )

    def serve():
        with server.accept()[0] as client:
            client.recv(4096)
            client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=a\r\n\r\n")
            while not done.wait(0.005):
                client.sendall(part)

    with socket.create_server(("127.0.0.1", 0)) as server:
        done = threading.Event()
        threading.Thread(target=serve, daemon=True).start()
        with opened(f"http://127.0.0.1:{server.getsockname()[1]}/video") as camera:
            assert next_frame(camera).image.mean() == pytest.approx(90, abs=2)
            done.set()
    assert not camera.recorded


class Picamera2:
    camera_controls = ("ExposureTime", "AnalogueGain", "ColourGains")
    sensor_modes = (
        {"size": (640, 480), "crop_limits": (1000, 752, 1280, 960)},
        {"size": (1640, 1232), "crop_limits": (0, 0, 3280, 2464)},
        {"size": (3280, 2464), "crop_limits": (0, 0, 3280, 2464)},
    )
    create_video_configuration = dict

    def __init__(self):
        self.controls, self.starts = {}, []
        self.stop = self.close = lambda: None

    def configure(self, configuration):
        self.configuration = configuration

    def set_controls(self, controls):
        self.controls = self.controls | controls

    def start(self):
        self.starts.append(self.controls)

    def capture_metadata(self):
        return {"ExposureTime": 9000, "AnalogueGain": 1.5, "ColourGains": (1.8, 1.4)} | self.controls

    def capture_request(self):
        facts = self.capture_metadata() | {"SensorTimestamp": 99_700_000_000}
        image = np.zeros((48, 64, 3), np.uint8)
        return SimpleNamespace(make_array=lambda _: image, get_metadata=lambda: facts, release=lambda: None)


def test_a_pi_camera_is_fixed_before_it_starts_and_dates_its_frames(monkeypatch):
    first, second = Picamera2(), Picamera2()
    cameras, metered = iter([first, second]), {}
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda _: next(cameras)))
    monkeypatch.setattr(time, "clock_gettime", lambda _: 100.0)
    sensor = Sensor(fov_deg=62, pixels=(64, 48), source="picamera2", exposure={"time_ms": 2})
    with closing(PiCamera(sensor, 0, metered)) as device:
        assert device.next(lambda: True).waited_s + sensor.delay_s == pytest.approx(0.301)
    PiCamera(sensor, 0, metered).close()
    fixed = {"ExposureTime": 2000, "AnalogueGain": 1.5, "ColourGains": (1.8, 1.4)}
    assert (first.starts[-1], second.starts) == (fixed, [fixed])
    assert first.configuration["raw"] == {"size": (1640, 1232)}
    assert device.exposure == {"time_ms": 2, "gain": 1.5, "colour_gains": (1.8, 1.4)}


def test_a_missing_picamera2_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "picamera2", None)
    with pytest.raises(InputError, match="python3-picamera2"):
        opened("picamera2")
