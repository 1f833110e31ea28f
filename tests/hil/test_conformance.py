"""Every test here runs against the built-in autopilot and, where it is installed, against PX4 itself."""

import math
import struct
from contextlib import ExitStack

import numpy as np
import pytest

from overfly.errors import InputError
from overfly_hil.autopilot.airframe import Origin
from overfly_hil.autopilot.commander import Mode
from overfly_hil.autopilot.params import DEFAULTS
from overfly_hil.autopilot.wire import Event, payload
from overfly_hil.px4 import find_px4
from support.px4_recordings import mav
from support.px4_rig import NAN, RETURN, builtin_rig, px4_rig, speed_item

ACCEPTED, REJECTED, UNSUPPORTED, FAILED = 0, 1, 3, 4
FENCE = mav.MAV_MISSION_TYPE_FENCE


@pytest.fixture(params=["builtin", pytest.param("px4", marks=pytest.mark.px4)])
def start(request):
    if request.param == "px4":
        try:
            find_px4()
        except InputError as error:
            pytest.skip(str(error))
    rig = px4_rig if request.param == "px4" else builtin_rig
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(rig(**options)).boot()


@pytest.fixture
def rig(start):
    return start()


@pytest.fixture
def cruising(rig):
    rig.launch([rig.waypoint(300, 0, 10, hold_s=15), RETURN])
    rig.until(lambda: rig.position[0] > 20)
    return rig


def opaque_id(message):
    return struct.unpack_from("<I", payload(message), 4 if message.get_type() == "MISSION_ACK" else 5)[0]


def near(a, b, tolerance_m):
    return math.dist(a, b) < tolerance_m


def test_it_boots_in_hold_as_a_simulated_px4_quadrotor(rig):
    heartbeat = rig.wait("HEARTBEAT")
    assert (heartbeat.type, heartbeat.autopilot, heartbeat.base_mode) == (2, mav.MAV_AUTOPILOT_PX4, 29)
    assert rig.mode is Mode.HOLD
    assert rig.command(mav.MAV_CMD_REQUEST_MESSAGE, mav.MAVLINK_MSG_ID_AUTOPILOT_VERSION) == ACCEPTED
    rig.until(lambda: "AUTOPILOT_VERSION" in rig.latest)
    assert rig.latest["AUTOPILOT_VERSION"].flight_sw_version >> 16 >= 0x010F
    rig.mav.timesync_send(0, 12345)
    assert rig.wait("TIMESYNC", ts1=12345).tc1 / 1e9 == pytest.approx(rig.time_s, abs=1)
    assert rig.command(mav.MAV_CMD_DO_PAUSE_CONTINUE) == UNSUPPORTED


def test_every_built_in_parameter_has_px4s_type_and_default(rig):

    set_by_the_launcher = {"COM_DL_LOSS_T", "COM_RC_LOSS_T", "MAV_SYS_ID"}
    expected = {name: value for name, value in DEFAULTS.items() if name not in set_by_the_launcher}
    found = {name: rig.get(name) for name in expected}
    assert found == pytest.approx(expected)
    assert [type(value) for value in found.values()] == [type(value) for value in expected.values()]


def test_parameters_are_bit_cast_and_typed(rig):
    rig.ask("param_set", b"COM_FLT_TIME_MAX", 12.0, mav.MAV_PARAM_TYPE_INT32)
    rig.sleep(1)
    assert rig.get("COM_FLT_TIME_MAX") == 1094713344
    rig.ask("param_set", b"GF_ACTION", 1.0, mav.MAV_PARAM_TYPE_REAL32)
    rig.sleep(1)
    assert rig.get("GF_ACTION") == 2
    rig.ask("param_request_read", b"NO_SUCH_THING", -1)
    assert rig.wait("PARAM_ERROR").error == 1


def test_message_intervals(rig):
    assert (
        rig.command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, mav.MAVLINK_MSG_ID_GLOBAL_POSITION_INT, 250_000)
        == ACCEPTED
    )
    stamps = [rig.wait("GLOBAL_POSITION_INT").time_boot_ms for _ in range(10)]
    assert np.diff(stamps[1:]).mean() == pytest.approx(250, abs=10)
    for refused in (mav.MAVLINK_MSG_ID_HEARTBEAT, mav.MAVLINK_MSG_ID_MISSION_CURRENT, 54321):
        assert rig.command(mav.MAV_CMD_SET_MESSAGE_INTERVAL, refused, 100_000) == FAILED


def test_a_mission_comes_back_as_it_was_sent_under_the_same_id(rig):
    items = [rig.waypoint(30, 0, 10, 2, 5, 90), speed_item(4), rig.waypoint(30, 20, 15, yaw_deg=0), RETURN]
    checksum = opaque_id(rig.upload(items))
    count, back = rig.download()
    fields = ("frame", "command", "param1", "param2", "param3", "param4", "x", "y", "z")
    for sent, item in zip(items, back, strict=True):
        assert [getattr(item, name) for name in fields] == pytest.approx(sent, abs=1e-3)
    rig.sleep(2.5)
    assert checksum == opaque_id(count) == rig.stored_ids[0] == 1324117717
    rig.ask("mission_clear_all", 0)
    assert rig.wait("MISSION_ACK").type == ACCEPTED
    rig.sleep(2.5)
    assert (rig.stored_ids[0], rig.latest["MISSION_CURRENT"].total) == (0, 65535)


def test_an_upload_is_retried_keeps_others_out_and_times_out(rig):
    items = [rig.waypoint(30, 0, 10), rig.waypoint(30, 20, 10), RETURN]
    rig.ask("mission_count", 3, 0)
    rig.wait("MISSION_REQUEST_INT", seq=0)
    rig.send_item(items, 0)
    assert all(rig.wait("MISSION_REQUEST_INT", seq=1, timeout_s=1) for _ in range(3))
    assert rig.ground.upload(items).type == mav.MAV_MISSION_ERROR
    assert rig.upload(items).type == mav.MAV_MISSION_ERROR
    rig.sleep(6)
    assert rig.download()[0].count == 0
    assert rig.upload(items).type == ACCEPTED
    rig.send_item(items, 2)
    assert rig.wait("MISSION_ACK").type == ACCEPTED


def test_a_cancelled_upload_frees_the_link_at_once(rig):
    items = [rig.waypoint(30, 0, 10), RETURN]
    rig.ask("mission_count", 2, 0)
    rig.wait("MISSION_REQUEST_INT")
    rig.send_item(items, 0)
    rig.wait("MISSION_REQUEST_INT", seq=1)
    rig.ask("mission_ack", mav.MAV_MISSION_OPERATION_CANCELLED, 0)
    rig.sleep(0.5)
    assert rig.ground.upload(items).type == ACCEPTED


def test_bad_items_are_refused(rig):
    assert rig.upload([(1, *rig.waypoint(1, 1, 10)[1:])]).type == mav.MAV_MISSION_UNSUPPORTED_FRAME
    assert rig.upload([(6, *RETURN[1:])]).type == mav.MAV_MISSION_UNSUPPORTED
    assert rig.upload(rig.fence((0, 0), (1, 0), (1, 1))).type == mav.MAV_MISSION_ERROR


@pytest.mark.parametrize(
    "origin", [Origin(-33.9, -70.6, 3200), Origin(31.5, 35.45, -400)], ids=["andes", "dead sea"]
)
def test_it_flies_holds_returns_lands_and_disarms(start, origin):
    rig = start(origin=origin)
    rig.launch([rig.waypoint(30, 20, 15, hold_s=5), RETURN])
    assert rig.command(mav.MAV_CMD_COMPONENT_ARM_DISARM, 0) == REJECTED
    rig.until(lambda: near(rig.position, (30, 20, 15), 2))
    assert rig.latest["GLOBAL_POSITION_INT"].alt / 1000 == pytest.approx(origin.alt_amsl_m + 15, abs=2.5)
    assert rig.until(lambda: rig.mode is Mode.RETURN) == pytest.approx(5, abs=1.5)
    assert rig.intended is Mode.RETURN
    assert rig.until(lambda: rig.position[2] < 2) == pytest.approx(42, abs=2.5)
    assert rig.until(lambda: not rig.armed) > 5
    assert max(row[3] for row in rig.track) == pytest.approx(30, abs=1)
    assert near(rig.position[:2], (0, 0), 1.5)
    assert rig.mode in (Mode.MISSION, Mode.HOLD)


def test_it_disarms_when_left_idle_and_refuses_mission_mode_without_one(rig):
    assert rig.arm() == ACCEPTED
    assert rig.set_mode(Mode.MISSION) == REJECTED
    rig.until(lambda: rig.armed)
    assert rig.until(lambda: not rig.armed) == pytest.approx(11, abs=2)


def test_mission_mode_can_be_chosen_before_there_is_a_mission_but_not_armed_in(rig):
    assert rig.set_mode(Mode.MISSION) == ACCEPTED
    rig.sleep(3)
    assert (rig.mode, rig.ready) == (Mode.MISSION, False)
    assert rig.arm() == REJECTED


def test_a_winding_route_takes_its_time(rig):
    corners = [(40, 0), (40, 25), (10, 40), (60, 55), (65, 20), (90, 45), (90, 80)]
    rig.launch([rig.waypoint(x, y, 10, radius_m=5) for x, y in corners])
    assert rig.until(lambda: rig.mode is Mode.HOLD, 90) == pytest.approx(71, rel=0.05)
    assert rig.intended is Mode.HOLD
    assert np.abs(np.array(rig.track)[-600:, 3] - 10).max() < 0.8
    rig.sleep(6)
    assert near(rig.position, (90, 80, 10), 1.5)


def test_a_replacement_with_the_same_first_point_does_not_slow_it(cruising):
    rig, mark = cruising, len(cruising.track)
    for step in range(5):
        rig.upload([rig.waypoint(300, 0, 10), rig.waypoint(300, 20 + step, 10, hold_s=15), RETURN])
        rig.sleep(2)
    assert min(row[4] for row in rig.track[mark:]) > 3.5
    assert rig.mode is Mode.MISSION


@pytest.mark.parametrize(("nudge_m", "slows"), [(0, True), (0.01, False)])
def test_a_replacement_keeps_the_old_corner_speed_unless_its_first_point_moves(cruising, nudge_m, slows):
    rig = cruising
    for height_m, after in ((10, (70, 1)), (10 + nudge_m, (160, 0))):
        rig.upload([rig.waypoint(100, 0, height_m, radius_m=5), rig.waypoint(*after, 10, hold_s=15), RETURN])
        rig.sleep(1)
    rig.until(lambda: rig.position[0] > 90)
    mark = len(rig.track)
    rig.until(lambda: rig.position[0] > 105)
    assert (min(row[4] for row in rig.track[mark:]) < 3.5) == slows


@pytest.mark.parametrize("first", [[], [speed_item(5)]], ids=["plain", "after a speed"])
def test_a_replacement_turns_without_stopping(cruising, first):
    rig, mark = cruising, len(cruising.track)
    rig.upload([*first, rig.waypoint(200, 100, 10, hold_s=15), RETURN])
    rig.sleep(6)
    assert min(row[4] for row in rig.track[mark:]) > 3.3
    assert near(rig.target, (200, 100), 0.1)


def test_a_replacement_without_a_current_item_keeps_the_index(cruising):
    rig = cruising
    rig.upload([rig.waypoint(0, 50, 10), rig.waypoint(100, 50, 10), RETURN], current=None)
    rig.sleep(1)
    assert near(rig.target, (100, 50), 0.1)


def test_an_identical_upload_does_not_restart_the_hold(rig):
    rig.launch([rig.waypoint(0, 0, 10, hold_s=30), RETURN])
    items = [rig.waypoint(0, 0, 10, hold_s=10), RETURN]
    rig.upload(items)
    rig.sleep(6)
    rig.upload(items)
    assert rig.until(lambda: rig.mode is Mode.RETURN) == pytest.approx(4, abs=1.5)


def test_a_speed_outlasts_uploads_but_not_a_change_of_mode(rig):
    rig.launch([speed_item(2), rig.waypoint(300, 0, 10), RETURN])
    rig.sleep(12)
    assert rig.speed_mps == pytest.approx(2, abs=0.6)
    assert rig.command(mav.MAV_CMD_DO_CHANGE_SPEED, 1, 3, -1) == ACCEPTED
    rig.sleep(1)
    rig.upload([rig.waypoint(301, 0, 10), RETURN])
    rig.sleep(10)
    assert rig.speed_mps == pytest.approx(3, abs=0.6)
    rig.ground.set_mode(Mode.HOLD)
    rig.sleep(3)
    rig.ground.set_mode(Mode.MISSION)
    rig.sleep(18)
    assert rig.speed_mps == pytest.approx(5, abs=0.7)


@pytest.mark.parametrize("mode", [Mode.HOLD, Mode.RETURN, Mode.LAND])
def test_an_upload_does_not_undo_the_pilots_mode(cruising, mode):
    rig = cruising
    assert rig.ground.set_mode(mode) == ACCEPTED
    rig.sleep(1)
    assert rig.upload([rig.waypoint(50, 50, 20, hold_s=15), RETURN]).type == ACCEPTED
    rig.sleep(3)
    assert (rig.mode, rig.intended, rig.failsafe) == (mode, mode, False)
    assert rig.ground.set_mode(Mode.MISSION) == ACCEPTED
    rig.until(lambda: near(rig.target, (50, 50), 0.1), 15)
    assert rig.position[2] > 19


def test_pause_brakes_and_holds(cruising):
    rig, east_m = cruising, cruising.position[0]
    assert rig.ground.command(mav.MAV_CMD_DO_REPOSITION, -1, 1, 0, NAN, NAN, NAN, NAN) == ACCEPTED
    rig.sleep(10)
    assert rig.mode is Mode.HOLD
    assert rig.position[0] - east_m == pytest.approx(7, abs=3)


def test_moving_the_sticks_takes_over(cruising):
    rig = cruising
    rig.sticks = (0, 0, 500)
    rig.sleep(3)
    assert rig.mode is Mode.MISSION
    rig.sticks = (600, 0, 500)
    assert rig.until(lambda: rig.mode is Mode.POSITION) < 1
    rig.sleep(1)
    assert Event.STICK_TAKEOVER in rig.events


def test_the_ground_station_has_its_own_link(cruising):
    rig = cruising
    rig.ground.beating = True
    rig.sleep(2)
    ours = rig.stored_ids[0]
    rig.latest.pop("MISSION_ACK")
    theirs = opaque_id(rig.ground.upload([rig.waypoint(0, 80, 10), RETURN]))
    rig.mav.statustext_send(mav.MAV_SEVERITY_INFO, b"hello")
    rig.sleep(2.5)
    assert "MISSION_ACK" not in rig.latest

    assert rig.stored_ids[0] == theirs != ours
    assert near(rig.target, (0, 80), 0.1)
    assert {message.get_type() for message in rig.foreign} == {"HEARTBEAT"}
    assert "hello" in [getattr(message, "text", "") for message in rig.ground.foreign]


def test_a_mission_outside_the_fence_is_acknowledged_and_dropped(rig):
    fence = rig.fence((-50, -50), (200, -50), (200, 50), (-50, 50))
    checksum = opaque_id(rig.upload(fence, kind=FENCE))
    assert [(item.x, item.y, item.param1) for item in rig.download(FENCE)[1]] == [(*i[6:8], 4) for i in fence]
    rig.launch([rig.waypoint(150, 0, 10), RETURN])
    rig.until(lambda: rig.position[0] > 20)
    assert rig.stored_ids[1] == checksum
    assert rig.upload([rig.waypoint(150, 80, 10), RETURN]).type == ACCEPTED
    rig.sleep(3)
    assert (rig.mode, rig.intended, rig.failsafe) == (Mode.HOLD, Mode.HOLD, False)
    assert rig.latest["MISSION_CURRENT"].mission_state == 1
    assert Event.WAYPOINT_OUTSIDE_FENCE in rig.events
    assert rig.set_mode(Mode.MISSION) == REJECTED


def test_a_new_fence_drops_the_mission_that_it_cuts(cruising):
    rig = cruising
    rig.ground.upload(rig.fence((-50, -50), (200, -50), (200, 50), (-50, 50)), kind=FENCE)
    rig.sleep(3)
    assert (rig.mode, rig.failsafe, rig.latest["MISSION_CURRENT"].mission_state) == (Mode.HOLD, False, 1)


def test_a_leg_through_an_exclusion_zone_is_flown_until_it_breaches(rig):
    rig.upload(
        [rig.waypoint(60, 0, 0, hold_s=20, command=mav.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION)], kind=FENCE
    )
    rig.launch([rig.waypoint(120, 0, 10), RETURN])
    rig.until(lambda: rig.failsafe)
    rig.sleep(12)
    assert (rig.mode, rig.intended) == (Mode.HOLD, Mode.MISSION)
    assert max(row[1] for row in rig.track) == pytest.approx(47.5, abs=2.5)
    assert rig.position[0] == pytest.approx(40.5, abs=2)


def test_a_low_battery_holds_returns_and_lands_whatever_is_uploaded(start):
    rig = start(battery_s=60, params={"BAT_LOW_THR": 0.5, "BAT_CRIT_THR": 0.4, "BAT_EMERGEN_THR": 0.1})
    rig.launch([rig.waypoint(300, 0, 10), RETURN])
    rig.until(lambda: rig.mode is not Mode.MISSION)
    assert (rig.mode, rig.intended) == (Mode.HOLD, Mode.MISSION)
    assert rig.latest["SYS_STATUS"].battery_remaining == pytest.approx(39, abs=3)
    assert rig.until(lambda: rig.mode is Mode.RETURN) == pytest.approx(5, abs=0.7)
    rig.upload([rig.waypoint(200, 0, 10), RETURN])
    rig.sleep(2)
    assert (rig.mode, rig.failsafe) == (Mode.RETURN, True)
    rig.until(lambda: rig.mode is not Mode.RETURN)
    assert rig.mode is Mode.LAND
    assert Event.BATTERY_LOW in rig.events
    rig.set_mode(Mode.MISSION)
    rig.sleep(3)
    assert (rig.mode, rig.failsafe) == (Mode.MISSION, False)


def test_without_gps_it_descends_and_with_it_back_it_resumes_the_mission(rig):
    rig.launch([rig.waypoint(300, 0, 30), RETURN], height_m=30)
    rig.sleep(5)
    rig.ground.set("SIM_GPS_USED", 0)
    assert rig.until(lambda: rig.mode is Mode.LAND) == pytest.approx(5.2, abs=1)
    rig.sleep(5)
    assert rig.failsafe
    assert rig.latest["GPS_RAW_INT"].fix_type == 0
    assert not rig.latest["ESTIMATOR_STATUS"].flags & mav.ESTIMATOR_POS_HORIZ_ABS
    assert rig.position[2] == pytest.approx(26, abs=2)
    rig.ground.set("SIM_GPS_USED", 10)
    rig.sleep(6)
    assert (rig.mode, rig.intended, rig.failsafe) == (Mode.MISSION, Mode.MISSION, False)


def test_the_flight_time_limit_returns(start):
    rig = start(params={"COM_FLT_TIME_MAX": 30})
    rig.launch([rig.waypoint(300, 0, 10), RETURN])
    assert rig.until(lambda: rig.mode is Mode.HOLD) == pytest.approx(20, abs=2.5)
    assert rig.until(lambda: rig.mode is Mode.RETURN) == pytest.approx(5, abs=0.7)


def test_it_leans_into_the_wind(start):
    rig = start(params={"SIH_WIND_E": 4.0})
    rig.launch([rig.waypoint(0, 0, 10, hold_s=60), RETURN])
    rig.sleep(15)
    assert math.degrees(rig.latest["ATTITUDE"].roll) == pytest.approx(22, abs=4)
    assert near(rig.position, (0, 0, 10), 1.5)


def test_a_silent_companion_changes_nothing(cruising):
    cruising.beating = False
    cruising.until(lambda: Event.COMPANION_LOST in cruising.events, 10)
    assert (cruising.mode, cruising.failsafe) == (Mode.MISSION, False)
