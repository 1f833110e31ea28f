"""The link, fed with real PX4 traffic and with made-up neighbours."""

import math
import random

import pytest
from pymavlink import mavutil

from overfly.autopilot import events
from overfly.autopilot.history import History
from overfly.autopilot.link import Link
from overfly.autopilot.timesync import TimeSync
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import Framer, mavlink
from overfly.mission.geodesy import LocalFrame

FRAME = LocalFrame(47.397742, 8.545594)


class Bench:
    def __init__(self):
        self.now_s = 0.0
        self.link = Link(FRAME, lambda: self.now_s)

    def hear(self, message, system=1, component=1):
        self.link.receive(message.pack(mavlink.MAVLink(None, system, component)))

    def sent(self):
        data, self.link.outgoing = b"".join(self.link.outgoing), []
        return [message for *_, message in Framer().feed(data)]


def heartbeat(kind=2, autopilot=mavlink.MAV_AUTOPILOT_PX4, armed=False):
    return mavlink.MAVLink_heartbeat_message(kind, autopilot, 128 * armed, 0, 3, 3)


def attitude(boot_s):
    return mavlink.MAVLink_attitude_message(round(boot_s * 1000), 0, 0, 0, 0, 0, 0)


@pytest.fixture
def bench():
    bench = Bench()
    bench.hear(heartbeat())
    bench.now_s = 2
    bench.link.tick()
    bench.hear(heartbeat())
    bench.sent()
    return bench


def recorded(shared, name):
    (path,) = (shared / "px4").glob(f"{name}-*.tlog")
    log = mavutil.mavlink_connection(str(path), dialect="all")
    messages = list(iter(log.recv_msg, None))
    log.close()
    return [
        (m._timestamp, bytes(m.data if m.get_type().startswith("UNKNOWN") else m.get_msgbuf()))
        for m in messages
    ]


def replay(shared, name):
    """Yields the link after each recorded packet."""
    bench = Bench()
    for bench.now_s, packet in recorded(shared, name):
        bench.link.receive(packet)
        bench.link.tick()
        yield bench.link


def test_it_follows_a_recorded_rolling_mission(shared):
    modes, ids, heights, targets = [], set(), [], set()
    for link in replay(shared, "21"):
        vehicle = link.vehicle
        if vehicle.armed and vehicle.mode not in modes:
            modes.append(vehicle.mode)
        ids.add(vehicle.mission_id)
        heights.append(vehicle.position[2] if vehicle.position else 0)
        targets.add(vehicle.target and (round(vehicle.target[0]), round(vehicle.target[1])))
    assert (modes[0], modes[-1]) == (Mode.MISSION, Mode.RETURN)
    assert len(ids - {None, 0}) == 9
    assert max(heights) == pytest.approx(30, abs=1)
    assert targets >= {(0, 30), (8, 30), (28, 40), (61, 15)}
    assert math.hypot(*vehicle.home_xy) < 1
    assert vehicle.airborne is False


@pytest.mark.parametrize(
    ("name", "words"), [("19", "the battery is low"), ("18", "a waypoint is outside the fence")]
)
def test_recorded_failsafes_are_seen_and_put_into_words(shared, name, words):
    said, failsafe = set(), False
    for link in replay(shared, name):
        said.update(link.events)
        failsafe |= link.vehicle.failsafe
    assert failsafe
    assert words in said


def test_a_recorded_loss_of_gps_leaves_it_unlocated_though_positions_come(shared):
    located = [
        link.vehicle.located(link.vehicle.pose_s) for link in replay(shared, "20") if link.vehicle.airborne
    ]
    assert located[0]
    assert not all(located)


def test_event_ids_are_those_that_px4_sends():
    assert events.event_id("commander_arm_denied_resolve_failures") == 16910493
    assert events.event_id("navigator_mis_geofence_violation") == 19608877


@pytest.mark.parametrize(
    ("sent", "word"), [(0x151F706, "compass"), (0x18FC3CD, "barometer"), (0x1C2DC72, "failsafe")]
)
def test_the_events_of_a_landing_after_sensors_time_out_have_words(sent, word):
    assert word in events.WORDS[sent]


def test_framing_is_the_same_whole_or_piecemeal_and_loses_only_what_is_garbled(shared):
    packets = [packet for _, packet in recorded(shared, "21")][:2000]
    chance, framer, stream = random.Random(0), Framer(), b"".join(packets)
    pieces = [found for at in range(0, len(stream), 7) for found in framer.feed(stream[at : at + 7])]
    assert [bytes(message.get_msgbuf()) for *_, message in pieces] == packets

    garbled = [
        bytes([p[0], chance.randrange(256)]) + p[2:] if i % 10 == 0 else p for i, p in enumerate(packets)
    ]
    found = {bytes(message.get_msgbuf()) for *_, message in Framer().feed(b"".join(garbled))}
    assert sum(packet not in found for i, packet in enumerate(packets) if i % 10) < 20


def test_it_keeps_to_its_own_vehicle_among_others():
    bench = Bench()
    bench.hear(heartbeat(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID), 255, 190)
    bench.hear(heartbeat(armed=True), 2)
    for _ in range(2):
        bench.hear(heartbeat(), 7)
        bench.hear(attitude(1), 7)
        bench.hear(heartbeat(armed=True), 2)
        bench.hear(heartbeat(mavlink.MAV_TYPE_GIMBAL, armed=True), 7, mavlink.MAV_COMP_ID_GIMBAL)
        bench.hear(attitude(1), 7)
        bench.now_s += 2
        bench.link.tick()
    assert bench.link.connected
    assert not bench.link.vehicle.armed
    assert {(m.get_srcSystem(), m.get_srcComponent()) for m in bench.sent()} == {(7, 191)}


def test_it_tells_silence_from_noise_from_no_autopilot():
    bench = Bench()
    assert "nothing" in bench.link.silence
    bench.link.receive(random.Random(0).randbytes(5000))
    assert "baud" in bench.link.silence
    for _ in range(20):
        bench.hear(heartbeat(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID), 255, 190)
    assert "no autopilot" in bench.link.silence


def test_a_parameter_is_asked_for_again_and_at_last_given_up(bench):
    bench.link.read_parameter("GF_ACTION")
    for _ in range(20):
        bench.now_s += 0.5
        bench.hear(heartbeat())
        bench.link.tick()
    assert 5 < sum(m.get_type() == "PARAM_REQUEST_READ" for m in bench.sent()) < 20
    assert bench.link.vehicle.parameters == {"GF_ACTION": None}


def test_an_integer_parameter_is_read_from_its_bytes(bench):
    bench.link.read_parameter("GF_ACTION")
    bench.hear(mavlink.MAVLink_param_value_message(b"GF_ACTION", 1.4e-44, mavlink.MAV_PARAM_TYPE_INT32, 1, 0))
    assert bench.link.vehicle.parameters == {"GF_ACTION": 10}


def test_a_reboot_voids_what_was_known_but_a_late_packet_does_not(bench):
    vehicle = bench.link.vehicle
    bench.hear(attitude(100))
    bench.hear(attitude(99))
    assert bench.link.vehicle is vehicle
    bench.hear(attitude(1))
    assert bench.link.vehicle is not vehicle
    assert bench.link.reboots == 1


def test_what_was_heard_while_choosing_a_vehicle_is_kept_and_is_that_vehicles():
    bench = Bench()
    for system, percent in ((1, 80), (1, 79), (2, 20)):
        bench.hear(heartbeat(), system)
        bench.hear(mavlink.MAVLink_sys_status_message(*[0] * 6, percent, *[0] * 6), system)
    bench.now_s = 1.3
    bench.link.tick()
    assert (bench.link.connected, bench.link.vehicle.battery_percent) == (True, 79)


def test_a_fast_stream_is_turned_off_once(bench):
    bench.now_s += 0.5  # the first request, which the fixture took, is sent again
    bench.link.tick()
    for _ in range(30):
        bench.hear(mavlink.MAVLink_timesync_message(0, 1))
        bench.hear(mavlink.MAVLink_command_ack_message(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0))
        bench.link.tick()
    rates = [(m.param1, m.param2) for m in bench.sent() if m.get_type() == "COMMAND_LONG"]
    assert rates.count((mavlink.MAVLINK_MSG_ID_TIMESYNC, -1)) == 1
    assert (mavlink.MAVLINK_MSG_ID_ATTITUDE, 1e5) in rates


def test_slow_round_trips_do_not_move_the_clock():
    sync, chance = TimeSync(), random.Random(0)
    for second in range(20):
        sync.next_round()
        up_s, down_s = 0.01 + chance.random() * (second % 3), 0.01 + chance.random() * (second % 2)
        sync.answered(second, second + up_s - 50, second + up_s + down_s)
    assert sync.offset_s == pytest.approx(50, abs=1e-6)


def test_history_turns_the_short_way_and_does_not_bridge_gaps():
    history = History(angles=True)
    for time_s, yaw in ((0.0, 3.1), (0.1, -3.1), (0.05, 0), (2.0, 0)):
        history.add(time_s, (0, 0, yaw))
    assert history.at(0.05)[2] == pytest.approx(math.pi)
    assert history.at(1.0) is history.at(2.1) is history.at(-1) is None
