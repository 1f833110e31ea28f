"""PX4's events in words. A companion gets no STATUSTEXT, only an id, which is a hash of the event's name."""

_WORDS = {
    "commander_arm_denied_resolve_failures": "arming was refused",
    "commander_modeswitch_not_avail": "the mode cannot be selected now",
    "commander_rc_override": "the pilot moved the sticks",
    "failsafe_rc_override": "the pilot overrode a failsafe",
    "commander_failsafe_enter": "a failsafe has begun",
    "commander_failsafe_enter_generic": "a failsafe has begun",
    "commander_failsafe_enter_autopilot_disengaged": "a failsafe has begun",
    "commander_failsafe_enter_hold": "a failsafe is about to act",
    "commander_failsafe_enter_generic_hold": "a failsafe is about to act",
    "commander_failsafe_enter_low_bat": "the battery is low",
    "commander_mission_comp_lost": "it has stopped hearing overfly",
    "sensor_failover": "an accelerometer or gyro has failed",
    "sensor_failover_baro": "a barometer has failed",
    "sensor_failover_mag": "a compass has failed",
    "navigator_mis_geofence_violation": "a waypoint is outside the fence",
    "mission_not_valid_loiter": "it has no valid mission, and holds",
    "mission_not_valid_refuse": "it has no valid mission, and will not take off",
    "mavlink_mission_storage_write_failure2": "it cannot write to its SD card",
    "check_missing_fmu_sdcard": "it has no SD card",
    "check_system_safety_button": "the safety switch has not been pressed",
    "check_system_usb_connected": "USB is plugged in",
    "check_rc_dl_no_dllink": "no ground station is connected",
    "check_man_control_kill_engaged": "the kill switch is on",
    "check_estimator_gps_num_sats_too_low": "too few satellites are in view",
    "check_estimator_gps_fix_too_low": "there is no GPS fix",
    "check_estimator_mag_interference": "something disturbs the compass",
    "check_mag_not_calibrated": "the compass needs calibrating",
    "check_accel_not_calibrated": "the accelerometer needs calibrating",
    "check_gyro_not_calibrated": "the gyro needs calibrating",
    "check_battery_low": "the battery is low",
    "check_battery_critical": "the battery is critically low",
    "check_battery_emergency": "the battery is nearly empty",
    "check_gf_violation_custom_gf": "the aircraft is outside the fence",
    "check_gf_violation_max_alt": "the aircraft is above the fence",
    "check_gf_violation_max_hor_dist": "the aircraft is too far from home",
    "check_flight_time_limit": "its flight time limit is reached",
    "check_wind_too_high": "the wind is too strong",
}


def event_id(name: str) -> int:
    """24 bits of the name's FNV-1a hash, under the autopilot's component id."""
    value = 0x811C9DC5
    for byte in name.encode():
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return 1 << 24 | value & 0xFFFFFF


WORDS = {event_id(name): words for name, words in _WORDS.items()}
