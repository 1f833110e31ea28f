from dataclasses import replace

import numpy as np

from overfly.planners.guided import Guided
from overfly.planners.learned.tree import SearchSettings
from overfly.planners.policy import Policy
from overfly_hil.tasks.ch4 import BUDGET_S, Ch4
from overfly_tools.bench.trial import fly


def indifferent(inputs):
    return np.where(inputs.moves[:, :, 0] > 0, 0.0, -1e9), np.zeros(len(inputs.moves))


def flown(seed, planner, *settings):
    return fly(Ch4(seed), lambda task: planner(replace(task, model=indifferent), *settings))


def test_the_search_mends_an_actor_that_knows_nothing_and_keeps_to_the_budget():
    searched = [flown(seed, Guided) for seed in range(2)]
    bare = [flown(seed, Policy) for seed in range(2)]
    assert sum(r["final_trace"] for r in searched) < 0.7 * sum(r["final_trace"] for r in bare)
    assert all(0.9 * BUDGET_S < r["flight_s_total"] <= BUDGET_S + 1e-6 for r in searched)


def test_with_a_margin_that_nothing_meets_it_flies_the_actors_moves():
    assert (
        flown(0, Guided, SearchSettings(simulations=4, margin=100))["waypoints"]
        == flown(0, Policy)["waypoints"]
    )
