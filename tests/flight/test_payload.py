"""A gimbal, a rangefinder and a point sensor, heard over MAVLink beside the built-in autopilot."""

import math

import cv2
import numpy as np
import pytest
import shapely

from overfly.autopilot.payload import Payload
from overfly.autopilot.wire import mavlink
from overfly.flight.recording import Recording
from overfly.flight.sortie import Sortie
from overfly.mission.spec import parse_mission
from overfly.sensing.camera import Frame, Pose
from overfly.sensing.observation import Observation
from overfly.sensing.point_source import PointSource
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.virtual import VirtualLink
from support.mission import mission_data, site_of

GIMBAL, SENSOR = 154, 25


def gimbal_status(pitch_deg, yaw_deg=0.0, roll_deg=0.0, flags=0):
    turn = np.eye(3)
    for axis, angle in zip(np.eye(3)[::-1], np.radians([yaw_deg, pitch_deg, roll_deg]), strict=True):
        turn = turn @ cv2.Rodrigues(axis * angle)[0]
    vector = cv2.Rodrigues(turn)[0].ravel()
    angle = np.linalg.norm(vector)
    q = [math.cos(angle / 2), *(vector / max(angle, 1e-12) * math.sin(angle / 2))]
    return mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 0, flags, q, 0, 0, 0, 0)


def heard(*messages):
    payload = Payload()
    for message in messages:
        payload.update(GIMBAL, message.get_msgId(), message, 1.0)
    return payload


@pytest.mark.parametrize(
    ("flags", "bearing_deg"),
    [
        (0, 120),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK, 30),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME, 30),
        (mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK | mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME, 120),
    ],
)
def test_the_camera_looks_where_the_gimbal_says(flags, bearing_deg):
    aim = heard(gimbal_status(-70, 30, flags=flags)).aim(1.0, math.pi / 2)
    east, north, up = Pose(0, 0, 10, *aim).rotation()[:, 2]
    assert math.degrees(math.asin(up)) == pytest.approx(-70)
    assert math.degrees(math.atan2(east, north)) == pytest.approx(bearing_deg)


def test_straight_down_is_level_and_nonsense_is_ignored():
    broken = gimbal_status(0)
    broken.q = [math.nan] * 4
    assert heard(broken).aim(1.0, 0.0) is None
    assert heard(gimbal_status(-90), broken).aim(1.0, 0.3) == pytest.approx((0, 0, 0.3), abs=1e-6)


def test_only_sound_downward_ranges_count():
    def distance(cm, orientation=mavlink.MAV_SENSOR_ROTATION_PITCH_270):
        return mavlink.MAVLink_distance_sensor_message(0, 20, 4000, cm, 0, 0, orientation, 0)

    assert not heard(distance(500, mavlink.MAV_SENSOR_ROTATION_NONE)).reach_m
    assert heard(distance(1234), distance(4000), distance(0)).range.value == 12.34


class Noise:
    def read(self, now_s):
        return Frame(np.random.default_rng(round(now_s * 10)).random((24, 32), np.float32), now_s)


def flown(folder, sensor, camera, component, message_at):
    """A short flight during which another component sends `message_at(x_m)`."""
    data = mission_data(interest={"above": 25}) | {"sensor": sensor, "planner": "coverage"}
    site = site_of(shapely.box(0, 0, 40, 20))
    sortie = Sortie(parse_mission(data), site, folder)
    link, codec = (
        VirtualLink(BuiltinAutopilot(*site.frame.to_latlon(5, 5))),
        mavlink.MAVLink(None, 1, component),
    )
    read = link.read

    def with_payload(timeout_s):
        data, pose = read(timeout_s), sortie.aircraft_pose(link.now())
        return data + message_at(pose.x_m if pose else 0.0).pack(codec)

    link.read = with_payload
    return sortie, sortie.fly(link, link, camera, arm=True, synthetic=True, threaded=False)


CAMERA = {"fov_deg": 60, "pixels": [32, 24], "mount": "gimbal"}


def test_frames_are_placed_with_the_reported_attitude(tmp_path):
    flown(tmp_path / "out", CAMERA, Noise(), GIMBAL, lambda _: gimbal_status(-80))
    records = Recording(tmp_path / "out").records("observation")
    pitches = [math.degrees(Observation.from_bytes(record.data).pose.pitch_rad) for record in records]
    assert len(pitches) > 20
    assert pitches == pytest.approx([10] * len(pitches), abs=0.1)


def test_a_gimbal_that_looks_ahead_maps_nothing_and_the_pilot_is_told(tmp_path):
    _, outcome = flown(tmp_path / "out", CAMERA, Noise(), GIMBAL, lambda _: gimbal_status(-10))
    assert (outcome.end_reason, outcome.counts["frames"]) == ("camera failed", 0)
    said = [record.fields["text"] for record in Recording(tmp_path / "out").records("status")]
    assert "point the gimbal straight down" in said


def test_a_named_value_is_mapped_where_it_was_read(tmp_path):
    def reading(x_m):
        return mavlink.MAVLink_named_value_float_message(0, b"ground_te", 10 + x_m / 2)

    sensor = {"kind": "point", "delay_s": 0}
    sortie, _ = flown(tmp_path / "out", sensor, PointSource("ground_temp"), SENSOR, reading)
    x_m = np.broadcast_arrays(*sortie.site.grid.centres())[0]
    errors = (sortie.surveyor.estimate()[0] - (10 + x_m / 2))[sortie.site.inside]
    assert np.abs(errors).mean() < 0.6
