"""The preflight list: from facts about the vehicle to findings in plain words, each with what to set."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import shapely

from overfly.autopilot.items import Fence
from overfly.autopilot.wire import mavlink
from overfly.flight.budget import least_budget_s, reserve_percent
from overfly.flight.disk_need import disk_need_mb
from overfly.flight.ground import USEFUL_REACH
from overfly.flight.preflight_ground import Lie, lie_of
from overfly.flight.relief import SAFE_SLOPE
from overfly.mission.site import Site
from overfly.mission.spec import Mission

OLDEST_FIRMWARE, TESTED_FIRMWARE = (1, 15), (1, 18)
LEAST_DISK_MB = 200
NOT_SIMULATING = (
    "the vehicle does not say that it is simulating, and made-up or recorded frames must not steer a real "
    "aircraft: use PX4's SIH simulator, or fly with a live camera and without --world"
)
OFF_THE_TERRAIN = (
    "field.terrain does not cover home and the way to the field: take off nearer, or give a file that does, "
    "and set field.home to where the aircraft stands"
)
RETURN_SHARE, LEAST_RETURN_M = 0.8, 5.0  # a return's clearance: of the lowest altitude, and whatever that is
SOUNDING_S = (
    2.0  # faster than the lowest altitude in this time, it is lifted before it has sounded the ground
)
MULTICOPTERS = {
    getattr(mavlink, f"MAV_TYPE_{name}")
    for name in ("QUADROTOR", "HEXAROTOR", "OCTOROTOR", "TRICOPTER", "COAXIAL")
}
NEEDED = ("COM_LOW_BAT_ACT", "COM_RC_OVERRIDE", "RTL_RETURN_ALT", "GF_MAX_HOR_DIST", "GF_MAX_VER_DIST")
PARAMETERS = (
    *NEEDED,
    *("SYS_AUTOSTART", "GF_ACTION", "RTL_TYPE", "MIS_TKO_LAND_REQ", "COM_FLT_TIME_MAX", "BAT_LOW_THR"),
    *("MPC_XY_CRUISE", "MPC_XY_VEL_MAX", "MPC_Z_V_AUTO_UP", "MPC_Z_V_AUTO_DN", "MPC_LAND_SPEED"),
    *("RTL_LAND_DELAY", "SIM_BAT_MIN_PCT"),
)


class Level(Enum):
    OK = auto()
    WARNING = auto()
    WAIT = auto()  # may come right by itself
    REFUSAL = auto()


class Finding(NamedTuple):
    level: Level
    topic: str
    text: str


@dataclass(frozen=True)
class Facts:
    autopilot: int | None
    airframe: int | None
    firmware: tuple[int, int, int] | None
    parameters: Mapping[str, float]  # those that it answered for
    home_xy: tuple[float, float] | None  # None until it has a position
    fence: Fence
    rally_points: bool
    battery_percent: int | None
    has_radio: bool
    simulating: bool
    synthetic: bool  # the frames are of a made-up world, or recorded
    camera: bool | None  # None: too early to say
    disk_free_mb: float
    other_vehicles: int = 0
    rangefinder_m: float = 0.0  # its reach, if there is one
    gimbal_averted: bool = False


def findings(facts: Facts, mission: Mission, site: Site) -> list[Finding]:
    if facts.autopilot != mavlink.MAV_AUTOPILOT_PX4:
        return [Finding(Level.REFUSAL, "firmware", "the autopilot is not PX4: overfly flies only PX4")]
    lie = None
    if site.terrain and facts.home_xy:
        home_xy = round(facts.home_xy[0], 0), round(facts.home_xy[1], 0)
        lie = lie_of(site, home_xy, mission.flight.altitude_m[0], facts.parameters.get("RTL_RETURN_ALT", 0.0))
    checks = {
        "simulation": _simulation(facts),
        "firmware": _firmware(facts),
        "position": _position(facts, mission, site),
        "fence": _fence(facts, mission, site, lie),
        "ground": _ground(facts, mission, site, lie),
        "battery": _battery(facts),
        "pilot": _pilot(facts),
        "return": _return(facts, mission, lie),
        "camera": _camera(facts),
        "disk": _disk(facts, mission, site),
    }
    return [
        Finding(level, topic, text)
        for topic, check in checks.items()
        for level, text in list(check) or [(Level.OK, "in order")]
    ]


Found = Iterator[tuple[Level, str]]


def _simulation(facts: Facts) -> Found:
    if facts.synthetic and not facts.simulating:
        yield Level.REFUSAL, NOT_SIMULATING


def _firmware(facts: Facts) -> Found:
    oldest, tested = (f"{major}.{minor}" for major, minor in (OLDEST_FIRMWARE, TESTED_FIRMWARE))
    if facts.airframe not in MULTICOPTERS:
        yield Level.REFUSAL, "the vehicle is not a multicopter: overfly flies nothing else"
    if facts.firmware is None:
        yield Level.REFUSAL, "PX4 does not tell its version: check that the link works in both directions"
    elif facts.firmware < OLDEST_FIRMWARE:
        yield (
            Level.REFUSAL,
            f"PX4 {facts.firmware[0]}.{facts.firmware[1]} is too old: install {oldest} or later",
        )
    elif facts.firmware < TESTED_FIRMWARE:
        yield Level.WARNING, f"overfly's whole flights are tested on PX4 {tested}, and this is older"
    if missing := [name for name in NEEDED if name not in facts.parameters]:
        yield Level.REFUSAL, f"PX4 does not answer for {', '.join(missing)}: check the link"
    if facts.other_vehicles:
        yield Level.WARNING, "other vehicles are on this link: overfly keeps to the one that sends most"


def _position(facts: Facts, mission: Mission, site: Site) -> Found:
    if facts.home_xy is None:
        yield Level.WAIT, "waiting for a position"
        return
    least_s = least_budget_s(mission, site, facts.home_xy, facts.parameters)
    if mission.flight.budget_s < least_s:
        yield (
            Level.REFUSAL,
            f"the field is {site.field.distance(shapely.Point(facts.home_xy)):.0f} m away, and getting "
            f"there and back takes {math.ceil(least_s)} s: take off nearer, lower RTL_RETURN_ALT or "
            "raise flight.budget_s",
        )


def _ground(facts: Facts, mission: Mission, site: Site, lie: Lie | None) -> Found:
    low_m = mission.flight.altitude_m[0]
    if lie:
        yield (
            Level.OK,
            f"follows field.terrain, from {lie.lowest_m:+.0f} to {lie.highest_m:+.0f} m of home"
            + (", and climbs where the rangefinder finds it higher" if facts.rangefinder_m else ""),
        )
    elif site.terrain:
        yield (Level.REFUSAL, OFF_THE_TERRAIN) if facts.home_xy else (Level.OK, "follows field.terrain")
    elif facts.rangefinder_m >= USEFUL_REACH * low_m:
        yield (
            Level.OK,
            f"follows the rangefinder, and every mission clears unseen slopes of up to {SAFE_SLOPE:.0%}: "
            "on steeper ground, give field.terrain. RTL_RETURN_ALT must clear the highest ground",
        )
        if mission.flight.speed_mps > low_m / SOUNDING_S:
            yield (
                Level.WARNING,
                "by a rangefinder alone, it will cross new ground too high to inspect it: "
                f"set flight.speed_mps to {low_m / SOUNDING_S:g}, or field.terrain to a file or to flat",
            )
    else:
        short = f", since the rangefinder reaches only {facts.rangefinder_m:g} m" * bool(facts.rangefinder_m)
        yield Level.OK, f"assumes flat ground, level with home{short}: on a slope, give field.terrain"


def _fence(facts: Facts, mission: Mission, site: Site, lie: Lie | None) -> Found:
    ceiling_m, high_m = facts.parameters.get("GF_MAX_VER_DIST", 0.0), mission.flight.altitude_m[1]
    high_m += math.ceil(max(lie.highest_m, 0.0)) if lie else 0
    if 0 < ceiling_m < high_m + 1:
        yield (
            Level.REFUSAL,
            f"the fence's ceiling is {ceiling_m:g} m{' above home' if lie else ''}: "
            f"set GF_MAX_VER_DIST to {high_m + 5:g} or lower flight.altitude_m",
        )
    allowed = facts.fence.allowed()
    if allowed is None:
        yield Level.WARNING, "PX4 has no fence: draw one 10 m outside the field"
        return
    if facts.home_xy and not allowed.intersects(shapely.Point(facts.home_xy)):
        yield Level.REFUSAL, "home is outside the fence: move the aircraft or the fence"
    if (outside := site.field.difference(facts.fence.outline()).area / site.field.area) > 0.01:
        yield (
            Level.REFUSAL,
            f"{outside:.0%} of the field is outside the fence: widen the fence "
            "or GF_MAX_HOR_DIST, or trim the field",
        )
    elif site.field.difference(allowed).area > 0.01 * site.field.area:
        yield Level.WARNING, "the fence shuts off part of the field, which will not be overflown"
    if facts.parameters.get("GF_ACTION", 2) < 2:
        yield Level.WARNING, "PX4 does nothing at the fence: set GF_ACTION to 2 (Hold) or 3 (Return)"


def _battery(facts: Facts) -> Found:
    if facts.parameters.get("COM_LOW_BAT_ACT") == 0:
        yield Level.REFUSAL, "on a low battery PX4 only warns: set COM_LOW_BAT_ACT to 3 (return, then land)"
    if facts.battery_percent is None:
        yield Level.WARNING, "PX4 does not report the battery: only the time budget brings the aircraft home"
    elif facts.battery_percent <= reserve_percent(facts.parameters) + 10:
        yield Level.REFUSAL, f"the battery is at {facts.battery_percent}%: charge it"


def _pilot(facts: Facts) -> Found:
    if not int(facts.parameters.get("COM_RC_OVERRIDE", 1)) & 1:
        yield Level.REFUSAL, "moving the sticks would not take over: set COM_RC_OVERRIDE to 1"
    if not facts.has_radio:
        yield Level.WARNING, "no radio: only a ground station can take over"


def _return(facts: Facts, mission: Mission, lie: Lie | None) -> Found:
    parameters, (low_m, high_m) = facts.parameters, mission.flight.altitude_m
    height_m, ceiling_m = parameters.get("RTL_RETURN_ALT", 0.0), parameters.get("GF_MAX_VER_DIST", 0.0)
    if 0 < ceiling_m < height_m + 1:
        yield (
            Level.REFUSAL,
            f"PX4 returns at {height_m:g} m, through the fence's ceiling: "
            f"set RTL_RETURN_ALT below {ceiling_m - 1:g}",
        )
    elif height_m > high_m + (lie.highest_m if lie else 0.0):
        yield Level.WARNING, f"PX4 returns at {height_m:g} m, above the survey"
    if lie and lie.return_clearance_m < RETURN_SHARE * low_m:
        yield (
            Level.REFUSAL if lie.return_clearance_m < LEAST_RETURN_M else Level.WARNING,
            "a return that the pilot or a failsafe starts is straight and level, and could "
            + (f"pass {lie.return_clearance_m:.1f} m over" if lie.return_clearance_m > 0 else "hit")
            + f" the ground: set RTL_RETURN_ALT to {math.ceil(lie.crest_m + low_m)} or more",
        )
    if parameters.get("RTL_TYPE", 0) not in (0, 1, 3):
        yield Level.REFUSAL, "PX4 would not return straight home: set RTL_TYPE to 0"
    if parameters.get("RTL_LAND_DELAY", 0) < 0:
        yield Level.REFUSAL, "PX4 would hover over home and never land: set RTL_LAND_DELAY to 0"
    if facts.rally_points:
        yield Level.REFUSAL, "PX4 might return to a rally point, by a way that is not checked: remove them"
    if parameters.get("MIS_TKO_LAND_REQ", 0) != 0:
        yield Level.REFUSAL, "PX4 would reject missions sent in flight: set MIS_TKO_LAND_REQ to 0"
    if 0 < parameters.get("COM_FLT_TIME_MAX", 0) < mission.flight.budget_s:
        yield Level.WARNING, "COM_FLT_TIME_MAX is less than the budget: PX4 will end the flight early"


def _camera(facts: Facts) -> Found:
    if facts.camera is None:
        yield Level.WAIT, "waiting for the camera"
    elif not facts.camera:
        yield Level.REFUSAL, "the camera gives no frames: check its cable and sensor.source"
    if facts.gimbal_averted:
        yield Level.WARNING, "the gimbal is not looking down: point it straight down, or the survey will end"


def _disk(facts: Facts, mission: Mission, site: Site) -> Found:
    need_mb = max(LEAST_DISK_MB, math.ceil(disk_need_mb(mission, site)))
    if facts.disk_free_mb < need_mb:
        yield Level.REFUSAL, f"the disk is full: free at least {need_mb} MB, or choose another --out"
