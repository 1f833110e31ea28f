"""The papers' planners: on small tasks whose best answer is known, on the benchmarks, and in flight."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import shapely

from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.view import View
from overfly.mission.grid import Grid
from overfly.planners.base import Situation, Task
from overfly.planners.cmaes import Cmaes
from overfly.planners.lattice_coverage import LatticeCoverage
from overfly.planners.moves import Lattice
from overfly.planners.registry import PLANNERS
from overfly_hil.tasks.ch4 import Ch4
from overfly_hil.tasks.ch5 import Continuous, Discrete
from overfly_tools.bench import trial
from overfly_tools.bench.catnipp import Catnipp
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of

SEARCHES = ["greedy", "mcts", "cmaes"]
BASELINES = ["random", *SEARCHES]
NOTHING = np.empty((0, 3))
SMALL = shapely.box(0, 0, 90, 70)


def distance(start, end):
    return np.linalg.norm(np.subtract(end, start), axis=-1)


def board(worth, reach=np.inf):
    """A look collects the worth of the one cell below it, once."""
    worth = np.array(worth, np.float32)
    grid, everywhere = Grid(-0.5, -0.5, 1.0, *worth.shape), np.ones(worth.shape, bool)
    poses = np.array([(x, y, 1.0) for y, x in np.ndindex(worth.shape)])
    outlook = CellOutlook(grid, everywhere, worth, lambda _: (0.4, 0.0), disk=True)
    view = View(
        grid, everywhere, worth, ~everywhere, ~everywhere,
        measure_uncertainty=lambda: worth, make_outlook=lambda: outlook,
    )  # fmt: skip
    return Lattice(poses, distance, distance(poses[:, None], poses[None]) <= reach), view


def first_plan(name, lattice, view, start, budget, **task):
    planner = PLANNERS[name](Task(moves=lattice, **task))
    return planner.plan(view, Situation(lattice.poses[start], NOTHING, 0, budget))


def test_greedy_takes_the_most_gain_for_its_cost_that_it_can_afford():
    lattice, view = board([[9, 1.0, 0, 0, 3.0]])
    assert first_plan("greedy", lattice, view, 0, 9)[0, 0] == 1
    assert first_plan("greedy", lattice, view, 0, 9, cost_offset=1.0)[0, 0] == 4
    assert first_plan("greedy", lattice, view, 0, 3.9, cost_offset=1.0)[0, 0] == 1


def test_random_draws_evenly_from_the_affordable_moves():
    lattice, view = board(np.ones((1, 6)))
    drawn = [first_plan("random", lattice, view, 0, 3, seed=seed)[0, 0] for seed in range(300)]
    assert np.bincount(np.array(drawn, int), minlength=6) == pytest.approx([0, 100, 100, 100, 0, 0], abs=25)


def test_mcts_passes_up_a_small_gain_for_a_large_one():
    lattice, view = board([[0, 0, 1.0, 0, 0.8, 5, 5]], reach=1)
    assert first_plan("greedy", lattice, view, 3, 3)[0, 0] == 2
    assert first_plan("mcts", lattice, view, 3, 3)[:, 0].tolist() == [4, 5, 6]


def test_cmaes_gains_more_for_its_cost_than_the_greedy_path_that_it_starts_from():
    def rate(generations, seed):
        lattice, view = board(np.random.default_rng(seed).random((9, 9)) ** 2)
        situation = Situation(lattice.poses[40], NOTHING, 0, 99)
        path = Cmaes(Task(moves=lattice), generations).plan(view, situation)
        assert len(path) == 5
        costs = distance(np.vstack([situation.position, path[:-1]]), path)
        return view.outlook.along(path[None]).sum() / costs.sum()

    assert sum(rate(30, seed) for seed in range(10)) > 1.01 * sum(rate(1, seed) for seed in range(10))


def test_mcts_comes_near_the_best_of_all_paths():
    lattice, view = board(np.random.default_rng(0).random((7, 7)) ** 2, reach=1)
    turns = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
    paths = lattice.poses[24] + np.cumsum(list(itertools.product(turns, repeat=3)), axis=1)
    found = view.outlook.along(first_plan("mcts", lattice, view, 24, 3)[None]).sum()
    assert found > 0.95 * view.outlook.along(paths).sum(axis=1).max()


@pytest.mark.parametrize("name", [*BASELINES, "coverage"])
def test_nothing_affordable_gives_an_empty_route(name):
    assert first_plan(name, *board(np.ones((3, 3))), 0, 0.5).shape == (0, 3)


@pytest.mark.parametrize("name", BASELINES)
def test_barren_ground_still_gives_an_affordable_route(name):
    lattice, view = board(np.zeros((4, 4)), reach=1)
    route = np.vstack([lattice.poses[0], first_plan(name, lattice, view, 0, 3)])
    assert 1 < len(route) <= 4
    assert (distance(route[:-1], route[1:]) == 1).all()


def short(make, budget, seed=3):
    mission = make(seed)
    mission.budget = budget
    return mission


@pytest.mark.parametrize("name", [*SEARCHES, "coverage"])
@pytest.mark.parametrize(
    ("make", "budget", "score"),
    [
        (Ch4, 80, "trace"),
        (Continuous, 25, "uncertainty"),
        (Discrete, 25, "uncertainty"),
        (Catnipp, 4, "trace"),
    ],
)
def test_each_beats_random_on_each_benchmark_within_the_budget(name, make, budget, score):
    flown, by_chance = (trial.fly(short(make, budget), each) for each in (name, "random"))
    assert flown[f"final_{score}"] < by_chance[f"final_{score}"]
    assert flown["flight_s_total"] <= budget + 1e-6


@pytest.mark.parametrize("name", [*BASELINES, "coverage"])
def test_a_fixed_end_is_reached_by_the_planner_itself(name):
    flown = trial.fly(short(Catnipp, 2.4), name)
    assert flown["waypoints"][-1][:2] == [1, 1]
    assert all(flown["cpu_s"]), "the loop, which plans nothing, had to lead it there"


@pytest.mark.parametrize("name", BASELINES)
def test_a_seed_gives_one_route(name):
    first, second = (trial.fly(short(Ch4, 40), name)["waypoints"] for _ in range(2))
    assert first == second


def test_the_lawnmower_tiles_chapter_4s_field_with_low_footprints():
    waypoints = np.array(trial.fly(Ch4(), "coverage")["waypoints"])
    lane = [6, 18, 30, 42, 54]
    assert waypoints[:10].tolist() == [[6, y, 8] for y in lane] + [[18, y, 8] for y in lane[::-1]]


def test_the_lawnmower_spreads_its_lanes_to_cross_the_field_with_a_point_sensor():
    spread, dense = (
        trial.fly(Continuous(), planner) for planner in ("coverage", lambda task: LatticeCoverage(task, 25))
    )
    assert (np.ptp(spread["waypoints"], axis=0)[:2] > 0.6).all()
    assert spread["final_uncertainty"] < dense["final_uncertainty"]


@pytest.mark.parametrize("name", SEARCHES)
def test_a_survey_inspects_far_apart_spots_within_the_airspace_and_then_ends(name):
    task, site = task_for(HOLED_L)
    hot = spots(site, (200, 30), (20, 160), (75, 60))
    flown = fly(PLANNERS[name](task), task, site, hot)
    assert np.isfinite(flown.inspected_s[hot]).mean() > 0.97
    assert task.airspace.allows(flown.track)
    assert flown.time_s < 1000


@pytest.mark.parametrize("name", BASELINES)
def test_a_short_survey_leaves_time_to_come_home(name):
    task, site = task_for(HOLED_L)
    flown = fly(PLANNERS[name](task), task, site, site.inside, budget_s=200)
    assert 150 < flown.time_s + task.moves.finish(flown.track[-1]) <= 205
    assert task.airspace.allows(flown.track)


def test_a_field_with_nothing_in_it_is_all_seen_before_the_survey_ends():
    task, site = task_for(SMALL)
    flown = fly(PLANNERS["greedy"](task), task, site, spots(site))
    assert flown.seen[site.inside].mean() > 0.99
    assert flown.time_s < 400


@pytest.mark.parametrize("name", BASELINES)
def test_the_route_stands_until_its_end_is_near_and_then_grows(name):
    task, site = task_for(SQUARE)
    view = view_of(site, np.full(site.grid.shape, 0.1, np.float32), ~site.inside, ~site.inside)
    planner, here = PLANNERS[name](task), np.array([50.0, 50.0, 10.0])
    ahead = np.array([[55.0, 50.0, 10.0], [60.0, 55.0, 10.0]])
    assert (planner.plan(view, Situation(here, ahead, 1, 600.0)) == ahead).all()
    route = planner.plan(view, Situation(here, ahead, 2, 600.0))
    assert (route[:2] == ahead).all()
    assert task.motion.times(route[1:])[-1] > 8


REHEARSAL = """
import sys, tempfile
from numba.core.dispatcher import Dispatcher
from overfly.flight.surveyor import Surveyor
from overfly_hil.generate import generate_world
from overfly_hil.simulation import simulate
from overfly_tools.bench.cases import standard_mission

def loaded():
    modules = [module for name, module in sys.modules.items() if name.startswith("overfly.")]
    kernels = [item for module in modules for item in vars(module).values() if isinstance(item, Dispatcher)]
    return set(sys.modules) | {(item.__name__, types) for item in kernels for types in item.signatures}

def plan(self, situation, plan=Surveyor.plan):
    before, route = loaded(), plan(self, situation)
    assert situation.time_left_s == 3600 or loaded() == before, loaded() - before
    return route

Surveyor.plan = plan
for name in ("random", "greedy", "mcts", "cmaes"):
    assert "cmaes" not in sys.modules
    mission = standard_mission(5, (80, 64))
    mission = mission.model_copy(
        update={"planner": name, "flight": mission.flight.model_copy(update={"budget_s": 240})}
    )
    with tempfile.TemporaryDirectory() as folder:
        summary = simulate(mission, generate_world(1, 10_000), folder)
    assert summary["counts"]["plans"] > 10 and not summary["counts"].get("plans_rejected"), summary
    assert summary["flight_time_s"] <= 240 and summary["counts"]["uploads"] < 24, summary
"""


def test_each_flies_the_simulator_with_no_plan_refused_and_nothing_loaded_in_flight():
    """In a fresh process, where no other test has loaded anything."""
    result = subprocess.run([sys.executable, "-c", REHEARSAL], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
