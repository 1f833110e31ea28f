"""Parameters, with the defaults of PX4's simulated quadrotor. A default's Python type is its MAVLink type."""

import math
import struct
from collections.abc import Mapping

from overfly.errors import InputError
from overfly_hil.autopilot.wire import Layout, Link, Message, mav, payload, sender

PARAM_VALUE = Layout.of("PARAM_VALUE", "<4sHH16sB")
PARAM_ERROR = Layout(345, bytes([209]), struct.Struct("<hBB16sB"))
DOES_NOT_EXIST = 1

DEFAULTS: dict[str, float] = {
    "BAT_CRIT_THR": 0.07,
    "BAT_EMERGEN_THR": 0.05,
    "BAT_LOW_THR": 0.15,
    "COM_DISARM_LAND": 2.0,
    "COM_DISARM_PRFLT": 10.0,
    "COM_DL_LOSS_T": 10,
    "COM_FAIL_ACT_T": 5.0,
    "COM_FLT_TIME_MAX": -1,
    "COM_LOW_BAT_ACT": 3,
    "COM_OBC_LOSS_T": 5.0,
    "COM_RCL_EXCEPT": 0,
    "COM_RC_IN_MODE": 1,
    "COM_RC_LOSS_T": 0.5,
    "COM_RC_OVERRIDE": 1,
    "COM_RC_STICK_OV": 30.0,
    "GF_ACTION": 2,
    "GF_MAX_HOR_DIST": 0.0,
    "GF_MAX_VER_DIST": 0.0,
    "GF_PREDICT": 0,
    "GF_SOURCE": 0,
    "MAV_1_FORWARD": 0,
    "MAV_SYS_ID": 1,
    "MAV_TYPE": 2,
    "MIS_DIST_1WP": 10000.0,
    "MIS_TAKEOFF_ALT": 2.5,
    "MIS_TKO_LAND_REQ": 0,
    "MIS_YAW_ERR": 12.0,
    "MPC_ACC_DOWN_MAX": 3.0,
    "MPC_ACC_HOR": 3.0,
    "MPC_ACC_UP_MAX": 4.0,
    "MPC_JERK_AUTO": 4.0,
    "MPC_LAND_ALT1": 10.0,
    "MPC_LAND_ALT2": 5.0,
    "MPC_LAND_ALT3": 1.0,
    "MPC_LAND_CRWL": 0.3,
    "MPC_LAND_SPEED": 0.7,
    "MPC_TILTMAX_AIR": 45.0,
    "MPC_TKO_RAMP_T": 3.0,
    "MPC_TKO_SPEED": 1.5,
    "MPC_VEL_MANUAL": 10.0,
    "MPC_XY_CRUISE": 5.0,
    "MPC_XY_ERR_MAX": 2.0,
    "MPC_XY_TRAJ_P": 0.5,
    "MPC_XY_VEL_MAX": 12.0,
    "MPC_YAWRAUTO_ACC": 20.0,
    "MPC_YAWRAUTO_MAX": 60.0,
    "MPC_YAW_MODE": 0,
    "MPC_Z_VEL_MAX_DN": 1.5,
    "MPC_Z_VEL_MAX_UP": 3.0,
    "MPC_Z_V_AUTO_DN": 1.5,
    "MPC_Z_V_AUTO_UP": 3.0,
    "NAV_ACC_RAD": 2.0,
    "NAV_DLL_ACT": 0,
    "NAV_MC_ALT_RAD": 0.8,
    "NAV_RCL_ACT": 2,
    "RTL_CONE_ANG": 45,
    "RTL_DESCEND_ALT": 10.0,
    "RTL_LAND_DELAY": 0.0,
    "RTL_MIN_DIST": 10.0,
    "RTL_RETURN_ALT": 30.0,
    "RTL_TYPE": 0,
    "SIH_KDV": 1.0,
    "SIH_WIND_E": 0.0,
    "SIH_WIND_N": 0.0,
    "SIM_BAT_DRAIN": 60.0,
    "SIM_BAT_MIN_PCT": 50.0,
    "SIM_GPS_USED": 10,
    "SYS_AUTOSTART": 10040,
    "SYS_HITL": 0,
}
_NAMES = list(DEFAULTS)


def battery_params(battery_s: float | None) -> dict[str, float]:
    """A battery that empties in `battery_s`. Without one, PX4's simulated battery stops at half full."""
    return {} if battery_s is None else {"SIM_BAT_DRAIN": battery_s, "SIM_BAT_MIN_PCT": 0.0}


def _encoding(name: str) -> tuple[str, int]:
    is_integer = isinstance(DEFAULTS[name], int)
    return ("<i", mav.MAV_PARAM_TYPE_INT32) if is_integer else ("<f", mav.MAV_PARAM_TYPE_REAL32)


class Params(dict[str, float]):
    def __init__(self, overrides: Mapping[str, float]) -> None:
        super().__init__(DEFAULTS)
        self.revision = 0
        for name, value in overrides.items():
            self[name] = value

    def __setitem__(self, name: str, value: float) -> None:
        if name not in DEFAULTS:
            raise InputError(f"The built-in autopilot has no parameter {name}: check its spelling.")
        if not math.isfinite(value):
            raise InputError(f"Parameter {name} cannot be {value}: give a finite number.")
        super().__setitem__(name, type(DEFAULTS[name])(value))
        self.revision += 1

    def handle(self, message: Message, link: Link) -> None:
        kind = message.get_type()
        if kind == "PARAM_REQUEST_LIST":
            for name in _NAMES:
                self._send(name, link)
            return
        index = getattr(message, "param_index", -1)
        name = _NAMES[index] if 0 <= index < len(_NAMES) else message.param_id
        if name not in self:
            link.send(PARAM_ERROR, index, *sender(message), name.encode(), DOES_NOT_EXIST)
        elif kind == "PARAM_REQUEST_READ":
            self._send(name, link)
        elif message.param_type == _encoding(name)[1]:
            # Integers travel bit-cast in the float, and a negative one is a NaN: take the bytes as they came.
            [value] = struct.unpack_from(_encoding(name)[0], payload(message))
            if math.isfinite(value):
                self[name] = value
            self._send(name, link)

    def _send(self, name: str, link: Link) -> None:
        layout, kind = _encoding(name)
        link.send(
            PARAM_VALUE, struct.pack(layout, self[name]), len(self), _NAMES.index(name), name.encode(), kind
        )
