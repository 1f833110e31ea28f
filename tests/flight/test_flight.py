"""Whole flights on the built-in autopilot, and their starts. Named faults are in tests/hil."""

import json
import math
from concurrent.futures import Future

import numpy as np
import pytest
import shapely
from pymavlink import mavutil

from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly.flight import rolling
from overfly.flight.recorder import Recorder
from overfly.flight.recording import Recording
from overfly.flight.worker import Worker
from overfly_hil.autopilot.telemetry import Telemetry
from overfly_hil.faults.companion import HOME, POND, ROWS, Fickle
from overfly_hil.faults.injection import FAULTS, on_sending, pilots_mission, planner
from support.flight import commands, fly_safely, rig_for, sent

MOAT = shapely.box(-200, -3, 200, 0) - shapely.box(4, -3, 12, 0)
SHORT = [(40, 8, 10), (40, 30, 10)]


@pytest.fixture
def rig(tmp_path):
    return rig_for(tmp_path, SHORT)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    rig = rig_for(tmp_path_factory.mktemp("plain"))
    rig.upload(pilots_mission(rig))
    rig.outcome = fly_safely(rig)
    return rig


def notes(rig, kind):
    return [record.fields for record in Recording(rig.out).records(kind)]


def test_it_flies_the_route_with_few_uploads_and_lands(plain):
    assert plain.outcome.end_reason == "survey complete"
    assert max(plain.miss_m(point) for point in ROWS) < 3
    assert plain.outcome.counts["uploads"] <= 5
    assert plain.outcome.flight_time_s == pytest.approx(plain.monitor.flight_s, abs=2)
    assert plain.outcome.counts["frames"] > 150
    assert {(m.get_srcSystem(), m.get_srcComponent()) for _, m in plain.sent} == {(1, 191)}


def test_the_stored_mission_is_saved(plain):
    (saved,) = plain.out.glob("previous-mission*.plan")
    assert [item["command"] for item in json.loads(saved.read_text())["mission"]["items"]] == [16, 20]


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


def test_rolling_takes_the_same_time_as_one_upload(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(rolling, "WINDOW", 100)
    rig = rig_for(tmp_path)
    assert fly_safely(rig).counts["uploads"] <= 2
    assert plain.monitor.flight_s == pytest.approx(rig.monitor.flight_s, abs=1.0)


def test_a_bad_link_costs_little(plain, tmp_path):
    rig = rig_for(tmp_path)
    vars(rig.quality).update(loss=0.2, repeats=0.05, garbling=0.02)
    assert fly_safely(rig).end_reason == "survey complete"
    assert max(rig.miss_m(point) for point in ROWS) < 3
    assert rig.monitor.flight_s < plain.monitor.flight_s + 10


def test_close_waypoints_are_rolled_without_stopping_or_turning_back(tmp_path):
    rig = rig_for(tmp_path, [(x, 40 + 3 * math.sin(x / 15), 10) for x in range(12, 115, 3)])
    fly_safely(rig)
    track = np.array(rig.monitor.track)
    row = track[(track[:, 1] > 20) & (track[:, 1] < 105) & (track[:, 3] < 11)]
    assert (np.diff(row[:, 1]) / np.diff(row[:, 0])).min() > 1


@pytest.mark.parametrize("speed_mps", [5, 12])
def test_a_planner_that_keeps_changing_its_mind_is_followed_safely(tmp_path, speed_mps):
    rig = rig_for(tmp_path, planner=Fickle, keep_out=POND, budget_s=300, speed_mps=speed_mps, band_m=(10, 25))
    outcome = fly_safely(rig)
    assert outcome.end_reason == "budget"
    assert "plans_rejected" not in outcome.counts


def test_a_waypoint_that_px4_flies_past_is_given_up(tmp_path, monkeypatch):
    route = [(20, 8, 10), (60, 8, 10), (90, 12, 10), (100, 60, 10)]
    monkeypatch.setattr(
        rolling.Rules, "_radius_m", lambda self, before, corner, after: 0.02 if corner[0] == 60 else 2.0
    )
    monkeypatch.setattr(rolling, "TIGHT_RADIUS_M", 0.02)
    rig = rig_for(tmp_path, route)
    outcome = fly_safely(rig)
    assert outcome.end_reason == "survey complete"
    assert outcome.counts["overruns"] == 1
    assert rig.miss_m(route[-1]) < 3


@pytest.mark.parametrize(
    "autopilot",
    [{}, {"wind_mps": (6, 0)}, {"params": {"RTL_RETURN_ALT": 39, "MPC_XY_CRUISE": 2, "MPC_ACC_HOR": 1}}],
)
def test_the_budget_cuts_the_route_and_is_nearly_used(tmp_path, autopilot):
    rig = rig_for(tmp_path, budget_s=170, autopilot=autopilot)
    assert fly_safely(rig).end_reason == "budget"
    assert rig.monitor.flight_s > 140


@pytest.mark.parametrize("wind_mps", [(0, 0), (7, 0)])
def test_it_lands_above_the_battery_reserve(tmp_path, wind_mps):
    rig = rig_for(tmp_path, autopilot={"battery_s": 220, "wind_mps": wind_mps})
    assert fly_safely(rig).end_reason == "battery"
    assert 0.15 < 1 - rig.monitor.flight_s / 220 < 0.35


def test_an_empty_route_takes_off_and_lands(tmp_path):
    assert fly_safely(rig_for(tmp_path, [])).end_reason == "survey complete"


def pilot_starts(rig):
    rig.select(Mode.MISSION)
    rig.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)


def test_without_arm_it_waits_for_the_pilot(rig):
    rig.on_send.append(lambda message: 30 < rig.now() < 31.1 and pilot_starts(rig))
    assert fly_safely(rig, arm=False).end_reason == "survey complete"
    assert rig.monitor.takeoff_s > 30
    assert commands(rig) == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE}


def test_a_mode_chosen_during_the_start_leaves_the_start_to_the_pilot(rig):
    def pilot(message):
        if "arm and select" in getattr(message, "text", ""):
            rig.autopilot.params["NAV_DLL_ACT"] = 0
            pilot_starts(rig)
        elif Mode.of(rig.autopilot.mode) is Mode.MISSION and 15 < rig.now() < 16.1:
            rig.select(Mode.HOLD)

    rig.autopilot.params["NAV_DLL_ACT"] = 2  # PX4 will not arm without a ground station
    rig.on_send.append(pilot)
    assert fly_safely(rig).end_reason == "survey complete"
    assert mavlink.MAV_CMD_COMPONENT_ARM_DISARM not in commands(rig)


def test_a_px4_that_will_not_arm_is_reported(tmp_path):
    with pytest.raises(OverflyError, match="PX4 will not start"):
        rig_for(tmp_path, autopilot={"params": {"NAV_DLL_ACT": 2}}).fly()


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ({"autopilot": {"simulating": False}}, "simulating"),
        ({"autopilot": {"params": {"COM_LOW_BAT_ACT": 0}}}, "COM_LOW_BAT_ACT"),
        ({"route": [(500, 8, 10)]}, "leaves the field"),
        (
            {"boundary": shapely.box(4, 4, 120, 12), "speed_mps": 12, "home_xy": (8, -9), "keep_out": MOAT},
            "too narrow",
        ),
    ],
)
def test_a_refusal_uploads_nothing(tmp_path, setup, words):
    rig = rig_for(tmp_path, **setup)
    with pytest.raises(OverflyError, match=words):
        rig.fly()
    assert not sent(rig, "MISSION_COUNT")
    assert not rig.autopilot.armed


def test_a_disk_that_fails_on_the_ground_is_a_refusal(rig, monkeypatch):
    monkeypatch.setattr(Recorder, "error", "the disk is full")
    with pytest.raises(OverflyError, match="disk is full"):
        rig.fly()


def test_a_first_mission_that_px4_never_takes_is_reported(rig):
    rig.on_send.append(lambda message: rig.ground(mavlink.MAVLink_mission_count_message(1, 1, 5, 0)))
    with pytest.raises(OverflyError, match="could not be put on board"):
        rig.fly()


def test_nothing_is_uploaded_until_the_stored_mission_is_on_the_disk(rig, monkeypatch):
    monkeypatch.setattr(Worker, "save_mission", lambda self, items: Future())
    with pytest.raises(OverflyError, match="could not be put on board"):
        rig.fly()
    assert not sent(rig, "MISSION_COUNT")


def test_it_does_not_start_until_px4_says_that_it_is_on_the_ground(rig, monkeypatch):
    def late(self, time_ms, usual=Telemetry.extended_sys_state):
        return usual(self, time_ms) if time_ms > 20_000 else None

    monkeypatch.setattr(Telemetry, "extended_sys_state", late)
    rig.autopilot.reboot()
    assert fly_safely(rig).takeoff_s > 20


def test_a_silent_link_is_reported(rig):
    rig.quality.plugged = False
    with pytest.raises(OverflyError, match="nothing arrives"):
        rig.fly()


def test_a_mission_uploaded_over_ours_on_the_ground_is_left_alone(rig):
    rig.on_send.append(
        lambda message: "ready" in getattr(message, "text", "") and FAULTS["pilot-mission"](rig)
    )
    with pytest.raises(OverflyError, match="another mission"):
        rig.fly(arm=False)
    assert len(sent(rig, "MISSION_COUNT")) == 1


def test_an_edit_just_before_an_upload_is_seen_even_if_px4s_answer_is_lost(tmp_path):
    def edit(rig):
        FAULTS["pilot-edit"](rig)
        rig.quality.loss = 1  # of the question alone
        on_sending("MISSION_ACK", lambda rig: setattr(rig.quality, "loss", 0), rig)

    rig = rig_for(tmp_path)
    rig.after(20, lambda: on_sending("MISSION_REQUEST_LIST", edit, rig))
    assert fly_safely(rig).end_reason == "another mission"


def test_a_takeover_in_mid_download_gives_the_download_up(rig):
    rig.after(14, lambda: FAULTS["pilot-hold"](rig))
    rig.after(15, lambda: on_sending("MISSION_REQUEST_INT", FAULTS["pilot-hold"], rig))
    rig.after(15, lambda: setattr(rig.quality, "delay_s", 0.1))
    outcome = fly_safely(rig)
    assert (outcome.end_reason, outcome.counts["takeovers"]) == ("survey complete", 2)


@pytest.mark.parametrize("px4_tells", [True, False])
def test_restarted_in_the_air_it_needs_the_time_spent(tmp_path, monkeypatch, px4_tells):
    if not px4_tells:
        monkeypatch.setattr(Telemetry, "flight_information", lambda self, time_ms: None)
    rig = rig_for(tmp_path, budget_s=150)
    rig.after(20, lambda: FAULTS["restarted"](rig))
    rig.run()
    assert rig.monitor.finish() == []
    assert ("overfly: time flown unknown, only recording" in rig.monitor.told) != px4_tells
    assert any(time_s > 25 for time_s, _ in sent(rig, "MISSION_COUNT")) == px4_tells


def test_restarted_with_a_failing_planner_it_does_not_fly_out_the_earlier_mission(tmp_path):
    rig = rig_for(tmp_path, budget_s=150)
    rig.after(20, lambda: FAULTS["restarted"](rig))
    rig.on_send.append(lambda _: rig.time_s > 25 and FAULTS["planner-raises"](rig))
    assert rig.run() == "planner failed"
    assert rig.monitor.finish() == []
    assert rig.monitor.flight_s < 100


def test_ctrl_c_leaves_the_mission_on_board_to_land_it(rig):
    def press():
        raise KeyboardInterrupt

    rig.after(15, press)
    assert rig.run() == "interrupted"
    assert rig.monitor.finish() == []


def test_even_ground_is_not_a_frozen_camera(rig):
    rig.camera.spoil = np.ones_like
    assert fly_safely(rig).end_reason == "survey complete"


@pytest.mark.parametrize("answer", [[(30, 38, 10), (70, 38, 10)], [1, 2]])
def test_a_route_through_a_keep_out_or_of_the_wrong_shape_is_ignored_and_noted(tmp_path, answer):
    rig = rig_for(tmp_path, [(110, 8, 10)], keep_out=POND)
    rig.after(1, lambda: planner(lambda: answer, rig))
    assert fly_safely(rig).end_reason == "planner failed"
    assert rig.miss_m((110, 8, 10)) < 3
    assert notes(rig, "fault")[0]["what"] == "planner"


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

    rig = rig_for(tmp_path, planner=Exact, budget_s=220)
    fly_safely(rig)
    assert rig.miss_m(ends[-1]) < 3
