"""COMMAND_LONG and COMMAND_INT, answered as PX4 answers them."""

import math

from overfly_hil.autopilot.airframe import Airframe, Origin
from overfly_hil.autopilot.commander import Commander, Mode
from overfly_hil.autopilot.navigator import Navigator
from overfly_hil.autopilot.streams import Streams
from overfly_hil.autopilot.wire import Layout, Link, Message, mav, sender

COMMAND_ACK = Layout.of("COMMAND_ACK")
ACCEPTED, REJECTED, DENIED, UNSUPPORTED, FAILED = range(5)
FORCE = 21196
MODES = {mode.value: mode for mode in Mode}
MODE_COMMANDS = {
    mav.MAV_CMD_NAV_RETURN_TO_LAUNCH: Mode.RETURN,
    mav.MAV_CMD_NAV_LAND: Mode.LAND,
}


class Commands:
    def __init__(
        self, airframe: Airframe, commander: Commander, navigator: Navigator, origin: Origin
    ) -> None:
        self._airframe, self._commander = airframe, commander
        self._navigator, self._origin = navigator, origin

    def handle(self, message: Message, link: Link, streams: Streams, time_ms: int) -> None:
        command = message.command
        if command == mav.MAV_CMD_SET_MESSAGE_INTERVAL:
            result = ACCEPTED if streams.set_interval(message.param1, message.param2, time_ms) else FAILED
        elif command == mav.MAV_CMD_REQUEST_MESSAGE:
            result = ACCEPTED if streams.send_once(message.param1, time_ms) else DENIED
        elif command == mav.MAV_CMD_REQUEST_AUTOPILOT_CAPABILITIES:
            result = ACCEPTED if streams.send_once(mav.MAVLINK_MSG_ID_AUTOPILOT_VERSION, time_ms) else DENIED
        else:
            if command == mav.MAV_CMD_DO_SET_MODE:
                # PX4 accepts a mode change before it has looked at it, and then answers again.
                link.send(COMMAND_ACK, command, ACCEPTED, 0, 0, *sender(message))
            result = self._obey(message)
        link.send(COMMAND_ACK, command, result, 0, 0, *sender(message))

    def set_mode(self, custom_mode: float) -> bool:
        mode = MODES.get(custom_mode)  # type: ignore[call-overload]
        return mode is not None and self._commander.select(mode)

    def _obey(self, message: Message) -> int:
        command, commander = message.command, self._commander
        if command == mav.MAV_CMD_COMPONENT_ARM_DISARM:
            done = (
                commander.arm() if message.param1 > 0.5 else commander.disarm(force=message.param2 == FORCE)
            )
        elif command == mav.MAV_CMD_DO_SET_MODE:
            sub_mode = message.param3 if message.param2 == 4 else 0
            done = self.set_mode(message.param2 * (1 << 16) + sub_mode * (1 << 24))
        elif command in MODE_COMMANDS:
            done = commander.select(MODE_COMMANDS[command])
        elif command == mav.MAV_CMD_MISSION_START:
            done = commander.select(Mode.MISSION) and commander.arm()
        elif command == mav.MAV_CMD_NAV_TAKEOFF:
            z_m = self._place(message)[2]
            done = commander.take_off(z_m if math.isfinite(z_m) else None)
        elif command == mav.MAV_CMD_DO_CHANGE_SPEED:
            self._navigator.change_speed(message.param2)
            done = True
        elif command == mav.MAV_CMD_DO_REPOSITION:
            return self._reposition(message)
        else:
            return UNSUPPORTED
        return ACCEPTED if done else REJECTED

    def _reposition(self, message: Message) -> int:
        changes_mode = message.param2 == 1
        if changes_mode and not self._commander.select(Mode.HOLD):
            return REJECTED
        place, point = self._place(message), None
        if any(math.isfinite(value) for value in place):
            x_m, y_m, z_m = (
                a if math.isfinite(a) else b for a, b in zip(place, self._airframe.position, strict=True)
            )
            point = x_m, y_m, z_m
        yaw_rad = message.param4 if math.isfinite(message.param4) else math.nan
        self._commander.reposition(point, message.param1, yaw_rad)
        # Without the flag PX4 obeys in Hold, and still answers that it cannot.
        return ACCEPTED if changes_mode else UNSUPPORTED

    def _place(self, message: Message) -> tuple[float, float, float]:
        """NaN where not given. PX4 reads the altitude as above sea level, whatever the frame."""
        if message.get_type() == "COMMAND_LONG":
            lat_deg, lon_deg, alt_m = message.param5, message.param6, message.param7
        else:
            lat_deg, lon_deg, alt_m = message.x / 1e7, message.y / 1e7, message.z
        given = abs(lat_deg) <= 90 and abs(lon_deg) <= 180
        x_m, y_m = self._origin.to_xy(lat_deg, lon_deg) if given else (math.nan, math.nan)
        return x_m, y_m, alt_m - self._origin.alt_amsl_m
