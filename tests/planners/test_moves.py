import numpy as np
import pytest
import shapely

from overfly.planners.moves import Lattice
from support.planning import HOLED_L, SQUARE, task_for

RANDOM_POSES = np.random.default_rng(0).uniform(0, 10, (200, 3))


def distance(start, end):
    return np.linalg.norm(np.subtract(end, start), axis=-1)


def neighbours(side=6, end=None):
    poses = np.array([(x, y, 1.0) for y in range(side) for x in range(side)])
    return Lattice(poses, distance, distance(poses[:, None], poses[None]) == 1, end)


def test_the_nearest_pose_is_the_one_that_a_plain_search_finds():
    lattice = Lattice(RANDOM_POSES, distance)
    points = np.random.default_rng(1).uniform(-5, 15, (40, 5, 3))
    expected = distance(points[..., None, :], RANDOM_POSES).argmin(axis=-1)
    assert (lattice.index(points) == expected).all()
    assert (lattice.snap(points[0, 0], points) == RANDOM_POSES[expected]).all()
    assert lattice.index(RANDOM_POSES[17]) == 17


def test_snapped_paths_take_only_allowed_steps_and_allowed_paths_stay_as_they_are():
    lattice, here = neighbours(), np.array([2.0, 2.0, 1.0])
    paths = lattice.snap(here, np.random.default_rng(2).uniform(-2, 8, (30, 6, 3)))
    assert (distance(here, paths[:, 0]) == 1).all()
    assert (distance(paths[:, :-1], paths[:, 1:]) == 1).all()
    assert (lattice.snap(here, paths) == paths).all()


def test_finishing_costs_the_shortest_walk_to_the_end():
    lattice = neighbours(end=35)
    assert lattice.finish(lattice.poses) == pytest.approx(10 - lattice.poses[:, :2].sum(axis=1))
    assert not neighbours().finish(lattice.poses).any()


@pytest.mark.parametrize("field", [HOLED_L, shapely.box(3, 3, 21, 19)], ids=["holed", "under a footprint"])
def test_a_flights_options_and_snapped_points_may_be_flown_to(field):
    task, _ = task_for(field, band_m=(10, 100))
    here = np.array([*task.airspace.home_xy, 10.0])
    wild = np.random.default_rng(3).uniform(-100, 300, (8, 5, 3))
    for poses in (task.moves.options(here), task.moves.snap(here, wild).reshape(-1, 3)):
        assert set(poses[:, 2]) == {10, 100}
        assert all(task.airspace.allows(np.vstack([here, task.moves.legs(here, pose)])) for pose in poses)


def test_a_flight_keeps_in_hand_what_the_return_takes():
    task, _ = task_for(SQUARE)
    poses = task.moves.options(np.array([150.0, 100.0, 10.0]))
    away_m = distance(poses[:, :2], task.airspace.home_xy)
    expected = [task.motion.return_s(*each) for each in zip(away_m, poses[:, 2], strict=True)]
    assert task.moves.finish(poses) == pytest.approx(expected)


def test_a_move_across_a_hole_costs_more_than_a_clear_one_of_its_length():
    moves, start = task_for(HOLED_L)[0].moves, np.array([20.0, 50.0, 10.0])
    across, clear, none = moves.cost(start, start + np.array([[50, 0, 0], [0, 50, 0], [0, 0, 0]]))
    assert across > 1.5 * clear > 15
    assert none == 0
