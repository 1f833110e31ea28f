"""What only the built-in autopilot offers. Its likeness to PX4 is in the conformance and recording tests."""

import math
import os
import random
import select
import socket
import tty

import pytest

from overfly.errors import InputError
from overfly_hil.autopilot import BuiltinAutopilot, serve
from overfly_hil.autopilot.airframe import Origin
from overfly_hil.autopilot.commander import Mode
from overfly_hil.autopilot.dynamics import corner_speed
from support.px4_recordings import decoder, mav
from support.px4_rig import RETURN, ZURICH, Rig, builtin_rig


@pytest.fixture
def rig():
    with builtin_rig() as rig:
        yield rig.boot()


def flown(**options):
    with builtin_rig(**options) as rig:
        rig.boot().launch([rig.waypoint(60, 30, 20, hold_s=60), RETURN])
        rig.sleep(8)
        return rig


def test_a_right_angle_is_flown_on_an_arc_of_the_acceptance_radius():
    assert corner_speed(1.0, 0.0, 0.0, 3.0, 1.5, 5.0) == pytest.approx(math.sqrt(1.5 * 5))


def test_a_seed_repeats_its_flight():
    assert flown(seed=1).track == flown(seed=1).track != flown(seed=2).track


def test_the_steps_it_is_advanced_in_do_not_matter():
    whole, pieces = BuiltinAutopilot(0, 0), BuiltinAutopilot(0, 0)
    sent = [whole.advance(5), b"".join(pieces.advance(step / 70) for step in range(351))]
    first, second = (sorted(str(message) for message in decoder().parse_buffer(data)) for data in sent)
    assert first == second


@pytest.mark.parametrize("origin", [ZURICH, Origin(-17.0, 179.9999, 5.0)], ids=["zurich", "date line"])
def test_the_true_pose_is_what_telemetry_reported(origin):
    rig = flown(origin=origin)
    at, attitude = rig.latest["GLOBAL_POSITION_INT"], rig.latest["ATTITUDE"]
    rig.sleep(2)
    pose = rig.wire.autopilot.true_pose(at.time_boot_ms / 1000)
    assert pose[:2] == pytest.approx((at.lat / 1e7, at.lon / 1e7), abs=1e-7)
    assert pose[2:] == pytest.approx(
        (at.relative_alt / 1000, attitude.roll, attitude.pitch, attitude.yaw), abs=1e-3
    )
    assert attitude.pitch < -0.2
    assert attitude.yaw == pytest.approx(math.atan2(60, 30), abs=0.1)


def test_a_wind_towards_the_east_makes_it_lean_west():
    with builtin_rig(wind_mps=(4, 0)) as rig:
        rig.boot().launch([rig.waypoint(0, 0, 10, hold_s=60)])
        rig.sleep(15)
        assert rig.latest["ATTITUDE"].roll == pytest.approx(-math.atan(4 / 9.81), abs=0.08)


def test_relative_heights_follow_home():
    rig = flown()
    rig.wire.autopilot.shift_home(3)
    rig.sleep(25)
    assert rig.latest["HOME_POSITION"].altitude == 491_000
    assert rig.position[2] == pytest.approx(20, abs=0.5)
    assert rig.wire.autopilot.true_pose(rig.time_s)[2] == pytest.approx(23, abs=0.5)


def test_a_reboot_keeps_the_mission_and_restarts_the_clock(rig):
    rig.launch([rig.waypoint(60, 0, 10), RETURN])
    stored = rig.stored_ids
    rig.wire.autopilot.reboot()
    assert rig.wait("ATTITUDE").time_boot_ms < 200
    rig.boot().sleep(8)
    assert (rig.armed, rig.mode, rig.stored_ids) == (False, Mode.HOLD, stored)
    assert rig.wire.autopilot.landed


def test_it_can_pose_as_a_real_aircraft():
    with builtin_rig(simulating=False) as rig:
        rig.ground.beating = True
        assert rig.boot().get("SYS_AUTOSTART") == 4001
        assert not rig.latest["HEARTBEAT"].base_mode & mav.MAV_MODE_FLAG_HIL_ENABLED
        assert not rig.foreign


def test_a_negative_integer_survives_being_a_nan_on_the_wire():
    with builtin_rig(params={"COM_FLT_TIME_MAX": 100}) as rig:
        rig.boot().set("COM_FLT_TIME_MAX", -1)
        assert rig.get("COM_FLT_TIME_MAX") == -1


@pytest.mark.parametrize("params", [{"GF_ACTOIN": 1}, {"MPC_XY_CRUISE": math.nan}])
def test_a_wrong_parameter_is_named(params):
    with pytest.raises(InputError, match=next(iter(params))):
        BuiltinAutopilot(0, 0, params=params)


@pytest.mark.parametrize("seed", range(4))
def test_it_keeps_talking_through_nonsense(rig, seed):
    draw = random.Random(seed)

    def numbers(count):
        return draw.choices([0, 1, 4, -1, 29, 500, math.nan, math.inf], k=count)

    rig.launch([rig.waypoint(300, 0, 10), RETURN])
    for _ in range(60):
        rig.write(draw.randbytes(40) + bytes(300))
        rig.command(draw.choice([20, 21, 22, 176, 178, 192, 300, 400, 511, 512]), *numbers(7))
        command, kind = draw.choice([(16, 0), (19, 0), (21, 0), (22, 0), (5001, 1), (5004, 1)])
        rig.upload([(6, command, *numbers(4), *rig.waypoint(30, 9, 0)[6:8], *numbers(1))], kind=kind)
        rig.set_mode(Mode.MISSION)
        rig.sleep(0.3)
    assert all(math.isfinite(value) for value in rig.wire.autopilot.true_pose(rig.time_s))


class DescriptorWire:
    def __init__(self, read, write, descriptor):
        self._read, self._write, self._descriptor = read, write, descriptor

    def write(self, data, ground):
        self._write(data)

    def read(self):
        assert select.select([self._descriptor], [], [], 30)[0]
        return self._read(), b""


def takes_off(wire):
    rig = Rig(wire, ZURICH).boot()
    rig.launch([rig.waypoint(50, 0, 10), RETURN])
    return rig.mode is Mode.MISSION and rig.position[2] > 9


def test_it_is_served_on_loopback_udp():
    autopilot = BuiltinAutopilot(ZURICH.lat_deg, ZURICH.lon_deg)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        with serve(autopilot, f"udpin:127.0.0.1:{udp.getsockname()[1]}", speed=10):
            udp.settimeout(30)
            udp.connect(udp.recvfrom(65536)[1])
            assert takes_off(DescriptorWire(lambda: udp.recv(65536), udp.send, udp))


def test_it_is_served_on_a_pty():
    master, port = os.openpty()
    tty.setraw(port)
    with serve(BuiltinAutopilot(ZURICH.lat_deg, ZURICH.lon_deg), master, speed=10):
        assert takes_off(
            DescriptorWire(lambda: os.read(port, 65536), lambda data: os.write(port, data), port)
        )
    os.close(master)
    os.close(port)


@pytest.mark.parametrize("url", ["tcp:127.0.0.1:5760", "udpin:127.0.0.1:port", "udpin:127.0.0.1:99999"])
def test_it_is_served_nowhere_else(url):
    with pytest.raises(InputError, match=r"udpin:127\.0\.0\.1:PORT"), serve(BuiltinAutopilot(0, 0), url):
        pass
