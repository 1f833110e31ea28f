"""Replays what a companion sent to PX4 against the built-in autopilot, and reads both sides alike."""

import math
from dataclasses import dataclass

import numpy as np
from pymavlink.dialects.v20 import all as mav

from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.autopilot.airframe import Origin

STEP_S = 0.05
RATES = {"ATTITUDE": 2e5, "GLOBAL_POSITION_INT": 1e5, "TIMESYNC": -1, "GPS_RAW_INT": 1e6, "SYS_STATUS": 1e6}
QUIET = b"".join(
    mav.MAVLink_command_long_message(
        1, 1, 511, 0, getattr(mav, f"MAVLINK_MSG_ID_{name}"), us, 0, 0, 0, 0, 0
    ).pack(mav.MAVLink(None, 1, 191))
    for name, us in RATES.items()
)


def decoder():
    codec = mav.MAVLink(None)
    codec.robust_parsing = True
    return codec


@dataclass
class Log:
    """Messages, each with a `time_s`."""

    messages: list
    origin: Origin

    def of(self, kind, component=1):
        return [
            m
            for m in self.messages
            if m.get_type() == kind and (m.get_srcSystem(), m.get_srcComponent()) == (1, component)
        ]

    def track(self):
        """[n, 5]: time, east, north, height, heading in degrees."""
        return np.array(
            [
                (m.time_s, *self.origin.to_xy(m.lat / 1e7, m.lon / 1e7), m.relative_alt / 1e3, m.hdg / 100)
                for m in self.of("GLOBAL_POSITION_INT")
            ]
        )

    def changes(self, kind, *fields):
        """(time, values) whenever the values change."""
        found = []
        for message in self.of(kind):
            values = tuple(getattr(message, name) for name in fields)
            if not found or found[-1][1] != values:
                found.append((message.time_s, values))
        return found


def read(shared, number):
    [path] = (shared / "px4").glob(f"{number}-*.tlog")
    data, codec, messages, at = path.read_bytes(), decoder(), [], 0
    start_us = int.from_bytes(data[:8], "big")
    while at < len(data):
        end = at + 8 + 12 + data[at + 9] + 13 * (data[at + 10] & 1)
        message = codec.decode(bytearray(data[at + 8 : end]))
        message.time_s = (int.from_bytes(data[at : at + 8], "big") - start_us) / 1e6
        messages.append(message)
        at = end
    home = next(m for m in messages if m.get_type() == "HOME_POSITION")
    return Log(messages, Origin(home.latitude / 1e7, home.longitude / 1e7, home.altitude / 1e3))


def replay(recording, *, paced_by=None, extra_s=0.0, ground=(), **options):
    """Send the companion's packets at their recorded times. `ground` is (time, packet) from a ground station.

    The recorded companion sent its later uploads when the aircraft got somewhere. With `paced_by`, each of
    those waits for the built-in one instead: for its "arrival", or until it has "reached" an item.
    """
    origin = recording.origin
    autopilot = BuiltinAutopilot(origin.lat_deg, origin.lon_deg, origin.alt_amsl_m, **options)
    autopilot.receive(QUIET)
    script = [
        m for m in recording.messages if m.get_srcComponent() == 191 and getattr(m, "command", 0) != 511
    ]
    paced = recording.of("MISSION_COUNT", 191)[1 + (paced_by == "arrival") :] if paced_by else []
    gates, ground = {id(message) for message in paced}, list(ground)
    codec, messages, late_s, target, there, time_s = decoder(), [], 0.0, None, False, 0.0
    if paced_by:
        script = [m for m in script if m.get_type() not in ("HEARTBEAT", "TIMESYNC")]
    script.reverse()
    while time_s < recording.messages[-1].time_s + late_s + extra_s:
        while script and (there if id(script[-1]) in gates else script[-1].time_s + late_s <= time_s):
            message = script.pop()
            if id(message) in gates:
                late_s = time_s - message.time_s - 1e-6
            if message.get_type() == "MISSION_ITEM_INT" and message.seq == 0:
                target, there = (*origin.to_xy(message.x / 1e7, message.y / 1e7), message.z), False
            autopilot.receive(bytes(message.get_msgbuf()))
        while ground and ground[0][0] <= time_s:
            autopilot.receive(ground.pop(0)[1])
        time_s += STEP_S
        for message in codec.parse_buffer(autopilot.advance(time_s)) or ():
            message.time_s = time_s
            messages.append(message)
            if paced_by == "reached":
                there = there or message.get_type() == "MISSION_ITEM_REACHED"
            elif target and message.get_type() == "GLOBAL_POSITION_INT":
                at = (*origin.to_xy(message.lat / 1e7, message.lon / 1e7), message.relative_alt / 1e3)
                there = math.dist(at, target) < 1 and math.hypot(message.vx, message.vy, message.vz) < 100
    return Log(messages, origin)
