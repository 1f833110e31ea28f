import math

import numpy as np
import pytest
import shapely
from shapely import affinity

from overfly.planners.base import Situation
from overfly.planners.coverage import Coverage, far_side_xy, lawnmower
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of

TRIANGLE = shapely.Polygon([(0, 0), (260, 30), (60, 140)])
DISC = shapely.Point(0, 0).buffer(70)
STRIP = shapely.box(0, 0, 150, 8)


@pytest.mark.parametrize("field", [SQUARE, HOLED_L, TRIANGLE, DISC, STRIP, affinity.rotate(HOLED_L, 33)])
def test_it_inspects_the_whole_field_from_inside_it(field):
    task, site = task_for(field)
    flown = fly(Coverage(task), task, site, spots(site))
    assert np.isfinite(flown.inspected_s[site.inside]).mean() > 0.985
    assert task.airspace.allows(flown.track)
    assert (flown.track[:, 2] == task.low_m).all()


def test_rows_follow_the_long_side_and_just_touch():
    task, _ = task_for(affinity.rotate(shapely.box(0, 0, 300, 115), 25))
    legs = np.diff(lawnmower(task), axis=0)
    rows, steps = legs[::2], legs[1::2]
    assert len(rows) == 10  # 115 m in swaths of 11.55 m
    assert np.arctan2(rows[:, 1], rows[:, 0]) % math.pi == pytest.approx(math.radians(25))
    assert np.linalg.norm(steps, axis=1) == pytest.approx(11.5, abs=0.05)


def test_it_starts_on_either_side():
    task, _ = task_for(SQUARE)
    near, far = (
        abs(start[1] - task.airspace.home_xy[1]) for start in (lawnmower(task)[0], far_side_xy(task))
    )
    assert near < 10
    assert far > 140


def test_a_second_battery_skips_what_is_inspected():
    task, site = task_for(SQUARE)
    done = site.inside & (site.grid.centres()[1] < 80)
    view = view_of(site, np.zeros(done.shape, np.float32), done, done)
    route = Coverage(task).plan(view, Situation(np.array([4.0, 4.0, 10.0]), np.empty((0, 3)), 0, 600.0))
    assert 80 < route[:, 1].min() < 92
    assert route[:, 1].max() > 150
