import numpy as np
import pytest

from overfly.maps.cover import CoverMap
from overfly.mission.grid import Grid
from overfly.sensing.camera import Pose
from overfly.sensing.observation import ClassObservation, read_look
from support.segmenters import confusion

GRID = Grid(0.0, 0.0, 1.0, 12, 12)
SOIL, WEED = (1, 0, 0), (0, 0, 1)
HERE = (5, 5)


def look(shares, height_m, accuracy=0.9, *, cover=255, doubt=0.1):
    means = np.tile(np.float32([*shares, doubt, 2 * doubt])[:, None, None], (1, 5, 5))
    covers, matrix = np.full((5, 5), cover, np.uint8), np.array(confusion(accuracy))
    return ClassObservation.of(0.0, Pose(5.5, 5.5, height_m), 3, 3, means, covers, matrix)


def fused(*looks):
    belief = CoverMap(GRID, np.ones(GRID.shape, bool), np.array([False, False, True]), 0.2)
    for one in looks:
        belief.fuse(one)
    return belief


@pytest.mark.parametrize("accuracy", [0.5, 0.9])
@pytest.mark.parametrize("frames", [1, 100])
def test_a_cell_is_as_sure_as_the_confusion_matrix_however_long_it_hovers(accuracy, frames):
    kind, probability = fused(*[look(WEED, 40, accuracy)] * frames).estimate()
    assert (kind[HERE], probability[HERE]) == pytest.approx((2, accuracy), abs=1e-3)
    assert np.isnan([kind[0, 0], probability[0, 0]]).all()


def test_hovering_settles_no_doubtful_cover():
    doubtful = look((0.75, 0, 0.25), 40, 0.6)
    once = fused(doubtful).chance()[HERE]
    assert 0.5 < once < 0.75
    assert fused(*[doubtful] * 100).chance()[HERE] == pytest.approx(once, abs=1e-4)
    assert fused(doubtful, look((0.75, 0, 0.25), 10, 0.97)).chance()[HERE] > 0.9


@pytest.mark.parametrize("high_m", [20, 40])
@pytest.mark.parametrize("order", [1, -1])
def test_one_low_look_overrules_a_hundred_high_ones(high_m, order):
    belief = fused(*[*[look(WEED, high_m)] * 100, look(SOIL, 10)][::order])
    assert belief.cover()[HERE] < 0.01
    assert belief.chance()[HERE] < 0.001
    assert belief.seen_from_m[HERE] == 10


def test_a_sliver_at_the_edge_of_a_low_look_overrules_nothing():
    assert fused(look(WEED, 20), look(SOIL, 10, cover=30)).cover()[HERE] == pytest.approx(1)


def test_looks_from_one_height_are_averaged():
    belief = fused(look(WEED, 10, doubt=0.4), *[look(SOIL, 10, doubt=0.2)] * 3)
    layers = belief.scores.by_name()
    assert belief.cover()[HERE] == pytest.approx(0.25)
    assert [layers[name][HERE] for name in ("hits", "uncertainty", "novelty")] == pytest.approx(
        [4, 0.25, 0.5]
    )
    np.testing.assert_allclose(belief.probabilities().sum(axis=0), 1, atol=1e-6)


def test_chance_rises_with_cover_and_spreads_to_unseen_ground():
    maps = [fused(look((1 - cover, 0, cover), 40, 0.6)).chance() for cover in (0, 0.1, 0.2, 0.6)]
    assert [chance[HERE] for chance in maps] == pytest.approx([0, 0.13, 0.5, 1], abs=0.03)
    assert 0 < maps[0][0, 0] < maps[-1][0, 0]


def test_a_look_is_stored_exactly():
    before = look((0.7, 0.29, 0.01), 12.5)
    after = read_look(before.to_bytes())
    for name, value in vars(before).items():
        np.testing.assert_array_equal(getattr(after, name), value)
    np.testing.assert_allclose(after.shares[:, 0, 0], (0.7, 0.29, 0.01), rtol=0.05)
