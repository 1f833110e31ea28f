import os
import shutil
import threading
from pathlib import Path

import pytest

from overfly.autopilot.wire import mavlink
from overfly.flight import enquiry
from support.rig import Aircraft, command_line, serial_port, wired

pytestmark = pytest.mark.real_time

CHECK = "check mission.yaml --world world.tif --connect "
NO_WORLD = "check mission.yaml --connect "
SENSOR = {"fov_deg": 60, "pixels": [160, 128], "mount": "gimbal"}


@pytest.fixture
def overfly(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(enquiry, "SETTLE_S", 0.1)
    return command_line(tmp_path, monkeypatch, capsys)


def setting(kind, **fields):
    def edit(message):
        if message.get_type() == kind:
            vars(message).update(fields)
        return message

    return edit


def listed(text):
    return [line for line in text.splitlines() if line.startswith(("ok ", "warning ", "REFUSED "))]


def test_a_default_simulator_passes_and_is_left_as_it_was(overfly):
    aircraft = Aircraft()
    with wired(aircraft) as url:
        status, out, _ = overfly(NO_WORLD + url)
    assert status == 0
    assert out.endswith("Ready to fly.\n")
    assert [line.split()[1] for line in listed(out) if "warning" in line] == ["fence", "pilot", "camera"]
    assert aircraft.changes() == []
    commands = {message.command for message in aircraft.heard if message.get_type() == "COMMAND_LONG"}
    assert commands == {mavlink.MAV_CMD_REQUEST_MESSAGE}
    assert sorted(path.name for path in Path().iterdir()) == ["mission.yaml", "world.tif"]


def test_fly_prints_the_same_list(overfly):
    aircraft = Aircraft(params={"COM_LOW_BAT_ACT": 0})
    aircraft.advance(10)
    with wired(aircraft) as url:
        checked, out, _ = overfly(CHECK + url)
        flown, _, err = overfly(f"fly mission.yaml --world world.tif --arm --connect {url}")
    assert (checked, flown) == (1, 1)
    # A refusal does not wait for the position, which may or may not have come.
    check_list, fly_list = ([line for line in listed(text) if "position" not in line] for text in (out, err))
    assert check_list == fly_list
    assert "set COM_LOW_BAT_ACT to 3" in out
    assert aircraft.changes() == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"edit": setting("HEARTBEAT", autopilot=mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA)}, "not PX4"),
        ({"edit": setting("AUTOPILOT_VERSION", flight_sw_version=0x010E0000)}, "1.14 is too old"),
        ({"params": {"COM_RC_OVERRIDE": 0}}, "set COM_RC_OVERRIDE"),
        ({"params": {"GF_MAX_HOR_DIST": 30}}, "outside the fence"),
        ({"params": {"GF_MAX_VER_DIST": 35}}, "set GF_MAX_VER_DIST"),
        ({"params": {"GF_MAX_VER_DIST": 50, "RTL_RETURN_ALT": 60}}, "set RTL_RETURN_ALT"),
        ({"simulating": False}, "simulating"),
    ],
)
def test_it_refuses_and_says_what_to_set(overfly, options, words):
    aircraft = Aircraft(**options)
    aircraft.advance(10)
    with wired(aircraft, speed=10) as url:
        status, out, err = overfly(CHECK + url)
    assert (status, err.count("\n")) == (1, 1)
    assert words in err
    assert any(line.startswith("REFUSED") and words in line for line in listed(out))


@pytest.mark.parametrize(("source", "words"), [(None, "needs sensor.source"), ("unplugged", "no picture")])
def test_a_real_aircraft_needs_a_camera(overfly, source, words):
    with wired(Aircraft(simulating=False)) as url:
        status, out, _ = overfly(NO_WORLD + url, sensor=SENSOR | {"source": source})
    (refusal,) = (line for line in listed(out) if line.startswith("REFUSED"))
    assert status == 1
    assert words in refusal


def test_a_full_disk_is_refused(overfly, monkeypatch):
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    with wired(Aircraft()) as url:
        status, _, err = overfly(CHECK + url)
    assert status == 1
    assert "the disk is full" in err


def test_no_position_is_not_ready(overfly, monkeypatch):
    monkeypatch.setattr(enquiry, "PATIENCE_S", 3.0)
    with wired(Aircraft(params={"SIM_GPS_USED": 0})) as url:
        status, _, err = overfly(CHECK + url)
    assert status == 1
    assert "waiting for a position" in err


GROUND_STATION = mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_GCS, 8, 0, 0, 0, 3)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "nothing arrives"),
        (bytes(range(256)), "baud rate"),
        (GROUND_STATION.pack(mavlink.MAVLink(None, 255, 190)), "no autopilot"),
    ],
    ids=["silence", "noise", "ground station"],
)
def test_silence_noise_and_no_autopilot_are_told_apart(overfly, monkeypatch, data, words):
    monkeypatch.setattr(enquiry, "FIRST_CONTACT_S", 0.5)
    done = threading.Event()

    def send():
        while not done.wait(0.02):
            os.write(master, data)

    with serial_port() as (master, url):
        (sender := threading.Thread(target=send)).start()
        try:
            status, _, err = overfly(CHECK + url)
        finally:
            done.set()
            sender.join()
    assert status == 1
    assert words in err
