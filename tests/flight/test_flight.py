"""Whole flights on the built-in autopilot: what the aircraft did, and what overfly sent."""

import json
import math

import numpy as np
import pytest
from pymavlink import mavutil

from overfly.autopilot.items import FENCE, Item
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly.flight import rolling
from overfly.flight.recorder import Recorder
from overfly.planners.coverage import Coverage
from support.flight import HOME, POND, ROWS, Killed, Rig, fixed
from support.mission import FRAME

BEHIND_POND = [(20, 70, 10), (80, 70, 10), *[(x, y, 10) for x in (80, 90, 100, 110) for y in (60, 40, 50)]]


def place(command, x, y, height=0, **fields):
    lat_deg, lon_deg = FRAME.to_latlon(x, y)
    return Item(6, command, x=round(lat_deg * 1e7), y=round(lon_deg * 1e7), z=height, **fields)


def pilots_mission():
    return [place(16, 60, 70, 20, current=1), place(16, 100, 70, 20), Item(2, 20)]


def fence(*corners):
    return [place(5001, x, y, param1=len(corners)) for x, y in corners]


def commands(rig, since_s=-math.inf):
    return {m.command for time_s, m in rig.sent if m.get_type() == "COMMAND_LONG" and time_s > since_s}


def uploads_between(rig, start_s, end_s):
    return [
        t for kind in ("MISSION_COUNT", "MISSION_ITEM_INT") for t in rig.times_of(kind) if start_s < t < end_s
    ]


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    rig = Rig(tmp_path_factory.mktemp("plain"))
    rig.upload(pilots_mission())
    rig.outcome = rig.fly()
    return rig


def test_it_flies_the_route_with_few_uploads_and_lands(plain):
    plain.assert_safe()
    assert plain.outcome.end_reason == "survey complete"
    assert max(plain.miss_m(point) for point in ROWS) < 3
    assert plain.outcome.counts["uploads"] <= 5
    assert plain.outcome.flight_time_s == pytest.approx(plain.flight_s, abs=2)
    assert plain.outcome.counts["frames"] > 150


def test_it_never_writes_a_parameter_or_commands_anything_in_flight(plain):
    assert not plain.times_of("PARAM_SET")
    assert not commands(plain, plain.takeoff_s)
    assert {(m.get_srcSystem(), m.get_srcComponent()) for _, m in plain.sent} == {(1, 191)}
    assert np.diff(plain.times_of("HEARTBEAT")).max() < 1.1


def test_the_stored_mission_is_saved(plain):
    (saved,) = plain.out.glob("*.plan")
    assert [item["command"] for item in json.loads(saved.read_text())["mission"]["items"]] == [16, 16, 20]


def test_the_tlog_has_both_directions_on_the_autopilots_utc(plain):
    log = mavutil.mavlink_connection(str(plain.out / "flight.tlog"))
    messages = list(iter(log.recv_msg, None))
    log.close()
    stamps_s = np.array([m._timestamp for m in messages])
    assert {m.get_srcComponent() for m in messages} >= {1, 191}
    assert (np.diff(stamps_s) >= 0).all()
    clock = [m for m in messages if m.get_type() == "SYSTEM_TIME"]
    assert max(abs(m._timestamp - m.time_unix_usec / 1e6) for m in clock) < 0.2
    assert len(messages) / np.ptp(stamps_s) < 50
    assert sum(len(m.get_msgbuf()) + 13 for m in messages) / np.ptp(stamps_s) < 5760 / 2


def test_rolling_takes_the_same_time_as_one_upload(plain, rig, monkeypatch):
    monkeypatch.setattr(rolling, "WINDOW", 100)
    assert rig.fly().counts["uploads"] <= 2
    assert plain.flight_s == pytest.approx(rig.flight_s, abs=1.0)


def test_close_waypoints_are_rolled_without_stopping_or_turning_back(rig):
    route = [(x, 40 + 3 * math.sin(x / 15), 10) for x in range(12, 115, 3)]
    rig.fly(fixed(route))
    track = np.array(rig.track)
    row = track[(track[:, 1] > 20) & (track[:, 1] < 105) & (track[:, 3] < 11)]
    assert (np.diff(row[:, 1]) / np.diff(row[:, 0])).min() > 1


@pytest.mark.parametrize(("seed", "speed_mps"), [(11, 5), (3, 8)])
def test_a_planner_that_keeps_changing_its_mind_is_followed_safely(tmp_path, seed, speed_mps):
    class Fickle:
        def __init__(self, task):
            self.airspace, self.random = task.airspace, np.random.default_rng(seed)

        def plan(self, view, situation):
            route = list(situation.ahead[: situation.committed])
            for _ in range(3):
                goal = self.airspace.nearest(self.random.uniform((-20, -20), (140, 100)))
                start, height_m = route[-1] if route else situation.position, self.random.uniform(10, 16)
                route += [(*xy, height_m) for xy in self.airspace.path(start, goal)]
            return np.array(route)

    rig = Rig(tmp_path, keep_out=POND, budget_s=400, speed_mps=speed_mps)
    outcome = rig.fly(Fickle)
    rig.assert_safe()
    assert outcome.end_reason == "budget"
    assert "plans_rejected" not in outcome.counts


@pytest.mark.parametrize(
    "autopilot",
    [{}, {"wind_mps": (6, 0)}, {"params": {"RTL_RETURN_ALT": 39, "MPC_XY_CRUISE": 2, "MPC_ACC_HOR": 1}}],
)
def test_the_budget_cuts_the_route_and_is_nearly_used(tmp_path, autopilot):
    rig = Rig(tmp_path, budget_s=170, autopilot=autopilot)
    assert rig.fly().end_reason == "budget"
    rig.assert_safe()
    assert rig.flight_s > 140


def test_it_lands_above_the_battery_reserve(tmp_path):
    rig = Rig(tmp_path, autopilot={"battery_s": 220})
    assert rig.fly().end_reason == "battery"
    rig.assert_safe()
    assert 0.15 < 1 - rig.flight_s / 220 < 0.3


def test_an_empty_route_takes_off_and_lands(rig):
    assert rig.fly(fixed([])).end_reason == "survey complete"
    rig.assert_safe()


def test_without_arm_it_waits_for_the_pilot(rig):
    def pilot(message):
        if message.get_type() == "HEARTBEAT" and rig.now() > 30 and rig.takeoff_s is None:
            rig.select(Mode.MISSION)
            rig.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)

    rig.on_send = pilot
    assert rig.fly(fixed(ROWS[:2]), arm=False).end_reason == "survey complete"
    assert rig.takeoff_s > 30
    assert commands(rig) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE}


@pytest.mark.parametrize(
    ("autopilot", "words"),
    [({"simulating": False}, "simulating"), ({"params": {"COM_LOW_BAT_ACT": 0}}, "COM_LOW_BAT_ACT")],
)
def test_a_refusal_uploads_nothing(tmp_path, autopilot, words):
    rig = Rig(tmp_path, autopilot=autopilot)
    with pytest.raises(OverflyError, match=words):
        rig.fly()
    assert not rig.times_of("MISSION_COUNT")
    assert not rig.autopilot.armed


def test_a_silent_link_is_reported(rig):
    rig.loss = 1
    with pytest.raises(OverflyError, match="nothing arrives"):
        rig.fly()


def test_a_mission_uploaded_over_ours_on_the_ground_is_left_alone(rig):
    rig.on_send = lambda message: "ready" in getattr(message, "text", "") and rig.upload(pilots_mission())
    with pytest.raises(OverflyError, match="another mission"):
        rig.fly(arm=False)
    assert len(rig.times_of("MISSION_COUNT")) == 1


@pytest.mark.parametrize("mode", [Mode.HOLD, Mode.RETURN, Mode.LAND])
def test_a_takeover_in_mid_upload_stops_it_until_the_pilot_hands_back(rig, mode):
    taken_s = []

    def pilot(message):
        if rig.takeoff_s and not taken_s and message.get_type() == "MISSION_ITEM_INT" and message.seq == 2:
            taken_s.append(rig.now() - rig.takeoff_s)
            rig.select(mode)
            rig.at(taken_s[0] + 6, lambda: rig.select(Mode.MISSION))

    rig.on_send = pilot
    outcome = rig.fly()
    assert not uploads_between(rig, taken_s[0] + 0.2, taken_s[0] + 6)
    assert outcome.counts["uploads_abandoned"] == outcome.counts["takeovers"] == 1
    assert outcome.end_reason == "survey complete"
    assert max(rig.miss_m(point) for point in ROWS) < 3
    assert not commands(rig, rig.takeoff_s)


def test_the_pilots_return_is_left_alone(rig):
    rig.at(30, lambda: rig.select(Mode.RETURN))
    assert rig.fly().end_reason == "pilot took over"
    assert not uploads_between(rig, 30, math.inf)


@pytest.mark.parametrize("just_before", ["HEARTBEAT", "MISSION_COUNT"])
def test_the_pilots_mission_is_flown_and_never_replaced(rig, just_before):
    def pilot(message):
        if message.get_type() == just_before:
            rig.on_send = lambda message: None
            rig.upload(pilots_mission())

    rig.at(30, lambda: setattr(rig, "on_send", pilot))
    rig.fly()
    assert rig.miss_m((100, 70, 20)) < 3
    assert "not my mission" in rig.told


def test_handed_back_behind_a_keep_out_it_goes_round(tmp_path):
    rig = Rig(tmp_path, keep_out=POND)
    lat_deg, lon_deg = FRAME.to_latlon(12, 38)
    goto = (
        1,
        1,
        0,
        mavlink.MAV_CMD_DO_REPOSITION,
        0,
        0,
        -1,
        1,
        0,
        math.nan,
        int(lat_deg * 1e7),
        int(lon_deg * 1e7),
        498,
    )
    rig.at(38, lambda: rig.ground(mavlink.MAVLink_command_int_message(*goto)))
    rig.at(66, lambda: rig.select(Mode.MISSION))
    rig.fly(fixed([(110, 8, 10), (110, 38, 10), (110, 70, 10)]))
    rig.assert_safe(since_s=66)
    assert rig.miss_m((12, 38, 10)) < 3
    assert rig.miss_m((110, 70, 10)) < 3


def test_a_failsafe_is_left_alone(rig):
    rig.at(30, lambda: rig.autopilot.params.update(COM_FLT_TIME_MAX=30))
    assert rig.fly().end_reason == "failsafe"
    assert not uploads_between(rig, 31, math.inf)


def test_a_reboot_in_the_air_ends_the_flight_without_arming(rig):
    rig.at(30, rig.autopilot.reboot)
    assert rig.fly().end_reason == "autopilot rebooted"
    assert mavlink.MAV_CMD_COMPONENT_ARM_DISARM not in commands(rig, rig.takeoff_s)


def test_home_shifting_in_height_changes_nothing(rig, plain):
    rig.at(30, lambda: rig.autopilot.shift_home(3))
    assert rig.fly().end_reason == "survey complete"
    assert rig.flight_s == pytest.approx(plain.flight_s, abs=8)


def test_a_fence_moved_in_flight_is_kept(rig):
    rig.at(15, lambda: rig.upload(fence((-20, -20), (140, -20), (140, 55), (-20, 55)), FENCE))
    assert rig.fly(Coverage).end_reason == "survey complete"
    rig.assert_safe()
    assert 45 < np.array(rig.track)[:, 2].max() < 55


def test_a_bad_link_costs_little(rig, plain):
    rig.loss, rig.repeats, rig.garbling = 0.2, 0.05, 0.02
    assert rig.fly().end_reason == "survey complete"
    rig.assert_safe()
    assert max(rig.miss_m(point) for point in ROWS) < 3
    assert rig.flight_s < plain.flight_s + 10


def test_after_a_silence_it_asks_again_whether_the_vehicle_simulates(rig):
    rig.at(20, lambda: setattr(rig, "loss", 1))
    rig.at(25, lambda: rig.autopilot.params.update(SYS_AUTOSTART=4001))
    rig.at(30, lambda: setattr(rig, "loss", 0))
    rig.fly()
    assert not uploads_between(rig, 20, math.inf)
    rig.assert_safe()


def test_after_a_silence_it_carries_on(rig):
    rig.at(20, lambda: setattr(rig, "loss", 1))
    rig.at(75, lambda: setattr(rig, "loss", 0))
    assert rig.fly().end_reason == "survey complete"
    assert max(rig.miss_m(point) for point in ROWS) < 3


def test_a_link_that_never_comes_back_ends_the_run(tmp_path):
    rig = Rig(tmp_path, budget_s=200)
    rig.at(20, lambda: setattr(rig, "loss", 1))
    assert rig.fly().end_reason == "link lost"
    rig.assert_safe()


@pytest.mark.parametrize("at_s", [5, 30, 50, 70])
def test_killed_with_a_keep_out_between_it_and_home_it_gets_home_in_time(tmp_path, at_s):
    rig = Rig(tmp_path, keep_out=POND, budget_s=180)
    rig.at(at_s, rig.kill)
    with pytest.raises(Killed):
        rig.fly(fixed(BEHIND_POND))
    rig.idle()
    rig.assert_safe()


def test_restarted_in_the_air_it_takes_up_its_mission_with_the_time_spent(tmp_path):
    rig = Rig(tmp_path, budget_s=220)
    rig.at(60, rig.kill)
    with pytest.raises(Killed):
        rig.fly()
    rig.idle(5)
    outcome = rig.fly(fixed(ROWS[::-1]))
    rig.assert_safe()
    assert outcome.end_reason == "budget"
    assert outcome.flight_time_s == pytest.approx(rig.flight_s, abs=2)
    assert rig.miss_m(ROWS[-1]) < 3
    assert not commands(rig, rig.takeoff_s) & {
        mavlink.MAV_CMD_COMPONENT_ARM_DISARM,
        mavlink.MAV_CMD_DO_SET_MODE,
    }


def test_restarted_under_another_mission_it_only_records(rig):
    rig.at(20, lambda: rig.upload(pilots_mission()))
    rig.at(20, rig.kill)
    with pytest.raises(Killed):
        rig.fly()
    outcome = rig.fly()
    assert outcome.end_reason == "another mission"
    assert outcome.counts["frames"] > 10
    assert not uploads_between(rig, 20, math.inf)


def dead(image):
    return None


def broken(image):
    raise OSError("no such device")


def frozen(image):
    return np.arange(image.size, dtype=np.float32).reshape(image.shape)


def blank(image):
    return image * np.nan


@pytest.mark.parametrize("spoil", [dead, broken, frozen, blank])
def test_a_failed_camera_sends_it_home(rig, spoil):
    rig.at(15, lambda: setattr(rig.camera, "spoil", spoil))
    assert rig.fly().end_reason == "camera failed"
    rig.assert_safe()
    assert rig.flight_s < 115
    assert "camera failed" in rig.told


def test_even_ground_is_not_a_frozen_camera(rig):
    rig.camera.spoil = np.ones_like
    assert rig.fly(fixed(ROWS[:2])).end_reason == "survey complete"


def test_a_full_disk_sends_it_home(rig, monkeypatch):
    rig.at(15, lambda: monkeypatch.setattr(Recorder, "error", "the disk is full"))
    assert rig.fly().end_reason == "cannot record"
    rig.assert_safe()
    assert rig.flight_s < 100


@pytest.mark.parametrize(
    "answer", [None, [(500, 8, 10)], [(50, 8, 90)], [(math.nan, 8, 10)], [(30, 38, 10), (70, 38, 10)], [1, 2]]
)
def test_a_planner_that_goes_wrong_is_ignored(tmp_path, answer):
    class Wrong(fixed([(110, 8, 10)])):
        def plan(self, view, situation):
            if self.route is not None:
                return super().plan(view, situation)
            if answer is None:
                raise RuntimeError("a bug")
            return np.array(answer)

    rig = Rig(tmp_path, keep_out=POND)
    assert rig.fly(Wrong).end_reason == "planner failed"
    rig.assert_safe()
    assert rig.miss_m((110, 8, 10)) < 3
    assert rig.notes("fault")[0]["what"] == "planner"


def test_a_planner_that_is_wrong_from_the_start_stays_on_the_ground(rig):
    with pytest.raises(OverflyError, match="leaves the field"):
        rig.fly(fixed([(500, 8, 10)]))
    assert not rig.times_of("MISSION_COUNT")


def test_a_plan_that_fits_the_time_given_is_not_cut(tmp_path):
    ends = []

    class Exact:
        """Shortens its route to the time that it is given."""

        def __init__(self, task):
            self.motion = task.motion

        def plan(self, view, situation):
            route = situation.ahead.copy() if ends else np.array(ROWS, float)
            while len(route) > situation.committed:
                points = np.vstack([situation.position, route])
                home_s = self.motion.return_s(math.dist(route[-1, :2], HOME), 10)
                if self.motion.times(points)[-1] + home_s <= situation.time_left_s:
                    ends.append(route[-1])
                    break
                leg = points[-1] - points[-2]
                route[-1] -= 3 * leg / np.linalg.norm(leg)
                route = route[:-1] if np.linalg.norm(leg) < 6 else route
            return route

    rig = Rig(tmp_path, budget_s=220)
    rig.fly(Exact)
    rig.assert_safe()
    assert rig.miss_m(ends[-1]) < 3
