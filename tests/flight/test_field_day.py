"""What a real aircraft and its pilot do, and a simulator left alone does not."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly.flight.budget import Budget
from overfly.flight.sortie import Sortie
from overfly.planners.motion import Motion
from overfly_hil.autopilot.telemetry import Telemetry
from overfly_hil.faults.companion import HOME, Fickle, Setup
from overfly_hil.faults.injection import pilots_mission
from support.flight import at, each_step, fly_safely, rig_for, sent, start

SHORT = [(60, 8, 10), (60, 30, 10)]


def take_off_by_hand(rig, level):
    """Arms in Position, hops to head height, flies some way north, and selects Mission at 40 s."""

    def sticks(now_s):
        forward, up = 300 * (level and 28 < now_s < 33), 500 + 200 * (22 < now_s < 26.5)
        rig.ground(mavlink.MAVLink_manual_control_message(1, forward, 0, up, 0, 0))

    each_step(rig, sticks)
    arm = mavlink.MAV_CMD_COMPONENT_ARM_DISARM
    script = {20: lambda: rig.select(Mode.POSITION), 21: lambda: rig.command(arm, 1)}
    at(rig, script | {40: lambda: rig.select(Mode.MISSION)})


@pytest.mark.parametrize("level", [False, True])
@pytest.mark.parametrize("planner", [None, Fickle])
def test_after_a_take_off_by_hand_it_climbs_before_it_sets_off(tmp_path, level, planner):
    rig = rig_for(tmp_path, planner=planner, budget_s=160) if planner else rig_for(tmp_path, SHORT)
    take_off_by_hand(rig, level)
    assert fly_safely(rig, arm=False).end_reason in ("survey complete", "budget")
    track = np.array(rig.monitor.track)
    track = track[track[:, 0] > 40]
    assert track[0, 3] < 5
    assert (math.dist(track[0, 1:3], HOME) > 6) == level
    assert math.dist(track[0, 1:3], track[np.argmax(track[:, 3] > 8), 1:3]) < 2


def test_handed_back_near_the_ground_it_climbs_before_it_sets_off(tmp_path):
    rig = rig_for(tmp_path, planner=Fickle, budget_s=200, band_m=(15, 20))
    back_s = []

    def pilot(now_s):
        if Mode.of(rig.autopilot.mode) is Mode.LAND and rig.monitor.track[-1][3] < 2 and not back_s:
            back_s.append(now_s)
            rig.select(Mode.MISSION)

    rig.after(25, lambda: rig.select(Mode.LAND))
    each_step(rig, pilot)
    fly_safely(rig)
    track = np.array(rig.monitor.track)
    track = track[track[:, 0] > back_s[0]]
    assert math.dist(track[0, 1:3], track[np.argmax(track[:, 3] > 13), 1:3]) < 2


def test_a_mission_uploaded_while_the_link_was_down_on_the_ground_is_left_alone(tmp_path):
    rig = rig_for(tmp_path, SHORT)
    plug = vars(rig.quality).update
    at(rig, {20: lambda: plug(plugged=False), 22: lambda: rig.upload(pilots_mission(rig))})
    at(rig, {30: lambda: plug(plugged=True)})
    with pytest.raises(OverflyError, match="another mission"):
        rig.fly(arm=False)
    assert len(sent(rig, "MISSION_COUNT")) == 1


def test_a_link_that_drops_on_the_ground_costs_nothing(tmp_path):
    rig = rig_for(tmp_path, SHORT)
    plug = vars(rig.quality).update
    at(rig, {20: lambda: plug(plugged=False), 30: lambda: plug(plugged=True), 50: lambda: start(rig)})
    assert fly_safely(rig, arm=False).end_reason == "survey complete"
    assert max(map(rig.miss_m, SHORT)) < 5


def test_answers_lost_after_a_reconnect_in_flight_are_asked_for_again(tmp_path):
    rig = rig_for(tmp_path)
    write, plug = rig.write, vars(rig.quality).update

    def deaf_to_questions(data):
        if not (15 < rig.time_s < 30 and data[7] == mavlink.MAVLINK_MSG_ID_PARAM_REQUEST_READ):
            write(data)

    rig.write = deaf_to_questions
    rig.after(15, lambda: plug(plugged=False))
    rig.after(20, lambda: plug(plugged=True))
    assert fly_safely(rig).end_reason == "survey complete"


def test_a_camera_that_dies_during_the_wait_is_a_refusal(tmp_path, monkeypatch):
    rig = rig_for(tmp_path, SHORT)
    monkeypatch.setattr("overfly_hil.faults.companion.Companion.synthetic", False)
    at(rig, {20: lambda: setattr(rig.camera, "spoil", lambda image: None), 60: lambda: start(rig)})
    with pytest.raises(OverflyError, match="camera gives no frames"):
        rig.fly(arm=False)


def test_firmware_without_current_mode_flies_and_yields(tmp_path, monkeypatch):
    monkeypatch.setattr(Telemetry, "current_mode", lambda self, time_ms: None)
    rig = rig_for(tmp_path, SHORT)
    rig.after(14, lambda: rig.select(Mode.HOLD))
    rig.after(20, lambda: rig.select(Mode.MISSION))
    outcome = fly_safely(rig)
    assert (outcome.end_reason, outcome.counts["takeovers"]) == ("survey complete", 1)


def test_a_battery_that_sags_at_take_off_is_not_taken_to_drain_so_fast():
    budget = Budget(Motion(5.0), 1200)
    for time_s in range(120):
        budget.battery(time_s, round(100 - min(4 * time_s, 20) - time_s / 15))
        assert budget.battery_left_s(time_s) > 0.9 * (975 - time_s)
    assert budget.battery_left_s(120) == pytest.approx(855, rel=0.1)


def test_a_simulators_clock_does_not_hurry_questions_asked_again_on_the_ground(tmp_path):
    setup = Setup()
    sortie = Sortie(setup.mission, setup.site, tmp_path)
    sortie._flight = flight = SimpleNamespace(briefing=SimpleNamespace(findings=[]), armed=False)
    clock, hurried = sortie.simulator_clock(), []
    clock.follow(0)
    for i, (findings, armed) in enumerate([(0, False), (1, False), (0, False), (1, True), (0, False)], 1):
        flight.briefing.findings, flight.armed, before_s = ["found"] * findings, armed, clock.now()
        clock.follow(1e4 * i)
        hurried.append(clock.now() - before_s > 5e3)
    assert hurried == [False, True, False, True, True]


@pytest.mark.parametrize("off_m", [2, 12])
def test_a_home_that_wanders_and_is_set_anew_at_arming_is_followed(tmp_path, off_m):
    rig = rig_for(tmp_path, planner="coverage", budget_s=150)

    def wander(east_m):
        return lambda: setattr(rig.autopilot._navigator, "home", (east_m, 0.0, 0.0))

    at(rig, {15: wander(1.5), 30: wander(off_m), 50: lambda: start(rig)})
    assert fly_safely(rig, arm=False).end_reason in ("survey complete", "budget")
    assert max(y_m for _, _, y_m, height_m in rig.monitor.track if height_m > 9) > 15
