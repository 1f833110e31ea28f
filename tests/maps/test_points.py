"""A point sensor, from the mission file to the replay."""

import numpy as np
import pytest
import shapely

from overfly.errors import InputError
from overfly.flight.surveyor import Surveyor
from overfly.mission.grid import Grid
from overfly.mission.spec import parse_mission
from overfly.sensing.camera import Pose
from overfly_hil.simulation import simulate
from overfly_hil.world import DEFAULT_PLACE, World
from overfly_tools.cli import flying, planning
from overfly_tools.replay import replay
from overfly_tools.report import build_report
from support.mission import site_of

MISSION = """
field: {boundary: [{lat: 47.397, lon: 8.544}, {lat: 47.397, lon: 8.545}, {lat: 47.398, lon: 8.545}]}
interest: {above: 3}
sensor: {kind: point}
flight: {altitude_m: [10, 40]}
"""


def mission(interest=None, planner="route", **sensor):
    return parse_mission(
        {
            "interest": interest or {"highest_percent": 8},
            "sensor": {"kind": "point", **sensor},
            "flight": {"altitude_m": [10, 40]},
            "planner": planner,
        }
    )


def surveyor_after(readings, **keys):
    surveyor = Surveyor(mission(**keys), site_of(shapely.box(0, 0, 200, 200)))
    for pose, value in readings:
        if look := surveyor.observe(np.full((1, 1), value, np.float32), surveyor.camera.pose(pose), 0.0):
            surveyor.fuse(look)
    return surveyor


@pytest.mark.parametrize(
    ("keys", "side_m"), [({}, 10), ({"fov_deg": 20}, 10), ({"fov_deg": 90}, 20), ({"spacing_m": 80}, 80)]
)
def test_a_low_reading_inspects_a_square_of_the_spacing(keys, side_m):
    surveyor = surveyor_after([(Pose(100.3, 100.3, 10, 0.3, 0.2), 1), (Pose(40, 40, 30), 1)], **keys)
    assert np.isfinite(surveyor.inspected_s).sum() * 2**2 == side_m**2


def test_readings_that_are_no_number_or_off_the_field_are_left_out():
    surveyor = surveyor_after(
        [(Pose(50, 50, 10), np.nan), (Pose(50, 50, 10), np.inf), (Pose(-30, 50, 10), 1)]
    )
    assert np.isnan(surveyor.estimate()).all()
    assert surveyor.chance() == pytest.approx(0.08)


@pytest.mark.parametrize(("interest", "sign"), [({"above": 2}, 1), ({"below": -2}, -1)])
def test_a_hot_line_makes_the_ground_beside_it_likely(interest, sign):
    line = [(Pose(x, 101, 10), sign * 5 * np.exp(-(((x - 100) / 20) ** 2))) for x in range(200)]
    chance = surveyor_after(line, interest=interest).chance()
    assert chance[50, 50] > chance[54, 50] > 0.5 > chance[95, 50] > chance[50, 10]


def test_a_featureless_field_gives_a_finite_map():
    surveyor = surveyor_after([(Pose(x, 101, 10), 7) for x in range(200)])
    assert surveyor.estimate()[0] == pytest.approx(7)
    assert np.isfinite(surveyor.chance()).all()


def test_both_planners_find_a_hill_with_an_honest_map_that_replays(tmp_path):
    pixels = Grid(0, 0, 1, 90, 110)
    x, y = pixels.centres()
    values = 6 * np.exp(-((x - 50) ** 2 + (y - 50) ** 2) / 400) + np.sin(x / 5) * np.cos(y / 4) / 2
    world = World("hill", DEFAULT_PLACE, pixels, values.astype(np.float32))
    ours, mown = (simulate(mission(planner=name), world, tmp_path / name) for name in ("route", "coverage"))
    assert min(flight["simulation"]["inspected_share"] for flight in (ours, mown)) > 0.9
    assert ours["simulation"]["within_2_sigma"] > 0.9
    assert (ours["hotspots"], ours["images"]) == (1, 0)
    again = replay(tmp_path / "route", tmp_path / "again")
    assert again.identical_plans == again.plans > 10
    assert "Point sensor" in build_report(tmp_path / "route").read_text(encoding="utf-8")


def test_check_describes_it_and_a_real_flight_needs_its_name(tmp_path, capsys):
    path = tmp_path / "mission.yaml"
    path.write_text(MISSION)
    planning.check(path, None, None)
    assert "a reading every 1.0 m, which inspects the 10.0 m square" in capsys.readouterr().out
    with pytest.raises(InputError, match="the name of its MAVLink"):
        flying.fly(path, "udpin:127.0.0.1:0", False, None, tmp_path / "flight", None)
    assert not (tmp_path / "flight").exists()


def test_a_camera_has_no_spacing():
    with pytest.raises(InputError, match="spacing_m is for kind: point"):
        mission(kind="scalar", fov_deg=60, pixels=[64, 64], spacing_m=5)


def test_a_short_flight_has_hot_spots_of_its_own():
    surveyor = surveyor_after([(Pose(x, 101, 10), np.sin(x / 15)) for x in range(200)])
    assert (surveyor.chance()[np.isfinite(surveyor.seen_from_m)] > 0.5).mean() == pytest.approx(
        0.08, abs=0.02
    )
