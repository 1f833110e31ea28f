"""What the aircraft's other devices say: a gimbal, a rangefinder, and sensors that send named values.

Any component of our system may send these, each on a clock of its own, so they are timed by their arrival.
"""

import math
from typing import NamedTuple

from overfly.autopilot.history import History, Triple
from overfly.autopilot.wire import Message, mavlink

MOST_NAMES = 256


class Reading(NamedTuple):
    value: float
    arrived_s: float


class Payload:
    def __init__(self) -> None:
        self.values: dict[str, Reading] = {}
        self.range: Reading | None = None  # metres along the aircraft's own down axis; the latest sound one
        self.reach_m = 0.0  # the most that the rangefinder says it can measure; 0 if there is none
        self.no_echo_s = -math.inf  # when it last said that it sees nothing
        self._gimbal: tuple[int, int] | None = None  # the first that is heard: its component and device
        self._aims = History(angles=True)
        self._aim: Triple | None = None
        self._yaw_from_north = False

    def update(self, component: int, kind: int, message: Message, now_s: float) -> None:
        if kind == mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS:
            self._attitude(component, message, now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_DISTANCE_SENSOR:
            self._distance(message, now_s)
        elif kind == mavlink.MAVLINK_MSG_ID_NAMED_VALUE_FLOAT and (
            message.name in self.values or len(self.values) < MOST_NAMES
        ):
            self.values[message.name] = Reading(message.value, now_s)

    def aim(self, time_s: float, heading_rad: float) -> Triple | None:
        """The (roll, pitch, yaw) of an aircraft whose fixed, downward camera would point as the gimbal does.

        None if no gimbal has reported. Between slow reports, it is taken to hold still.
        """
        if (aim := self._aims.at(time_s) or self._aim) is None:
            return None
        return aim[0], aim[1], math.remainder(aim[2] + heading_rad * (not self._yaw_from_north), math.tau)

    def _attitude(self, component: int, message: Message, now_s: float) -> None:
        if not 0.9 < (norm := math.hypot(*message.q)) < 1.1:
            return
        sender = component, getattr(message, "gimbal_device_id", 0)
        self._gimbal = self._gimbal or sender
        if sender != self._gimbal:
            return
        # A gimbal's zero looks forward. Turned back by a quarter, its angles have no singularity at nadir.
        a, b, c, d = (part / norm / math.sqrt(2) for part in message.q)
        w, x, y, z = a - c, b - d, c + a, d + b
        roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = math.asin(max(min(2 * (w * y - z * x), 1.0), -1.0))
        yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
        self._yaw_from_north = bool(
            message.flags
            & (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK)
            and not message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
        )
        self._aim = roll, pitch, yaw
        self._aims.add(now_s, self._aim)

    def _distance(self, message: Message, now_s: float) -> None:
        if message.orientation != mavlink.MAV_SENSOR_ROTATION_PITCH_270:
            return
        self.reach_m = message.max_distance / 100
        invalid = message.signal_quality == 1  # 0 means that it does not say
        if message.min_distance < message.current_distance < message.max_distance and not invalid:
            self.range = Reading(message.current_distance / 100, now_s)
        else:
            self.no_echo_s = now_s
