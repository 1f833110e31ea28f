from dataclasses import replace

import pytest
import shapely

from overfly.autopilot.items import Fence
from overfly.flight.preflight import Facts, Level, findings
from support.mission import mission, site_of

SITE = site_of(shapely.box(0, 0, 100, 100))
PARAMETERS = {
    "COM_LOW_BAT_ACT": 3,
    "COM_RC_OVERRIDE": 1,
    "RTL_RETURN_ALT": 30,
    "GF_MAX_HOR_DIST": 0,
    "GF_MAX_VER_DIST": 0,
}
AROUND = (shapely.box(-10, -10, 110, 110),)
GOOD = Facts(12, 2, (1, 18, 0), PARAMETERS, (5, 5), Fence(AROUND), False, 95, True, False, False, True, 5000)


def faults(**changes):
    parameters = {name: changes.pop(name) for name in list(changes) if name.isupper()}
    facts = replace(GOOD, **{"parameters": PARAMETERS | parameters, **changes})
    return [found for found in findings(facts, mission(), SITE) if found.level is not Level.OK]


def test_a_good_aircraft_passes():
    assert faults() == faults(synthetic=True, simulating=True) == []


@pytest.mark.parametrize(
    ("changes", "level", "words"),
    [
        ({"autopilot": 3}, Level.REFUSAL, "not PX4"),
        ({"airframe": 1}, Level.REFUSAL, "multicopter"),
        ({"firmware": (1, 14, 3)}, Level.REFUSAL, "install 1.15"),
        ({"firmware": None}, Level.REFUSAL, "version"),
        ({"firmware": (1, 16, 0)}, Level.WARNING, "older"),
        ({"parameters": {}}, Level.REFUSAL, "COM_LOW_BAT_ACT"),
        ({"synthetic": True}, Level.REFUSAL, "simulating"),
        ({"home_xy": None}, Level.WAIT, "position"),
        (
            {"home_xy": (-3000, 0), "fence": Fence((shapely.box(-4e3, -9, 110, 110),))},
            Level.REFUSAL,
            "3000 m away",
        ),
        ({"home_xy": (-20, 0)}, Level.REFUSAL, "home is outside"),
        ({"fence": Fence()}, Level.WARNING, "no fence"),
        ({"fence": Fence((shapely.box(-10, -10, 50, 110),))}, Level.REFUSAL, "50% of the field"),
        ({"fence": Fence(AROUND, (shapely.box(40, 40, 60, 60),))}, Level.WARNING, "shuts off"),
        ({"GF_ACTION": 1}, Level.WARNING, "GF_ACTION"),
        ({"GF_MAX_VER_DIST": 35}, Level.REFUSAL, "GF_MAX_VER_DIST to 45"),
        ({"GF_MAX_VER_DIST": 50, "RTL_RETURN_ALT": 60}, Level.REFUSAL, "RTL_RETURN_ALT below 49"),
        ({"RTL_RETURN_ALT": 60}, Level.WARNING, "above the survey"),
        ({"RTL_TYPE": 2}, Level.REFUSAL, "RTL_TYPE"),
        ({"RTL_LAND_DELAY": -1}, Level.REFUSAL, "RTL_LAND_DELAY"),
        ({"rally_points": True}, Level.REFUSAL, "rally"),
        ({"MIS_TKO_LAND_REQ": 2}, Level.REFUSAL, "MIS_TKO_LAND_REQ"),
        ({"COM_FLT_TIME_MAX": 100}, Level.WARNING, "COM_FLT_TIME_MAX"),
        ({"COM_LOW_BAT_ACT": 0}, Level.REFUSAL, "COM_LOW_BAT_ACT to 3"),
        ({"battery_percent": 20}, Level.REFUSAL, "charge"),
        ({"battery_percent": None}, Level.WARNING, "battery"),
        ({"COM_RC_OVERRIDE": 2}, Level.REFUSAL, "COM_RC_OVERRIDE to 1"),
        ({"has_radio": False}, Level.WARNING, "no radio"),
        ({"other_vehicles": 1}, Level.WARNING, "other vehicles"),
        ({"camera": None}, Level.WAIT, "camera"),
        ({"camera": False}, Level.REFUSAL, "sensor.source"),
        ({"disk_free_mb": 3}, Level.REFUSAL, "disk is full"),
    ],
)
def test_each_fault_is_one_finding_that_names_its_fix(changes, level, words):
    (found,) = faults(**changes)
    assert found.level is level
    assert words in found.text
