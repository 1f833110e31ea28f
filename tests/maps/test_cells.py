"""The maps with independent cells, and their outlook."""

import copy
import math

import numpy as np
import pytest

from overfly.maps.classes import ClassCamera, ClassMap
from overfly.maps.disk import DiskMap
from overfly.maps.survey_view import SCOUTED, SHARPER, survey_view
from overfly.maps.views import class_view, disk_view
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.footprint import mark_inspected

GRID = Grid(-10, 4, 2, 20, 26)
CONFUSION = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.05, 0.05, 0.9]])
SENSOR = ClassCamera(GRID, CONFUSION)
CAMERA = Camera(320, 256, 60)


def poses(count, seed=0):
    return np.random.default_rng(seed).uniform((-12, 2, 4), (44, 46, 20), (count, 3))


def classified():
    belief, rng = ClassMap(GRID, 3), np.random.default_rng(0)
    for pose in poses(8):
        rows, columns = SENSOR.cells(pose)
        belief.update(rows, columns, rng.integers(3, size=len(rows)), CONFUSION)
    return belief


def test_classes_follow_bayes_rule():
    belief, cell = ClassMap(GRID, 3), (np.array([2]), np.array([5]))
    for observed in (0, 1):
        belief.update(*cell, np.array([observed]), CONFUSION)
    assert belief.probability[:, 2, 5] == pytest.approx(np.array([0.12, 0.07, 0.0025]) / 0.1925)
    assert belief.entropy[0, 0] == pytest.approx(math.log(3))


def test_a_perfect_sensor_that_contradicts_itself_leaves_a_belief():
    belief = ClassMap(GRID, 2)
    for observed in (0, 1):
        belief.update(np.array([0]), np.array([0]), np.array([observed]), np.eye(2))
    assert belief.probability[:, 0, 0] == pytest.approx(0.5)


@pytest.mark.parametrize("reward", ["agnostic", "specific"])
def test_the_class_outlook_averages_over_every_reading(reward):
    belief = classified()
    view = class_view(belief, [0, 2], SENSOR, reward)
    for pose, gain in zip(poses(6, 1), view.outlook.gains(poses(6, 1)), strict=True):
        cells, expected = SENSOR.cells(pose), 0
        for observed in range(3):
            twin = copy.deepcopy(belief)
            twin.update(*cells, np.full(len(cells[0]), observed), CONFUSION)
            expected += np.tensordot(CONFUSION[:, observed], belief.probability, 1) * twin.entropy
        drop = belief.entropy - expected
        worth = view.chance * (1 - np.exp(-drop)) if reward == "agnostic" else drop * (view.chance > 0.6666)
        assert gain == pytest.approx(worth[cells].sum(), rel=1e-4)


def painted():
    belief = DiskMap(GRID)
    for pose in poses(40):
        belief.update(pose / 2, pose[2])
    return belief


def flown():
    rng = np.random.default_rng(0)
    seen_from_m = rng.choice([np.inf, 8, 15], GRID.shape)
    chance, inspected = rng.random(GRID.shape, np.float32), seen_from_m == 8
    return survey_view(GRID, np.ones(GRID.shape, bool), chance, seen_from_m, inspected, CAMERA, 8, None)


@pytest.mark.parametrize(
    "view",
    [lambda: class_view(classified(), [1], SENSOR), lambda: disk_view(painted(), lambda v: v > 9), flown],
)
def test_a_path_gains_what_its_looks_do_one_after_another(view):
    root, paths = view().outlook, poses(30, 3).reshape(5, 6, 3)
    first, start = root.gains(paths[:, 0]), root.after(paths[0, 0])
    for path, gains in zip(paths, start.along(paths), strict=True):
        outlook = start
        for pose, gain in zip(path, gains, strict=True):
            assert outlook.gains(pose[None])[0] == pytest.approx(gain)
            outlook = outlook.after(pose)
    assert start.gains(paths[0, :1])[0] < first[0] or first[0] == 0
    assert (root.gains(paths[:, 0]) == first).all()


def test_the_disk_outlook_gains_what_a_reading_paints():
    belief, pose = painted(), np.array([33.0, 35, 5])
    view, before, radius = disk_view(belief, lambda v: v > 9), belief.uncertainty, belief.radius
    belief.update(pose, 0)
    assert belief.radius == radius
    assert view.outlook.gains(pose[None])[0] == pytest.approx(
        (view.chance * (before - belief.uncertainty)).sum()
    )


def test_disks_shrink_and_later_ones_paint_over_earlier():
    belief = DiskMap(Grid(0, 0, 1, 31, 31), 1.0)
    for _ in range(399):
        belief.update((10.5, 10.5), 0.5)
    belief.update((12.5, 10.5), 0.0)
    assert belief.radius == 2
    assert belief.mean[10, 7:16].tolist() == [1, 0.5, 0.5, 0, 0, 0, 0, 0, 1]


def test_the_disks_are_the_authors_once_moved_to_where_they_paint_them(shared):
    """Theirs lie one radius off along both axes, and lack their last row and column."""
    data = np.load(shared / "reference" / "waterberry_tylcv.npz")
    field, cells, theirs = data["fields"][2], data["fblm_cells_400"].astype(int), data["disk_estimate_400"][2]
    belief, last = DiskMap(Grid(0, 0, 1, 31, 31), 1.0), np.full((31, 31, 2), 99)
    offsets = np.moveaxis(np.indices((31, 31)), 0, -1)
    for cell in cells:
        belief.update(cell + 0.5, field[tuple(cell)])
        within = ((offsets - cell) ** 2).sum(axis=2) <= 4
        last[within] = (offsets - cell)[within]
    comparable = (last != 2).all(axis=2)[:-2, :-2]
    assert comparable.mean() > 0.6
    assert (belief.mean.T[:-2, :-2] == theirs[2:, 2:])[comparable].all()


def test_in_flight_only_a_low_look_takes_all_and_it_holds_at_any_heading():
    unseen, none = np.full(GRID.shape, np.inf), np.zeros(GRID.shape, bool)
    outlook = survey_view(GRID, ~none, np.ones(GRID.shape), unseen, none, CAMERA, 10, None).outlook
    high, low = np.array([15.0, 25, 30]), np.array([15.0, 25, 10])
    assert outlook.footprint(high)[1] == pytest.approx(1 - SCOUTED - SHARPER / 3)
    assert outlook.after(high).gains(high[None])[0] == 0
    cells, left = outlook.after(high).footprint(low)
    assert len(cells) == pytest.approx(math.pi * (CAMERA.footprint_m(10)[1] / 4) ** 2, rel=0.3)
    assert not left.any()
    for yaw_rad in (0, 0.7, 1.6):
        first_s = unseen.copy()
        mark_inspected(first_s, GRID, CAMERA, Pose(*low, yaw_rad=yaw_rad), 10, 0)
        assert np.isfinite(first_s.flat[cells]).all()
