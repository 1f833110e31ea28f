"""`overfly serve` in a process of its own, with the built-in autopilot on UDP, and ourselves as systemd."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

from overfly.autopilot.items import FENCE, MISSION
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly.flight.recording import Recording
from overfly_hil.autopilot import serve
from overfly_hil.faults.injection import FRAME, RETURN, fence_items, place
from overfly_tools.cli import run
from overfly_tools.service.manager import SLOW_S, Manager
from overfly_tools.service.standby import Standby
from support.rig import Aircraft, serial_port, served, summary_of, write_mission

pytestmark = pytest.mark.real_time

SENSOR = {"fov_deg": 60, "pixels": [64, 48], "mount": "gimbal", "source": "film.avi"}
USUAL, SLOW = "WATCHDOG_USEC=15000000", f"WATCHDOG_USEC={SLOW_S * 10**6}"


class Field:
    """The aircraft, its pilot and the service manager."""

    def __init__(self, server, url, notify):
        self.server, self.aircraft, self.url, self._notify = server, server.autopilot, url, notify
        self._heard = 0
        self.notices, self._codec = [], mavlink.MAVLink(None, 255, 190)

    @contextmanager
    def service(self):
        env = {**os.environ, "NOTIFY_SOCKET": "notify", "WATCHDOG_USEC": "15000000"}
        command = [sys.executable, "-m", "overfly_tools.cli", "serve", "mission.yaml", "--connect", self.url]
        with subprocess.Popen(command, env=env) as self.child:
            try:
                yield self.child
            finally:
                self.child.kill()

    def until(self, condition, speed):
        """`speed` is the simulator's meanwhile."""
        self.server._speed, deadline_s = speed, time.monotonic() + 300
        while not condition():
            assert self.child.poll() is None
            assert time.monotonic() < deadline_s, self.told()
            with suppress(TimeoutError):
                self.notices.append(self._notify.recv(4096).decode())

    def told(self):
        return [message.text for message in self.aircraft.heard if message.get_type() == "STATUSTEXT"]

    def hear(self, words, speed=2):
        """Since whatever was heard last."""
        self.until(lambda: any(words in text for text in self.told()[self._heard :]), speed)
        self._heard = next(n for n, text in enumerate(self.told()) if n >= self._heard and words in text) + 1

    def send(self, message):
        with self.server.lock:
            super(Aircraft, self.aircraft).receive(message.pack(self._codec))
            self.aircraft.ground_output()

    def upload(self, items, kind=MISSION):
        self.send(mavlink.MAVLink_mission_count_message(1, 1, len(items), kind))
        for seq, item in enumerate(items):
            self.send(mavlink.MAVLink_mission_item_int_message(1, 1, seq, *item, kind))

    def take_off(self):
        for command, *values in (
            (mavlink.MAV_CMD_DO_SET_MODE, 1, *Mode.MISSION.value),
            (mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1, 0, 0),
        ):
            self.send(mavlink.MAVLink_command_long_message(1, 1, command, 0, *values, 0, 0, 0, 0))
        self.hear("surveying")

    def commands(self):
        return [
            message for message in self.aircraft.changes() if not message.get_type().startswith("MISSION")
        ]


@pytest.fixture
def field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    writer = cv2.VideoWriter("film.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for seed in range(50):
        writer.write(np.random.default_rng(seed).integers(110, 131, (48, 64, 3), np.uint8))
    writer.release()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        url = f"udpin:127.0.0.1:{free.getsockname()[1]}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify, serve(Aircraft(FRAME), url) as server:
        notify.bind("notify")
        notify.settimeout(0.05)
        yield Field(server, url, notify)


def frames_in(folder):
    journal = Path(folder, "journal.bin")
    return sum(not r.earlier for r in Recording(folder).records("observation")) if journal.exists() else 0


def test_a_day_in_the_field(field):
    """A refusal, the pilot's own mission, a flight, a crash in the air, and a stop in the air."""
    aircraft = field.aircraft
    write_mission(sensor=SENSOR, interest={"above": 200}, field={"boundary": "autopilot"}, planner="coverage")
    with field.service() as child:
        field.hear("not ready: field.boundary is autopilot")
        assert field.notices[0] == "READY=1"
        field.upload([place(mavlink.MAV_CMD_NAV_WAYPOINT, 3, 3, 20), RETURN])
        pilots = aircraft.mission
        field.upload(fence_items(shapely.box(-30, -30, 30, 30)), FENCE)
        field.hear("off: clear the stored mission")
        assert aircraft.mission is pilots
        assert not list(Path("flights").iterdir())

        field.send(mavlink.MAVLink_mission_clear_all_message(1, 1, MISSION))
        field.hear("ready: arm and select Mission")
        assert not aircraft.armed
        field.take_off()
        field.until(lambda: frames_in("flights/001") > 20, 10)
        assert [notice for notice in field.notices if "USEC" in notice][-2:] == [SLOW, USUAL]
        assert "WATCHDOG=1" in field.notices[-5:]

    cut_off = Path("flights/001/journal.bin").read_bytes()
    with field.service() as child:
        field.hear("surveying", 1)
        field.until(lambda: not aircraft.armed, 25)
        field.hear("flight 002 is saved")
        assert summary_of("flights/002")["earlier_flights"] == 1
        assert summary_of("flights/002")["end_reason"] == "survey complete"
        field.hear("ready: arm and select Mission")
        field.take_off()
        field.until(lambda: frames_in("flights/003") > 5, 10)
        child.send_signal(signal.SIGTERM)
        assert child.wait(120) == 0
    assert (summary_of("flights/003")["end_reason"], summary_of("flights/003")["earlier_flights"]) == (
        "interrupted",
        0,
    )
    assert Path("flights/001/journal.bin").read_bytes() == cut_off
    assert field.commands() == []


def test_it_waits_for_a_port_and_repeats_no_refusal(tmp_path, monkeypatch):
    port, aircraft, manager = tmp_path / "port", Aircraft(), Manager()
    with serial_port() as (master, url), served(aircraft, master, url, 2):
        monkeypatch.setattr("overfly_tools.service.standby.REOPEN_S", 0)
        ticks = iter(range(10_000))
        monkeypatch.setattr(manager, "tick", lambda: next(ticks) == 3 and port.symlink_to(url.split(",")[0]))
        monkeypatch.setattr("overfly.autopilot.link.LISTEN_S", 0.1)
        standby = Standby(str(port), manager)
        try:
            for _ in range(3):
                standby.tell("not ready: the battery is at 20%: charge it", warning=True)
                standby.rest(0.5)
        finally:
            manager.close()
    texts = [message.text for message in aircraft.heard if message.get_type() == "STATUSTEXT"]
    assert texts == ["overfly: not ready: the battery is at 20%: charge", "overfly: it"]
    assert aircraft.changes() == []


@pytest.mark.parametrize(
    ("options", "sensor", "words"),
    [
        ("--connect udpin:127.0.0.1:1 --arm", SENSOR, "--arm"),
        ("--connect nowhere", SENSOR, "cannot understand the connection"),
        ("--connect nowhere", {**SENSOR, "source": None}, "a real flight needs sensor.source"),
        ("--connect nowhere --flights mission.yaml", SENSOR, "is not a folder"),
    ],
)
def test_what_will_stay_wrong_ends_it(tmp_path, monkeypatch, capsys, options, sensor, words):
    monkeypatch.chdir(tmp_path)
    write_mission(sensor=sensor)
    assert run(["serve", "mission.yaml", *options.split()]) == 2
    assert words in capsys.readouterr().err.splitlines()[-1]
    assert not Path("flights").exists()
