"""The command line in a folder of its own, and the built-in autopilot at the far end of a serial port."""

import fcntl
import json
import os
import pty
import subprocess
import sys
import termios
import time
import tty
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import rasterio
import yaml
from rasterio import Affine

from overfly.autopilot import link
from overfly.autopilot.wire import Framer, mavlink
from overfly.flight.recording import Recording
from overfly_hil.autopilot import BuiltinAutopilot, serve
from overfly_tools.cli import run
from support.mission import FRAME, corners, mission_data, square, write_raster

SPOT_XY = (14, -8)
HOME_XY = (-20, -20)
BOUNDARY = corners(square(28))


def write_world(path, frame=FRAME):
    """A 60 m square with one hot spot."""
    y, x = np.mgrid[29.75:-30:-0.5, -29.75:30:0.5]
    values = 20 + np.sin(x / 3) * np.cos(y / 4) + 10 * (np.hypot(x - SPOT_XY[0], y - SPOT_XY[1]) < 4)
    write_raster(path, values, Affine(0.5, 0, -30, 0, -0.5, 30), frame.crs)


def write_mission(**sections):
    data = mission_data(field={"boundary": BOUNDARY}, interest={"above": 25}) | sections
    Path("mission.yaml").write_text(yaml.safe_dump(data))


def command_line(tmp_path, monkeypatch, capsys):
    """Runs a command beside mission.yaml and world.tif, and gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(link, "LISTEN_S", 0.1)  # there is only one vehicle to choose from
    write_world(tmp_path / "world.tif")

    def overfly(command, **sections):
        write_mission(**sections)
        return run(command.split()), *capsys.readouterr()

    return overfly


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def assert_found_the_spot(folder):
    (spot,) = json.loads((folder / "hotspots.geojson").read_text())["features"]
    lon, lat = np.reshape(spot["geometry"]["coordinates"], (-1, 2)).T
    assert np.mean(FRAME.to_xy(lat, lon), axis=1) == pytest.approx(SPOT_XY, abs=2)
    with rasterio.open(folder / "map.tif") as file:
        assert next(file.sample([SPOT_XY]))[0] == pytest.approx(30, abs=1.5)


class Aircraft(BuiltinAutopilot):
    """Keeps what it is sent. `edit` may change each message that it sends, or drop it by giving None."""

    def __init__(self, frame=FRAME, edit=None, **options):
        super().__init__(*frame.to_latlon(*HOME_XY), **options)
        self.heard, self.edit, self._framer = [], edit, Framer()

    def receive(self, data):
        self.heard += [message for *_, message in self._framer.feed(data)]
        super().receive(data)

    def advance(self, to_s):
        data = super().advance(to_s)
        if self.edit is None:
            return data
        messages = [(kind, self.edit(message)) for *_, kind, message in Framer().feed(data)]
        codec = mavlink.MAVLink(None, 1, 1)
        return b"".join(m.pack(codec) for kind, m in messages if m and kind in mavlink.mavlink_map)

    def changes(self):
        """What it was sent that is more than a question, a heartbeat or a stream's rate."""
        harmless = ("HEARTBEAT", "TIMESYNC", "STATUSTEXT", "PARAM_REQUEST", "MISSION_REQUEST", "MISSION_ACK")
        asks = (mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL)
        return [
            message
            for message in self.heard
            if not message.get_type().startswith(harmless) and getattr(message, "command", None) not in asks
        ]


@contextmanager
def serial_port():
    """The far end's descriptor, and the URL of ours."""
    master, slave = pty.openpty()
    tty.setraw(slave)
    try:
        yield master, f"{os.ttyname(slave)},921600"
    finally:
        os.close(master)
        os.close(slave)


@contextmanager
def served(autopilot, master, url, speed):
    """Time waits while bytes lie unread, so that a busy machine loses none."""
    ours = os.open(url.partition(",")[0], os.O_RDONLY | os.O_NOCTTY)

    def behind():
        return int.from_bytes(fcntl.ioctl(ours, termios.FIONREAD, bytes(4)), sys.byteorder) > 500

    try:
        with serve(autopilot, master, speed, paused=behind):
            yield
    finally:
        os.close(ours)


@contextmanager
def wired(autopilot, speed=30):
    with serial_port() as (master, url), served(autopilot, master, url, speed):
        yield url


@contextmanager
def process(command):
    write_mission()
    arguments = [sys.executable, "-m", "overfly_tools.cli", *command.split()]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_until(condition, child):
    deadline_s = time.monotonic() + 300
    while not condition():
        assert child.poll() is None, child.stderr.read()
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


def has_mapped():
    return Path("flown/journal.bin").exists() and len(list(Recording("flown").records("observation"))) > 20
