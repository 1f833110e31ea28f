"""The rolling mission, the budget behind it, and the clock."""

import math

import numpy as np
import pytest

from overfly.errors import InputError
from overfly.flight.budget import Budget, check_budget
from overfly.flight.clock import BootClock
from overfly.flight.course import Course
from overfly.flight.heights import commanded_heights
from overfly.flight.joining import Joining
from overfly.flight.rolling import Rolling, Rules, Waypoint, from_items, to_items
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.planners.motion import Motion
from overfly_hil.faults.companion import FIELD, HOME, POND, ROWS
from support.flight import small_mission
from support.mission import FRAME, site_of


@pytest.fixture(scope="module")
def rules():
    return Rules(Airspace(site_of(FIELD, POND), HOME), (10, 40), Budget(Motion(5.0), 600))


@pytest.mark.parametrize("seed", range(30))
def test_every_mission_stays_inside_and_gets_home_in_time(rules, seed):
    random, airspace = np.random.default_rng(seed), rules.airspace
    start = (*airspace.nearest(random.uniform((0, 0), (120, 80))), 20.0)
    route = [start]
    for _ in range(8):
        legs = airspace.path(route[-1][:2], random.uniform((0, 0), (120, 80)))
        route += [(x, y, random.uniform(10, 40)) for x, y in legs]
    left_s = random.uniform(95, 250)

    rolling = rules.build(start, route[1:], left_s, stop=start, wait=True)
    points = [start, *(waypoint.point for waypoint in rolling.waypoints)]
    assert airspace.allows(np.array([*points, rules.top]))
    assert all(10 <= height_m <= 40 for *_, height_m in points)
    assert rules.budget.cost_s(points, HOME) + rolling.hold_s <= left_s


def test_waypoints_stand_off_from_the_edge_and_still_cover_the_route(rules):
    route = [(118, 10, 10), (118, 10, 20), (100, 40, 20), (100, 78, 20)]
    rolling = rules.build(rules.top, route, 600, stop=rules.top, wait=False)
    flown = np.array([waypoint.point for waypoint in rolling.waypoints[:4]])
    assert flown == pytest.approx(np.array([(117, 10, 10), (117, 10, 20), (100, 40, 20), (100, 77, 20)]))
    assert rolling.covers == tuple(route)


def test_a_spur_too_short_for_px4_to_fly_is_left_out(rules):
    route = [(100, 11.5, 10), (99, 10, 10), (80, 10, 10)]
    tip, after, *_ = rules.build((100, 4, 10), route, 600, stop=(100, 4, 10), wait=False).waypoints
    assert tip.point == after.point == route[1]


@pytest.mark.parametrize(("speed_mps", "height_m"), [(3, 38), (5, 38), (12, 35.9)])
def test_a_faster_aircraft_stays_further_under_the_top_of_the_band(speed_mps, height_m):
    assert commanded_heights([(0, 0, 10), (20, 0, 40)], (10, 40), speed_mps) == pytest.approx([height_m])


@pytest.mark.parametrize(
    ("route", "heights_m"),
    [
        ([(20, 0, 10.6), (20, 0, 10)], [10.3, 10.3]),
        ([(20, 0, 12), (21, 0, 11), (21, 0, 10), (21, 1, 10)], [10.3] * 4),
        ([(20, 0, 20), (20, 0, 10)], [20, 10.3]),
        ([(20, 0, 12), (40, 0, 10), (60, 0, 10)], [12, 10.3, 10]),
        ([(20, 0, 30), (20, 0, 29)], [30, 29]),
    ],
)
def test_only_a_short_steep_descent_near_the_bottom_of_the_band_is_levelled(route, heights_m):
    assert commanded_heights([(0, 0, 10), *route], (10, 40), 5) == pytest.approx(heights_m)


def test_a_fast_cruise_is_not_counted_on_until_it_has_been_flown():
    stock, fast = Budget(Motion(5.0), 600), Budget(Motion(10.0), 600)
    assert fast.pace == pytest.approx(1.2 * stock.pace)
    fast.flew(120, 120)
    assert fast.pace < 1.03 * stock.pace


def test_a_nudge_makes_no_leg_between_repeats_of_a_point(rules):
    point = (90, 40, 10)
    nudged = rules.nudged(Rolling((Waypoint(point), Waypoint(point), Waypoint((90, 60, 10)))), point)
    assert [waypoint.point[2] for waypoint in nudged.waypoints] == pytest.approx([10.01, 10.01, 10])


def test_a_waypoint_is_missed_only_after_it_has_been_approached():
    course = Course()
    course.load(Rolling((Waypoint((0, 0, 10)),)))
    assert not any(course.overrun((x_m, 2.5, 10)) for x_m in (2, 4, 6, 4, 2, 0))
    assert course.overrun((-3, 2.5, 10))


@pytest.mark.parametrize(("height_m", "climb_mps", "may"), [(38, 2, False), (38, 0, True), (25, 3, True)])
def test_it_does_not_turn_while_a_climb_could_carry_it_out_of_the_band(rules, height_m, climb_mps, may):
    assert Joining(rules, (90, 40, height_m), (2, 0, climb_mps), 0.5).can_turn((90, 60, 20)) == may


def test_it_waits_for_more_unless_the_route_ends(rules):
    def holds(route, wait):
        return [point.hold_s for point in rules.build(rules.top, route, 600, stop=None, wait=wait).waypoints]

    assert holds(ROWS[:1], wait=True) == [0, 15]
    assert holds(ROWS[:1], wait=False) == [0, 0]
    assert holds([(110, 8, 10), (10, 8, 10)] * 5, wait=False) == [0] * 6 + [15]


def test_our_mission_is_known_by_its_seal_until_someone_edits_it(rules):
    rolling = rules.build(rules.top, ROWS[:2], 600, stop=None, wait=True)
    items = to_items(rolling, FRAME, 5.0)
    assert items[0].param2 == pytest.approx(5, abs=0.003)
    for found, sent in zip(from_items(items, FRAME).waypoints, rolling.waypoints, strict=True):
        assert math.dist(found.point, sent.point) < 0.02

    for change in ({"x": items[2].x + 1}, {"z": 11.0}, {"param1": 5.0}, {"command": 21}):
        assert from_items([*items[:2], items[2]._replace(**change), *items[3:]], FRAME) is None
    assert from_items([items[0]._replace(param2=5.0), *items[1:]], FRAME) is None
    assert from_items(items[:-1], FRAME) is None
    assert from_items(items, LocalFrame(47.5, 8.5)) is None


def test_a_budget_too_small_to_take_off_and_return_is_bad_input():
    check_budget(small_mission(budget_s=100), site_of(FIELD), HOME)
    with pytest.raises(InputError, match="budget_s"):
        check_budget(small_mission(budget_s=40), site_of(FIELD), HOME)
    with pytest.raises(InputError, match="budget_s"):
        check_budget(small_mission(budget_s=100), site_of(FIELD), (-500, 0))


def test_the_battery_is_reckoned_from_its_drain():
    budget = Budget(Motion(5.0), 5000)
    for time_s in range(300):
        budget.battery(time_s, round(100 - time_s / 10))
    assert budget.battery_left_s(300) == pytest.approx(550, abs=15)
    for time_s in range(300, 360):
        budget.battery(time_s, round(70 - (time_s - 300) / 5))
    assert budget.battery_left_s(360) == pytest.approx(215, abs=10)


def test_wind_a_slow_pace_and_a_slow_landing_make_the_way_home_longer():
    budget, way = Budget(Motion(5.0), 600), [(0, 0, 10), (500, 0, 10)]
    calm_s = budget.cost_s(way, (0, 0))
    budget.configure({"MPC_XY_VEL_MAX": 12}, wind_mps=9.5)
    assert budget.cost_s(way, (0, 0)) == pytest.approx(calm_s + 105, abs=5)
    budget.configure({"MPC_Z_V_AUTO_DN": 1.0})
    assert budget.cost_s(way, (0, 0)) == pytest.approx(calm_s + 10, abs=2)
    for _ in range(200):
        budget.flew(2.0, 1.0)
    assert budget.pace == pytest.approx(1.8, abs=0.1)


def test_a_boot_clock_runs_on_through_silence_and_reboot():
    wall_s = [0.0]
    clock, times_s = BootClock(lambda: wall_s[0]), []
    for wall_s[0], boot_s in ((0, 100), (0.1, 101), (0.2, 102), (10.7, None), (10.7, 1), (10.8, 2)):
        if boot_s:
            clock.follow(boot_s)
        times_s.append(clock.now())
    assert times_s == pytest.approx([0, 1, 2, 12, 12, 13])
