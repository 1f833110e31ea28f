"""`--arm` starts a fresh flight, and never what is left of an earlier one."""

import pytest

from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly_hil.faults.rig import Killed
from support.flight import at, commands, rig_for, sent, start

SHORT = [(40, 8, 10), (40, 30, 10)]
STARTS = {mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_CMD_COMPONENT_ARM_DISARM}


@pytest.fixture
def rig(tmp_path):
    return rig_for(tmp_path, SHORT, autopilot={"params": {"RTL_RETURN_ALT": 10}})


def wait(rig, for_s):
    until_s = rig.now() + for_s
    while rig.now() < until_s:
        rig.step(0.2)


def killed_after(rig, time_s):
    rig.after(time_s, rig.kill)
    with pytest.raises(Killed):
        rig.fly()


def assert_refused(rig, words):
    rig.sent.clear()
    with pytest.raises(OverflyError, match=words):
        rig.fly()
    assert not commands(rig) & STARTS
    assert not sent(rig, "MISSION_COUNT")


@pytest.mark.parametrize("battery_swapped", [False, True])
def test_a_finished_flight_is_followed_by_another(rig, battery_swapped):
    assert rig.fly().end_reason == "survey complete"
    if battery_swapped:
        rig.autopilot.reboot()
        wait(rig, 15)
    second = rig.fly()
    assert second.end_reason == "survey complete"
    assert second.flight_time_s > 30


@pytest.mark.parametrize("time_s", [5, 16])
def test_after_a_reboot_in_the_air_no_later_run_arms(rig, time_s):
    killed_after(rig, time_s)
    rig.autopilot.reboot()
    for _ in range(2):
        assert_refused(rig, "cut short")
        wait(rig, 30)


def test_a_reboot_during_px4s_return_is_no_finished_flight(rig):
    killed_after(rig, 35)
    assert Mode.of(rig.autopilot.mode) is Mode.RETURN
    rig.autopilot.reboot()
    assert_refused(rig, "just booted")


def test_a_vehicle_heard_armed_only_once_is_not_armed_again(rig):
    killed_after(rig, 35)
    rig.after(1.1, rig.autopilot.reboot)
    assert_refused(rig, "has been armed")


def test_a_run_started_in_the_air_that_hears_nothing_until_the_landing_does_not_arm(rig):
    killed_after(rig, 35)
    while rig.monitor.track[-1][3] > 3:
        rig.step(0.2)
    rig.quality.plugged = False
    rig.after(20, lambda: setattr(rig.quality, "plugged", True))
    assert_refused(rig, "was silent")


def test_a_reboot_on_the_ground_takes_the_leave_to_arm_away(rig):
    rig.autopilot.params["NAV_DLL_ACT"] = 2  # PX4 will not arm without a ground station
    at(rig, {20: rig.autopilot.reboot, 21: lambda: rig.autopilot.params.__setitem__("NAV_DLL_ACT", 0)})
    with pytest.raises(OverflyError, match="rebooted"):
        rig.fly()
    assert mavlink.MAV_CMD_COMPONENT_ARM_DISARM not in commands(rig)


def test_after_a_flight_cut_short_the_pilot_can_start_the_next(rig):
    rig.after(14, lambda: rig.select(Mode.RETURN))
    assert rig.fly().end_reason == "pilot took over"
    assert_refused(rig, "cut short")
    at(rig, {rig.now() + 20: lambda: start(rig)})
    assert rig.fly(arm=False).end_reason == "survey complete"
