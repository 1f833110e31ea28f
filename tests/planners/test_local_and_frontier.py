"""The planners that were made for labels flights, on ordinary surveys and on a benchmark's lattice."""

import numpy as np
import pytest

from overfly.planners.frontier import frontier
from overfly.planners.registry import FOR_LABELS, PLANNERS
from overfly_hil.tasks.ch4 import Ch4
from overfly_tools.bench import trial
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of


def test_the_frontier_is_the_ring_round_the_seen_ground():
    _, site = task_for(SQUARE)
    seen = np.zeros(site.grid.shape, bool)
    seen[10:20, 10:20] = True
    places = frontier(view_of(site, seen.astype(np.float32), seen, seen), 5)
    cells = (places - (site.grid.west_m, site.grid.south_m)) / site.grid.cell_m
    assert len(cells) == 12
    np.testing.assert_allclose(np.abs(cells - 15).max(axis=1), 7.5)


@pytest.mark.parametrize("name", FOR_LABELS)
def test_an_ordinary_survey_stays_in_the_airspace_and_comes_home_in_time(name):
    task, site = task_for(HOLED_L)
    flown = fly(PLANNERS[name](task), task, site, spots(site, (75, 60)), budget_s=200)
    assert 150 < flown.time_s + task.moves.finish(flown.track[-1]) <= 205
    assert task.airspace.allows(flown.track)


@pytest.mark.parametrize("name", FOR_LABELS)
def test_they_fly_a_lattice(name):
    assert len(np.unique(trial.fly(Ch4(), name)["waypoints"], axis=0)) > 5
