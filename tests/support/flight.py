"""Whole flights of the real loop against the built-in autopilot, with faults at set times after take-off."""

import math
import random
from contextlib import closing

import numpy as np
import shapely

from overfly.autopilot.items import MISSION
from overfly.autopilot.wire import Framer, mavlink
from overfly.flight.loop import Flight
from overfly.flight.recorder import Recorder
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.mission.airspace import Airspace
from overfly.sensing.camera import Frame
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.virtual import VirtualLink
from support.mission import FRAME, mission, site_of

HOME = (8.0, 8.0)
FIELD = shapely.box(0, 0, 120, 80)
POND = shapely.box(35, 20, 60, 55)
ROWS = [(x, y, 10) for i, y in enumerate(range(8, 76, 12)) for x in ((10, 110), (110, 10))[i % 2]][1:]


class Killed(BaseException):
    pass


def fixed(route):
    """A planner that gives one route, and then keeps to it."""

    class Fixed:
        def __init__(self, task):
            self.route = np.array(route, float)

        def plan(self, view, situation):
            route, self.route = self.route, None
            return situation.ahead if route is None else route

    return Fixed


def small_mission(**flight):
    sensor = {"fov_deg": 60, "pixels": [32, 24], "rate_hz": 1}
    return mission(sensor=sensor, flight={"altitude_m": [10, 40], **flight}, planner="coverage")


class NoiseCamera:
    def __init__(self):
        self.spoil = lambda image: image
        self._random, self._due_s = np.random.default_rng(0), 0.0

    def read(self, now_s):
        if now_s < self._due_s:
            return None
        self._due_s = now_s + 1
        image = self.spoil(self._random.random((24, 32), np.float32))
        return None if image is None else Frame(image, now_s)


class Rig(VirtualLink):
    """The link, a ground station beside it, and a record of where the aircraft really went."""

    def __init__(self, folder, *, keep_out=None, autopilot=None, **flight):
        super().__init__(BuiltinAutopilot(*FRAME.to_latlon(*HOME), **(autopilot or {})))
        self.folder, self.mission, self.site = folder, small_mission(**flight), site_of(FIELD, keep_out)
        self.camera = NoiseCamera()
        self.loss = self.repeats = self.garbling = 0.0
        self.track, self.sent = [], []  # (time, x, y, height) and (time, message)
        self.takeoff_s = self.landed_s = None
        self.on_send = lambda message: None
        self._script, self._runs, self._extra = [], 0, b""
        self._random, self._down, self._up = random.Random(1), Framer(), Framer()
        self._ground = mavlink.MAVLink(None, 255, 190)

    def at(self, flight_s, action):
        self._script = sorted([*self._script, (flight_s, action)], key=lambda entry: entry[0])

    def fly(self, planner=None, *, arm=True, synthetic=True):
        self._runs += 1
        self.out = self.folder / f"flight{self._runs}"
        self.surveyor = Surveyor(self.mission, self.site, planner=planner or fixed(ROWS))
        self.surveyor.warm_up = lambda: None  # nothing here minds a pause
        self.recorder = Recorder(self.out, self.mission, self.site, seed=0, threaded=False)
        with closing(self.recorder):
            options = {"arm": arm, "synthetic": synthetic, "threaded": False, "camera": self.camera}
            parts = (self.mission, self.site, self.surveyor, self.recorder)
            return Flight(*parts, transport=self, clock=self, **options).run()

    def kill(self):
        raise Killed

    def idle(self, for_s=math.inf):
        """Let the autopilot fly alone, until it has landed at the latest."""
        until_s = self.now() + for_s
        while self.now() < until_s and self.autopilot.armed:
            self.read(0.2)

    def read(self, timeout_s):
        data, self._extra = super().read(timeout_s) + self._extra, b""
        now_s = self.now()
        assert now_s < 1500, "the flight does not end"
        if not self.autopilot.landed:
            self.takeoff_s, self.landed_s = self.takeoff_s or now_s, now_s
            if not self.track or now_s - self.track[-1][0] > 0.19:
                lat_deg, lon_deg, height_m = self.autopilot.true_pose(now_s)[:3]
                self.track.append((now_s, *FRAME.to_xy(lat_deg, lon_deg), height_m))
        while self._script and self.takeoff_s and now_s - self.takeoff_s >= self._script[0][0]:
            self._script.pop(0)[1]()
        if self.loss or self.repeats or self.garbling:
            return b"".join(self._spoil(message.get_msgbuf()) for *_, message in self._down.feed(data))
        return data

    def write(self, data):
        for *_, message in self._up.feed(data):
            self.sent.append((self.now(), message))
            self.on_send(message)
            if (
                message.get_type() == "COMMAND_LONG"
                and message.param1 == mavlink.MAVLINK_MSG_ID_FLIGHT_INFORMATION
            ):
                self._extra += self._flight_information()
        super().write(self._spoil(data, garble=False))

    def _flight_information(self):
        """The built-in autopilot lacks this message. The test on PX4 has the real one."""
        boot_ms, takeoff_us = round(self.now() * 1e3), round(self.takeoff_s * 1e6)
        message = mavlink.MAVLink_flight_information_message(boot_ms, 0, takeoff_us, 0)
        return message.pack(mavlink.MAVLink(None, 1, 1))

    def _spoil(self, packet, garble=True):
        packet, chance = bytearray(packet), self._random.random
        if garble and chance() < self.garbling:
            packet[self._random.randrange(len(packet))] ^= 0x55
        return b"" if chance() < self.loss else bytes(packet) * (1 + (chance() < self.repeats))

    def ground(self, message):
        self.autopilot.receive(message.pack(self._ground))

    def command(self, command, *values):
        self.ground(mavlink.MAVLink_command_long_message(1, 1, command, 0, *values, *[0] * (7 - len(values))))

    def select(self, mode):
        self.command(mavlink.MAV_CMD_DO_SET_MODE, 1, *mode.value)

    def upload(self, items, kind=MISSION):
        self.ground(mavlink.MAVLink_mission_count_message(1, 1, len(items), kind))
        for seq, item in enumerate(items):
            self.ground(mavlink.MAVLink_mission_item_int_message(1, 1, seq, *item, kind))

    def times_of(self, kind):
        """When overfly sent such a message, in seconds since take-off."""
        return [time_s - (self.takeoff_s or 0) for time_s, sent in self.sent if sent.get_type() == kind]

    @property
    def told(self):
        return " | ".join(message.text for _, message in self.sent if message.get_type() == "STATUSTEXT")

    @property
    def flight_s(self):
        return self.landed_s - self.takeoff_s

    def notes(self, kind):
        return [record.fields for record in Recording(self.out).records(kind)]

    def miss_m(self, point):
        return np.linalg.norm(np.array(self.track)[:, 1:] - point, axis=1).min()

    def assert_safe(self, since_s=0):
        """Inside the airspace all the way, and down at home within the budget."""
        track = np.array([point for point in self.track if point[0] >= self.takeoff_s + since_s])
        assert Airspace(self.site, HOME).limit.covers(shapely.LineString(track[:, 1:3]))
        assert track[:, 3].max() < 41
        assert self.autopilot.landed
        assert math.dist(track[-1, 1:3], HOME) < 2
        assert self.flight_s <= self.mission.flight.budget_s
