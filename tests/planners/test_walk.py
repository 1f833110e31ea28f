import numpy as np
import pytest

from overfly.maps.kalman import KalmanMap, matern32
from overfly.maps.measure import BlockCamera
from overfly.maps.process import GaussianProcess
from overfly.maps.views import scalar_view
from overfly.mission.grid import Grid
from overfly.planners.route import sketch
from overfly.planners.route.guess import Guess
from overfly_hil.tasks import ch4, ch5
from overfly_hil.tasks.trial import cell_poses
from overfly_tools.bench import catnipp
from overfly_tools.bench.trial import fly


def mean(trial, planner, key, count):
    return np.mean([fly(trial(seed), planner)[key] for seed in range(500, 500 + count)])


def test_it_leaves_a_fraction_of_greedys_trace_in_chapter_4():
    assert mean(ch4.Ch4, "route", "final_trace", 6) < 0.3 * mean(ch4.Ch4, "greedy", "final_trace", 6)


@pytest.mark.parametrize(("trial", "count"), [(ch5.Continuous, 3), (ch5.Discrete, 8)])
def test_it_gains_sooner_than_greedy_in_chapter_5(trial, count):
    route, greedy = (mean(trial, name, "information_integral", count) for name in ("route", "greedy"))
    assert route > 1.04 * greedy


def test_it_spends_its_budget_and_ends_where_it_must():
    record = fly(catnipp.Catnipp(1, 6), "route")
    assert record["waypoints"][-1][:2] == [1, 1]
    assert 5.7 < record["flight_s_total"] < 6 + 1e-6
    assert min(record["cpu_s"]) > 0  # the planner chose every step; the loop never had to bring it home


def test_point_gains_are_those_of_the_process_also_after_a_change():
    grid = Grid(0, 0, 0.1, 10, 10)
    rng, places = np.random.default_rng(0), cell_poses(grid, 1.0)
    belief = GaussianProcess(grid, 0.5, 1.0, 0.3, 0.01)
    chance, prior = rng.random(100), belief.covariance.copy()
    model = sketch.of_points(prior, prior, prior.diagonal(), chance, 0.01)
    work, gains, walk = sketch.workspace(model, 12), np.empty(12), rng.integers(100, size=12)
    sketch.look_along(model, work, walk, 12, gains)
    walk[5] = walk[2]
    sketch.look_along(model, work, walk, 12, gains)
    for pose, gain in zip(walk, gains, strict=True):
        before = belief.variance.ravel() @ chance
        belief.update(places[pose, :2], 0.0)
        assert gain == pytest.approx(before - belief.variance.ravel() @ chance, rel=1e-3)


def test_unseen_cells_are_guessed_from_the_side_that_they_are_on():
    grid = Grid(0, 0, 4, 15, 15)
    truth = np.where(np.arange(15) < 7, 0.9, 0.1) * np.ones((15, 1))
    belief, camera = KalmanMap(grid, 0.5, matern32(grid, 1.82, 3.67)), BlockCamera(grid)
    guess = Guess(scalar_view(belief, 0.4, camera))
    for x_m in range(6, 60, 12):
        measure = camera(np.array([x_m, 6.0, 8.0]))
        belief.update(measure, measure.read(truth))
    chance = guess.chance(scalar_view(belief, 0.4, camera))
    assert chance[7, :5].min() > 0.75
    assert chance[7, 9:].max() < 0.35
