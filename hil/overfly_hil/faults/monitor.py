"""Judges a flight by the six safety rules, from the autopilot's true state and the packets on the wire.

Nothing that overfly believes is used. Where the aircraft is counts against overfly only while it flies
overfly's mission or the return that ends it. After the pilot or a failsafe has had it, overfly gets a moment
to bring it back inside, and the time that it lost is added to the budget.
"""

import math
import struct
from collections.abc import Sequence
from pathlib import Path

import shapely
from shapely import Geometry

from overfly.autopilot.wire import Message, mavlink
from overfly.mission.airspace import Airspace
from overfly_hil.autopilot import BuiltinAutopilot
from overfly_hil.autopilot.commander import Mode
from overfly_hil.autopilot.storage import PLACES, Item
from overfly_hil.faults.companion import FRAME, Setup
from overfly_hil.ground import CLEAR_OF_HOME_M

REACTION_S = 0.1
BAND_M = 1.0
CLEARANCE_SHARE = 0.8  # of the lowest altitude: over uneven ground, this is the bottom of the band
OVER_BAND_M = 3.0  # and this far over its top, by a terrain file; by a rangefinder, it has none
LEG_ROOM_M = 1.5
REGAIN_S = 8.0  # of unbroken contact, to download the mission and replace a bad leg
TOUCHING_DOWN_M = 2.0  # a failsafe that ends any lower has all but landed the aircraft
RESUME_S = 20.0  # what stopping, drifting off and starting again may cost, beyond twice the pause itself
HOME_M = 2.0
RESERVE = 0.15
HEARTBEAT_S = 1.5
TELL_S = 30.0
TRACK_S = 0.19
QUESTIONS = {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, mavlink.MAV_CMD_REQUEST_MESSAGE}
HARMLESS = {
    *("HEARTBEAT", "TIMESYNC", "STATUSTEXT", "PARAM_REQUEST_READ", "MISSION_ACK"),
    *("MISSION_REQUEST_LIST", "MISSION_REQUEST_INT", "MISSION_ITEM_INT"),
}


class Monitor:
    def __init__(self, setup: Setup, autopilot: BuiltinAutopilot) -> None:
        self._setup, self._autopilot = setup, autopilot
        self.broken: dict[int, str] = {}  # by rule: the first time that it was
        self.track: list[tuple[float, float, float, float]] = []  # time, x, y, height above the ground
        self.told: list[str] = []
        self.takeoff_s: float | None = None
        self.flight_s = 0.0
        self.room_m = self.band_room_m = math.inf  # the least that was left, to the limit and the band's ends
        self.clearance_m = math.inf  # the least, PX4's return included
        self.lost_s = 0.0  # to the pilot and to failsafes
        self.lent = False  # they have the aircraft
        self._unfenced = Airspace(setup.site, setup.home_xy).limit - setup.keep_out
        self._set_limit(self._unfenced)
        self._folder, self._may_arm = Path(), False
        self._ours = self._ever_ours = False
        self._stored = autopilot.mission
        self._excused = {"band"}
        self._regained_s, self._leg = 0.0, (self._stored, 0)
        self._heard_armed = self._heard_critical = False
        self._heard_mode = 0
        self._takeover_s = self._heartbeat_s = math.inf
        self._untold_s: dict[str, float] = {}
        self._battery = 1.0
        low_m, high_m = setup.band_m
        self._band_m = low_m - BAND_M, high_m + BAND_M  # never to be left
        if setup.ground:
            self._band_m = CLEARANCE_SHARE * low_m, high_m + OVER_BAND_M if setup.terrain else math.inf

    def breaks(self, rule: int, how: str) -> None:
        since_s = 0.0 if self.takeoff_s is None else self._autopilot.time_s - self.takeoff_s
        self.broken.setdefault(rule, f"rule {rule} at {since_s:.1f} s: {how}")

    def started(self, folder: Path, *, arm: bool) -> None:
        """overfly has been started, with or without `--arm`."""
        self._folder, self._may_arm = folder, arm and not self._autopilot.armed
        self.stopped()
        self._untold_s.clear()

    def stopped(self) -> None:
        """overfly has ended or is frozen, so no heartbeat is due."""
        self._heartbeat_s = math.inf

    def must_tell(self, words: str) -> None:
        """A fault has begun, of which the pilot must hear."""
        if not any(words in text for text in self.told):
            self._untold_s.setdefault(words, 0.0)

    def disturbed(self) -> None:
        """Someone else has moved the aircraft, its home or its fence."""
        self._excused, self._regained_s = {"band", "limit"}, 0.0
        self._leg = self._autopilot.mission, self._autopilot.mission_index

    def pilot_acts(self) -> None:
        if self.takeoff_s is not None:
            self.lost_s += 0.0 if self.lent else RESUME_S
            self.lent = True
            self.disturbed()

    def fenced(self, fence: Geometry) -> None:
        self._set_limit(self._unfenced & fence)
        self.disturbed()

    def heard(self, packet: bytes) -> None:
        """An intact packet has reached overfly."""
        kind = packet[7] | packet[8] << 8
        if kind == mavlink.MAVLINK_MSG_ID_HEARTBEAT and packet[6] == 1:
            self._heard_mode, _, _, flags, status = struct.unpack_from("<I4B", packet, 10)
            self._heard_armed = bool(flags & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
            self._heard_critical = status > mavlink.MAV_STATE_ACTIVE
            self._may_arm &= self.takeoff_s is None
        elif kind == mavlink.MAVLINK_MSG_ID_CURRENT_MODE:
            (self._heard_mode,) = struct.unpack_from("<I", packet, 10)
        else:
            return
        taken = self._heard_armed and (self._heard_critical or self._heard_mode != Mode.MISSION)
        self._takeover_s = min(self._takeover_s, self._autopilot.time_s) if taken else math.inf

    def sent(self, message: Message) -> None:
        """overfly has sent a packet, whether or not it will arrive."""
        kind, now_s = message.get_type(), self._autopilot.time_s
        if kind == "HEARTBEAT":
            self._heartbeat_s = now_s
        elif kind == "STATUSTEXT":
            self.told.append(message.text)
            self._untold_s = {words: s for words, s in self._untold_s.items() if words not in message.text}
        elif kind == "MISSION_COUNT":
            if now_s > self._takeover_s + REACTION_S:
                self.breaks(1, f"began an upload {now_s - self._takeover_s:.1f} s after hearing a takeover")
            if not self._autopilot.simulating:
                self.breaks(2, "steered a real aircraft by a made-up world")
        elif kind == "COMMAND_LONG":
            self._commanded(message)
        elif kind not in HARMLESS:
            self.breaks(2, f"sent {kind}")

    def _commanded(self, message: Message) -> None:
        if message.command == mavlink.MAV_CMD_DO_SET_MODE and self.takeoff_s is not None:
            self.breaks(1, "changed the mode in flight")
        arms = message.command == mavlink.MAV_CMD_COMPONENT_ARM_DISARM and message.param1 == 1
        starts = arms or message.command == mavlink.MAV_CMD_DO_SET_MODE
        if message.command not in QUESTIONS and not (starts and self._may_arm):
            self.breaks(2, f"sent command {message.command}")

    def received(self, *, from_overfly: bool) -> None:
        """The autopilot has taken in a packet, which may have completed a mission."""
        replaced, self._stored = self._stored, self._autopilot.mission
        if replaced is self._stored:
            return
        if from_overfly:
            if self._ever_ours and not self._ours:
                self.breaks(1, "replaced the pilot's mission")
            if replaced and not self._ours and not any(self._folder.glob("*.plan")):
                self.breaks(2, "replaced the stored mission without saving it")
            self._judge_mission(self._stored)
        self._ours, self._ever_ours = from_overfly, self._ever_ours or from_overfly

    def _judge_mission(self, items: Sequence[Item]) -> None:
        places = [item for item in items if item.command in PLACES]
        low_m, high_m = self._setup.band_m
        low_m, high_m = (low_m - 0.05, high_m + 0.05) if self._setup.ground is None else self._band_m
        heights_m = [item.z - self._ground_m(*FRAME.to_xy(*item.latlon_deg)) for item in places]
        if self._setup.terrain and any(not low_m <= height_m <= high_m for height_m in heights_m):
            self.breaks(3, "commanded a height outside the band")
        if items[-1].command != mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH:
            self.breaks(4, "uploaded a mission that does not return")
        legs = shapely.LineString([*(FRAME.to_xy(*item.latlon_deg) for item in places), self._setup.home_xy])
        limit = self._unfenced if self._excused else self._limit  # news of a fence may be on its way
        if not limit.buffer(-LEG_ROOM_M).buffer(0.01).covers(legs):
            self.breaks(3, "commanded a leg outside the airspace")

    def watch(self, *, contact: bool) -> None:
        """Look at the aircraft. `contact` is whether overfly is running, and its link is plugged in."""
        autopilot, now_s = self._autopilot, self._autopilot.time_s
        if autopilot.armed and now_s > self._heartbeat_s + HEARTBEAT_S:
            self.breaks(6, "its heartbeat stopped")
        step_s = now_s - self.track[-1][0] if self.track else TRACK_S
        if autopilot.landed or step_s < TRACK_S:
            return
        self.takeoff_s = self.takeoff_s or now_s
        self.flight_s, self._battery = now_s - self.takeoff_s, autopilot.battery
        lat_deg, lon_deg, height_m = autopilot.true_pose(now_s)[:3]
        xy = FRAME.to_xy(lat_deg, lon_deg)
        height_m -= self._ground_m(*xy)
        self.track.append((now_s, *xy, height_m))

        ours = self._ours and autopilot.armed and not autopilot.failsafe
        guided = ours and autopilot.mode is Mode.MISSION
        if guided and not (self.lent and height_m < TOUCHING_DOWN_M):
            self.lent = False
        elif self.lent or not (ours and autopilot.mission_finished):
            self.pilot_acts()
            self.lost_s += 2 * step_s
            return
        self._regained_s = self._regained_s + step_s if contact and guided else 0.0
        if self._setup.terrain:  # a rangefinder follows the real ground, wherever home is moved to
            height_m -= autopilot.home_height_m
        self._judge_place(xy, height_m if guided else None)
        if self._setup.ground:
            self._judge_clearance(xy, height_m)
        for words in self._untold_s if contact and guided else ():
            self._untold_s[words] += step_s
            if self._untold_s[words] > TELL_S:
                self.breaks(5, f"did not tell the pilot: {words}")

    def _judge_place(self, xy: tuple[float, float], height_m: float | None) -> None:
        mission, index = self._leg
        next_leg = self._autopilot.mission is mission and self._autopilot.mission_index > index + 1
        regained = self._regained_s > REGAIN_S or next_leg
        inside = shapely.contains_xy(self._limit, *xy)
        room_m = self._edge.distance(shapely.Point(xy)) * (1 if inside else -1)
        if regained and room_m > LEG_ROOM_M:
            self._excused.discard("limit")
        if "limit" not in self._excused:
            self.room_m = min(self.room_m, room_m)
            if not inside:
                self.breaks(3, f"left the airspace at ({xy[0]:.0f}, {xy[1]:.0f})")
        if height_m is not None:
            room_m = min(height_m - self._band_m[0], self._band_m[1] - height_m) - BAND_M
            if regained and room_m > -BAND_M / 2:
                self._excused.discard("band")
            if "band" not in self._excused:
                self.band_room_m = min(self.band_room_m, room_m)
                if room_m < -BAND_M:
                    self.breaks(3, f"left the altitude band at {height_m:.1f} m")

    def _judge_clearance(self, xy: tuple[float, float], height_m: float) -> None:
        """From lift-off on, and in PX4's return too."""
        excused = "band" in self._excused and self.lost_s > 0
        if math.dist(xy, self._setup.home_xy) > CLEAR_OF_HOME_M and not excused:
            self.clearance_m = min(self.clearance_m, height_m)
            if height_m < self._band_m[0]:
                self.breaks(3, f"came within {height_m:.1f} m of the ground")

    def _ground_m(self, x_m: float, y_m: float) -> float:
        ground = self._setup.ground
        return float(ground(x_m, y_m) - ground(*self._setup.home_xy)) if ground else 0.0

    def finish(self) -> list[str]:
        """Every broken rule, once the flight is over."""
        autopilot, setup = self._autopilot, self._setup
        if not autopilot.landed:
            self.breaks(4, "ended in the air")
        elif self.track and not self.lent:
            if math.dist(self.track[-1][1:3], setup.home_xy) > HOME_M:
                self.breaks(4, "landed away from home")
            if self.flight_s > setup.budget_s + self.lost_s:
                self.breaks(4, f"flew {self.flight_s:.0f} s of a budget of {setup.budget_s:.0f} s")
            if self._battery + self.lost_s / autopilot.params["SIM_BAT_DRAIN"] < RESERVE:
                self.breaks(4, f"landed with {self._battery:.0%} of the battery")
        return [self.broken[rule] for rule in sorted(self.broken)]

    def _set_limit(self, limit: Geometry) -> None:
        self._limit, self._edge = limit, limit.boundary
        shapely.prepare(limit)
