from dataclasses import replace

import numpy as np
import pytest
import shapely

from overfly.planners.base import Situation
from overfly.planners.coverage import Coverage
from overfly.planners.route import Route
from overfly.planners.route.anneal import Aim
from overfly.planners.route.search import Search, ground_of
from overfly.planners.route.swath import Ground, sweep
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of


def t90(flown, hot):
    return np.quantile(flown.inspected_s[hot], 0.9, method="higher")


@pytest.mark.parametrize("field", [SQUARE, HOLED_L])
def test_it_scouts_and_then_inspects_sooner_than_a_lawnmower(field):
    task, site = task_for(field)
    hot = spots(site, (20, 150), (75, 120), (190, 30), (120, 20), (15, 50))
    flown = fly(Route(task), task, site, hot)
    assert np.isfinite(flown.inspected_s[hot]).all()
    assert t90(flown, hot) < 0.7 * t90(fly(Coverage(task), task, site, hot), hot)
    assert task.airspace.allows(flown.track)
    assert task.low_m <= flown.track[:, 2].min() < 30 < flown.track[:, 2].max() <= task.high_m


def test_with_nothing_interesting_it_looks_everywhere_and_lands():
    task, site = task_for(SQUARE)
    flown = fly(Route(task), task, site, spots(site))
    assert flown.seen[site.inside].mean() > 0.97
    assert flown.time_s < 0.5 * fly(Coverage(task), task, site, spots(site)).time_s


def test_a_pass_that_found_nothing_is_followed_by_the_ground_it_left_out():
    task, site = task_for(SQUARE)
    planner, nothing = Route(task), spots(site)
    chance = np.full(site.grid.shape, 0.05, np.float32)
    start = Situation(np.array([3.0, 3.0, 10.0]), np.empty((0, 3)), 0, 1000.0)
    assert planner.plan(view_of(site, chance, nothing, nothing), start)[:, 2].max() > 30

    unseen = spots(site, (190, 150), radius_m=25)
    last_leg = Situation(np.array([30.0, 20.0, 40.0]), np.array([[20.0, 20.0, 35.0]]), 1, 800.0)
    route = planner.plan(view_of(site, 0.001 * chance * unseen, ~unseen, nothing), last_leg)
    assert np.hypot(*(route[:, :2] - (190, 150)).T).min() < 25


def test_with_everything_interesting_it_mows():
    task, site = task_for(SQUARE)
    flown, mown = (fly(planner(task), task, site, site.inside) for planner in (Route, Coverage))
    assert np.isfinite(flown.inspected_s[site.inside]).mean() > 0.99
    assert t90(flown, site.inside) < 1.15 * t90(mown, site.inside)


def test_with_no_room_to_climb_it_still_finds_every_spot():
    task, site = task_for(shapely.box(0, 0, 120, 90), (10.0, 10.0))
    hot = spots(site, (100, 70), (20, 75))
    flown = fly(Route(task), task, site, hot)
    assert np.isfinite(flown.inspected_s[hot]).all()
    assert (flown.track[:, 2] == 10).all()


def test_a_short_battery_is_spent_on_spots_and_ends_within_reach_of_home():
    task, site = task_for(shapely.box(0, 0, 600, 500))
    hot = spots(site, *np.random.default_rng(1).uniform(0, 600, (120, 2)))
    flown = fly(Route(task), task, site, hot, budget_s=500)
    home_m = np.hypot(*(flown.track[-1, :2] - task.airspace.home_xy))
    assert 400 < flown.time_s + task.motion.return_s(home_m, task.low_m) < 520
    mown = fly(Coverage(task), task, site, hot, budget_s=250)
    assert np.isfinite(flown.inspected_s[hot]).sum() > 1.3 * (mown.inspected_s[hot] < 450).sum()


@pytest.mark.parametrize("budget_s", [70, 85])
def test_a_battery_too_short_for_one_row_is_still_used(budget_s):
    task, site = task_for(SQUARE)
    flown = fly(Route(task), task, site, spots(site), budget_s)
    assert flown.time_s > 0.4 * (budget_s - task.motion.return_s(0.0, task.low_m))


def test_the_same_seed_gives_the_same_flight():
    tracks = []
    for seed in (3, 3, 4):
        task, site = task_for(SQUARE, seed=seed)
        tracks.append(fly(Route(task), task, site, spots(site, (50, 50), (150, 120))).track)
    assert np.array_equal(tracks[0], tracks[1])
    assert not np.array_equal(tracks[0], tracks[2])


def test_a_swath_is_the_trapezium_that_the_footprint_sweeps():
    rng = np.random.default_rng(0)
    ground = Ground(rng.random((60, 70), np.float32), -20.0, 5.0, 2.0, 0.5, 0.4, np.inf, 0.3, 1.0)
    x, y = -19 + 2 * np.arange(70)[None, :], 6 + 2 * np.arange(60)[:, None]
    for _ in range(50):
        points = rng.uniform((-40, -10, 5), (140, 140, 30), (2, 3))
        ahead = (points[1, :2] - points[0, :2]) / np.hypot(*(points[1, :2] - points[0, :2]))
        corners = [
            point[:2]
            + way * ahead * (0.4 * point[2] - 1)
            + side * ahead[::-1] * (1, -1) * (0.5 * point[2] - 0.3)
            for point, way in zip(points, (-1, 1), strict=True)
            for side in (way, -way)
        ]
        expected = shapely.contains_xy(shapely.Polygon(corners), x, y)
        looks = np.zeros((60, 70), np.int16)
        gained = sweep(ground, looks, points, 0, 1, 1)
        assert (looks != expected).sum() <= 1
        assert gained == pytest.approx(ground.worth[looks > 0].sum(), rel=1e-4)
        assert sweep(ground, looks, points, 1, 0, -1) == -gained
        assert not looks.any()


def test_annealing_keeps_exact_accounts_and_its_fixed_points():
    task, site = task_for(HOLED_L)
    search = Search(task)
    worth = spots(site, *np.random.default_rng(2).uniform(0, 200, (40, 2)), radius_m=4).astype(np.float32)
    ground = ground_of(search.task, site.grid, worth, 10.0, 6, 11.0)
    aim = Aim(0.9 * float(worth.sum()), 1.0, 2000.0, (1e-3, 60.0), (10.0, 10.0), 10.0, task.airspace.home_xy)
    kept = np.array([[5.0, 5.0, 10.0], [20.0, 8.0, 10.0]])
    draft, price = search.draft(kept, ground, aim, 4)
    result = search.anneal(draft, 2, ground, aim, price, 2.0, 30_000)
    recounted = search.anneal(result.points, 2, ground, aim, price, 0.0, 0)
    assert result.worth == pytest.approx(recounted.worth, rel=1e-4)
    assert result.worth == pytest.approx(aim.goal, abs=13)  # a spot is taken whole or left
    assert result.time_s == pytest.approx(task.motion.times(result.points)[-1])
    assert result.time_s < task.motion.times(draft)[-1]
    assert np.array_equal(result.points[:2], kept)
    assert task.airspace.allows(result.points)


def test_scouting_ends_once_the_battery_has_enough_of_the_best_ground():
    task, site = task_for(shapely.box(0, 0, 900, 700), (10.0, 100.0))
    x, y = site.grid.centres()
    seen, nothing = site.inside & (y < 200), spots(site)
    high_up = Situation(np.array([800.0, 100.0, 100.0]), np.empty((0, 3)), 0, 1500.0)

    def keeps_scouting(hot):
        planner, unknown = Route(task), np.full(hot.shape, 0.2, np.float32)
        first = planner.plan(view_of(site, unknown, nothing, nothing), high_up)
        chance = np.where(seen, hot, unknown).astype(np.float32)
        route = planner.plan(view_of(site, chance, seen, nothing), replace(high_up, ahead=first))
        return (route[:, 2] > 50).sum() > 1

    # A solid block fills the battery. With a small one and thin ground, more such blocks are worth finding.
    assert not keeps_scouting(seen & (x < 450))
    assert keeps_scouting(
        seen & ((x < 100) | (np.random.default_rng(0).random(seen.shape) < 0.1) & (x < 450))
    )
