"""The telemetry that we ask for: some 40 messages a second, under half of a 57,600 baud link."""

from overfly.autopilot.wire import mavlink


def _by_id(**rates_hz: float) -> dict[int, float]:
    return {getattr(mavlink, f"MAVLINK_MSG_ID_{name}"): rate_hz for name, rate_hz in rates_hz.items()}


WANTED_HZ = _by_id(
    ATTITUDE=10,
    GLOBAL_POSITION_INT=10,
    POSITION_TARGET_GLOBAL_INT=5,
    CURRENT_MODE=10,  # a ceiling: PX4 sends it twice a second, and on change
    EXTENDED_SYS_STATE=2,
    SYS_STATUS=1,
    ESTIMATOR_STATUS=1,
    SYSTEM_TIME=1,
    HOME_POSITION=0.5,
    WIND_COV=0.5,
)

# Slow news, each of which holds until the next. PX4 sends it on request, all but MISSION_CURRENT.
STATUS = (
    mavlink.MAVLINK_MSG_ID_SYS_STATUS,
    mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS,
    mavlink.MAVLINK_MSG_ID_EXTENDED_SYS_STATE,
    mavlink.MAVLINK_MSG_ID_HOME_POSITION,
    mavlink.MAVLINK_MSG_ID_MISSION_CURRENT,
)

# The fast part of PX4's onboard stream, turned down once it is heard. What a ground station shows is kept
# at 1 Hz, since one may share this link through a router.
UNWANTED_HZ = _by_id(
    HIGHRES_IMU=0,
    ATTITUDE_QUATERNION=0,
    ATTITUDE_TARGET=0,
    LOCAL_POSITION_NED=0,
    POSITION_TARGET_LOCAL_NED=0,
    ODOMETRY=0,
    SERVO_OUTPUT_RAW=0,
    TIMESYNC=0,
    OPTICAL_FLOW_RAD=0,
    NAV_CONTROLLER_OUTPUT=0,
    DISTANCE_SENSOR=5,
    ALTITUDE=1,
    VFR_HUD=1,
    GPS_RAW_INT=1,
    GPS2_RAW=1,
    RC_CHANNELS=1,
)
