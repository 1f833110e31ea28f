"""From the camera to the worker: each frame waits for the telemetry that brackets its exposure.

It also judges the camera. Frames that stop, that repeat while the aircraft moves, that hold no data or
that do not look down all come to the same: after a while the survey is blind, and should end.
"""

import math
from collections import deque

import numpy as np

from overfly.autopilot.vehicle import Vehicle
from overfly.flight.ground import Ground
from overfly.flight.voice import Voice
from overfly.flight.worker import Worker
from overfly.mission.spec import Mission
from overfly.sensing.camera import Camera, Frame, FrameSource, Pixels, Pose
from overfly.sensing.class_sensor import BLACK

POSE_WAIT_S = 1.0
BLIND_S = 10.0  # a thermal camera's recalibration takes about one
LOWEST_SHARE = 0.7  # of the lowest altitude; below it the camera sees the take-off, not the field
FAILURES = 25
MOST_GIMBAL_TILT_RAD = math.radians(30)


def _aim(camera: Camera, vehicle: Vehicle, time_s: float, heading_rad: float) -> tuple[float, ...] | None:
    return vehicle.payload.aim(time_s, heading_rad) if camera.gimbal and not camera.is_point else None


def gimbal_averted(camera: Camera, vehicle: Vehicle, now_s: float) -> bool:
    """Whether the camera's gimbal reports that it is not looking down."""
    aim = _aim(camera, vehicle, now_s, 0.0)
    return aim is not None and math.hypot(*aim[:2]) > MOST_GIMBAL_TILT_RAD


class Frames:
    def __init__(
        self, camera: FrameSource, mission: Mission, worker: Worker, voice: Voice, ground: Ground
    ) -> None:
        self._camera, self._worker, self._voice, self._ground = camera, worker, voice, ground
        self._hear = getattr(camera, "hear", None)  # of a source whose readings come over the link
        self._geometry = Camera.of(mission)
        self._delay_s = mission.sensor.delay_s
        self._lowest_m = LOWEST_SHARE * mission.flight.altitude_m[0]
        self._blind_s = max(BLIND_S, 5 / mission.sensor.rate_hz)
        self._waiting: deque[Frame] = deque()
        self._seen_s: float | None = None  # the latest sound frame, or else the start
        self._good_s = self._stepped_s = -math.inf
        self._sample = b""
        self._sampled_at: tuple[float, float, float] = (0.0, 0.0, 0.0)
        self.found: bool | None = None  # whether frames are coming; None while it is too early to say
        self.failed = False

    def step(self, now_s: float, vehicle: Vehicle) -> None:
        position = vehicle.position or self._sampled_at
        height_m = self._ground.above(position)[2]
        surveying = bool(vehicle.airborne) and height_m >= self._lowest_m and vehicle.located(now_s)
        if self._seen_s is None:
            self._seen_s = now_s
        if not surveying or now_s - self._stepped_s > 1:  # a stall of our own is not the camera's
            self._good_s = now_s
        self._stepped_s = now_s

        averted = gimbal_averted(self._geometry, vehicle, now_s)
        if (frame := self._read(now_s, vehicle)) and self._sound(frame.image, position):
            self.found, self._seen_s = True, now_s
            if surveying and not averted:
                self._good_s = now_s
                self._waiting.append(frame)
        if now_s - self._seen_s > self._blind_s:
            self.found = False
        if now_s - self._good_s > self._blind_s / 3:
            trouble = "point the gimbal straight down" if averted else "no picture from the camera"
            self._voice.say(now_s, trouble, warning=True)
        self.failed |= now_s - self._good_s > self._blind_s or self._worker.failures_in_a_row > FAILURES
        self._pass_on(now_s, vehicle)

    def _camera_pose(self, vehicle: Vehicle, aircraft: Pose, time_s: float) -> Pose:
        aim = _aim(self._geometry, vehicle, time_s, aircraft.yaw_rad)
        pose = Pose(*aircraft[:3], *aim) if aim else self._geometry.pose(aircraft)
        return self._ground.under(self._geometry, pose, time_s)

    def _read(self, now_s: float, vehicle: Vehicle) -> Frame | None:
        if self._hear:
            self._hear(vehicle.payload.values)
        try:
            return self._camera.read(now_s)
        except Exception as error:  # a driver's fault must not take the link down with it
            self._voice.say(now_s, f"camera: {error!r}", aloud=False)
            return None

    def _sound(self, image: Pixels, position: tuple[float, float, float]) -> bool:
        sample = image[:: max(1, image.shape[0] // 16), :: max(1, image.shape[1] // 16)]
        sampled = sample.tobytes()
        if sampled != self._sample:
            self._sample, self._sampled_at = sampled, position
        elif math.dist(position, self._sampled_at) > 1:
            even = not (np.fmax.reduce(sample, (0, 1)) > np.fmin.reduce(sample, (0, 1))).any()
            if not even:  # even ground does look the same from everywhere
                self._voice.counts["frames_frozen"] += 1
                return False
        if image.ndim == 3:
            return bool(sample.max() > BLACK or image.max() > BLACK)
        return bool(np.isfinite(sample).any() or np.isfinite(image).any())

    def _pass_on(self, now_s: float, vehicle: Vehicle) -> None:
        while self._waiting:
            exposed_s = self._waiting[0].arrived_s - self._delay_s
            if vehicle.pose_s < exposed_s and now_s - exposed_s < POSE_WAIT_S + self._delay_s:
                return
            image, pose = self._waiting.popleft().image, vehicle.pose(exposed_s)
            if pose is None:
                self._voice.counts["frames_without_pose"] += 1
            elif not self._worker.fuse(image, self._camera_pose(vehicle, Pose(*pose), exposed_s), exposed_s):
                self._voice.counts["frames_dropped"] += 1
