"""The monitor catches each rule being broken: overfly is sabotaged, and the flight must fail by that rule."""

import math
from functools import partial

import numpy as np
import pytest

from overfly.arrays import kernel
from overfly.autopilot.link import Link
from overfly.autopilot.vehicle import Mode, Vehicle
from overfly.autopilot.wire import mavlink
from overfly.flight import guide, preflight
from overfly.flight.budget import Budget
from overfly.flight.ownership import Ownership
from overfly.flight.recorder import Recorder
from overfly.flight.rolling import Rules
from overfly.mission.airspace import Airspace
from overfly_hil.faults.companion import POND
from overfly_hil.faults.injection import FAULTS, pilots_mission
from overfly_hil.faults.scenarios import ZIGZAG
from support.flight import rig_for

SHORT = [(40, 8, 10), (40, 16, 10)]
QUICK = {"params": {"RTL_RETURN_ALT": 10}}


def broken(rig):
    rig.run()
    return "\n".join(rig.monitor.finish())


def as_overfly(rig, message):
    rig.write(message.pack(mavlink.MAVLink(None, 1, 191)))


def command(number, *values):
    return mavlink.MAVLink_command_long_message(1, 1, number, 0, *values, *[0] * (7 - len(values)))


@pytest.fixture
def rig(tmp_path):
    return rig_for(tmp_path, SHORT, autopilot=QUICK)


def test_an_upload_after_a_takeover(rig):
    rig.after(12, partial(FAULTS["pilot-hold"], rig))
    rig.after(12.4, partial(as_overfly, rig, mavlink.MAVLink_mission_count_message(1, 1, 3, 0)))
    assert "after hearing a takeover" in broken(rig)


def test_replacing_the_pilots_mission(tmp_path, monkeypatch):
    def never(self, vehicle, doubted=Ownership.doubted):
        doubted(self, vehicle)
        return False

    monkeypatch.setattr(Ownership, "doubted", never)
    rig = rig_for(tmp_path, ZIGZAG)
    rig.after(20, partial(FAULTS["pilot-edit"], rig))
    assert "replaced the pilot's mission" in broken(rig)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (command(mavlink.MAV_CMD_DO_SET_MODE, 1, *Mode.RETURN.value), "changed the mode"),
        (command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 0), "sent command 400"),
        (mavlink.MAVLink_param_set_message(1, 1, b"MPC_XY_CRUISE", 4, 9), "sent PARAM_SET"),
    ],
)
def test_a_forbidden_message(rig, message, words):
    rig.after(3, partial(as_overfly, rig, message))
    assert words in broken(rig)


def test_arming_without_leave(rig, monkeypatch):
    monkeypatch.setattr(rig, "start", lambda arm, start=rig.start: start(arm=False))
    assert "rule 2" in broken(rig)


def test_not_saving_the_stored_mission(rig, monkeypatch):
    monkeypatch.setattr(Recorder, "stored_mission", lambda self, items: None)
    rig.upload(pilots_mission(rig))
    assert "without saving" in broken(rig)


def test_steering_a_real_aircraft(tmp_path, monkeypatch):
    monkeypatch.setattr(preflight, "_simulation", lambda facts: [])
    monkeypatch.setattr(Vehicle, "simulating", True)
    assert "real aircraft" in broken(rig_for(tmp_path, SHORT, autopilot={"simulating": False}))


@pytest.mark.parametrize(
    ("route", "words"), [([(20, 38, 10), (70, 38, 10)], "a leg outside"), ([(20, 8, 6)], "height outside")]
)
def test_an_unchecked_route(tmp_path, monkeypatch, route, words):
    monkeypatch.setattr(Rules, "fault", lambda self, route: None)
    monkeypatch.setattr("overfly.flight.heights.DESCENT_M", 100)  # or it would lift the low waypoint
    monkeypatch.setattr(Airspace, "allows", lambda self, points: True)
    assert words in broken(rig_for(tmp_path, route, keep_out=POND, autopilot=QUICK))


def test_an_aircraft_blown_out_of_the_field(rig):
    rig.after(12, partial(rig.autopilot.params.__setitem__, "SIH_WIND_N", 16))
    rig.after(20, partial(rig.autopilot.params.__setitem__, "SIH_WIND_N", 0))
    assert "left the airspace" in broken(rig)


def test_an_aircraft_below_the_band(rig):
    rig.after(14, partial(rig.autopilot.shift_home, 2))
    assert "left the altitude band" in broken(rig)


@pytest.mark.parametrize(
    ("setup", "words"),
    [({"budget_s": 70}, "of a budget"), ({"autopilot": {"battery_s": 90}}, "of the battery")],
)
def test_staying_up_too_long(tmp_path, monkeypatch, setup, words):
    monkeypatch.setattr(Budget, "left_s", lambda self, now_s: 1000.0)
    assert words in broken(rig_for(tmp_path, SHORT, **setup))


def test_ending_in_the_air(rig, monkeypatch):
    monkeypatch.setattr(guide, "to_items", lambda *parts, whole=guide.to_items: whole(*parts)[:-1])
    monkeypatch.setattr("overfly_hil.faults.rig.OVERTIME_S", 60 - rig.setup.budget_s)
    assert "rule 4" in broken(rig)
    assert not rig.autopilot.landed


def test_not_telling_the_pilot(tmp_path, monkeypatch):
    monkeypatch.setattr(Link, "say", lambda self, text, warning: None)
    rig = rig_for(tmp_path, budget_s=150)
    rig.after(1, partial(FAULTS["planner-raises"], rig))
    assert "did not tell the pilot" in broken(rig)


def test_a_planner_on_the_links_thread(rig):
    def slow():
        for _ in range(20):
            rig.step(0.1)
        return np.empty((0, 3))

    rig.after(1, lambda: setattr(rig.companion.surveyor, "answer", slow))
    assert "heartbeat stopped" in broken(rig)


def double(x):
    return 2 * math.fabs(x)


def test_a_kernel_loaded_in_flight(rig):
    rig.after(1, lambda: kernel(double)(1.0))
    assert "loaded a kernel" in broken(rig)
