"""The Kalman filter and the Gaussian process, and their outlook."""

import copy
import re
from statistics import NormalDist

import numpy as np
import pytest

from overfly.errors import InputError
from overfly.maps.kalman import KalmanMap, correlation, matern32, require_room
from overfly.maps.measure import BlockCamera, Measure
from overfly.maps.process import GaussianProcess
from overfly.maps.views import scalar_view
from overfly.mission.grid import Grid

SQUARE = Grid(0, 0, 4, 15, 15)
OBLONG = Grid(-8, 12, 4, 7, 9)


@pytest.fixture(scope="module")
def reference(shared):
    return dict(np.load(shared / "reference" / "kalman_reference.npz"))


def centres(grid):
    return np.column_stack([axis.ravel() for axis in np.broadcast_arrays(*grid.centres())])


def matern(a, b, variance=2.0, length_m=9.0):
    return variance * correlation(np.linalg.norm(a[:, None] - b, axis=2), length_m)


def poses(count, seed=0):
    return np.random.default_rng(seed).uniform((-8, 12, 5), (28, 40, 16), (count, 3))


def test_the_filter_and_its_rewards_match_the_authors(reference):
    belief = KalmanMap(SQUARE, 0.5, matern32(SQUARE, 1.82, 3.67))
    assert belief.covariance == pytest.approx(reference["prior_cov"], abs=1e-9)
    for k, pose in enumerate(reference["poses"]):
        measure = Measure.of(reference[f"H_{k}"], np.diag(reference[f"R_{k}"]))
        view = scalar_view(belief, 0.4, lambda _, measure=measure: measure, "specific")
        reward = view.outlook.gains(pose[None])[0] / (reference["flight_time"][k] + 1)
        belief.update(measure, reference[f"z_{k}"])
        assert reward == pytest.approx(reference["reward"][k], abs=1e-9)
        assert belief.mean == pytest.approx(reference["post_mean"][k], abs=1e-9)
        assert belief.variance.ravel() == pytest.approx(reference["post_diag"][k], abs=1e-9)
    assert np.abs(belief.covariance - reference["final_cov"]).max() < 1e-9


def test_the_camera_is_the_authors_but_for_their_half_weighted_corner(reference):
    for k, pose in enumerate(reference["poses"]):
        theirs, ours = reference[f"H_{k}"], BlockCamera(SQUARE)(pose)
        field = reference["ground_truth"]
        assert ours.read(field) == pytest.approx(theirs @ field.ravel() / theirs.sum(axis=1), abs=1e-12)
        assert ours.noise_var == pytest.approx(np.diag(reference[f"R_{k}"]), abs=1e-12)


def test_the_prior_is_laid_out_row_by_row():
    assert matern32(OBLONG, 2, 9) == pytest.approx(matern(centres(OBLONG), centres(OBLONG)))


def test_the_process_is_the_batch_posterior():
    places, readings = poses(140)[:, :2], np.random.default_rng(1).normal(3, 1, 140)
    belief = GaussianProcess(OBLONG, 3, 2, 9, 0.05)
    for place, reading in zip(places, readings, strict=True):
        belief.update(place, reading)
    across = matern(centres(OBLONG), places)
    gain = across @ np.linalg.inv(matern(places, places) + 0.05 * np.eye(140))
    assert belief.mean.ravel() == pytest.approx(3 + gain @ (readings - 3), abs=1e-9)
    assert belief.covariance == pytest.approx(matern32(OBLONG, 2, 9) - gain @ across.T, abs=1e-9)


def test_a_place_read_without_noise_can_be_read_again_and_gains_nothing():
    belief, pose = GaussianProcess(OBLONG, 0, 1, 9, 0), np.array([2.0, 18, 0])
    for _ in range(3):
        belief.update(pose, 0.7)
    assert belief.mean[1, 2] == pytest.approx(0.7)
    assert scalar_view(belief, 0.4, belief.sensor).outlook.gains(pose[None])[0] < 1e-3


def test_the_chance_is_the_normal_tail():
    belief = GaussianProcess(OBLONG, 1, 4, 9, 0.1)
    assert scalar_view(belief, 2, belief.sensor).chance == pytest.approx(1 - NormalDist(1, 2).cdf(2))


def filter_and_look():
    belief, camera = KalmanMap(OBLONG, 0.5, matern32(OBLONG, 2, 9)), BlockCamera(OBLONG)
    field = np.random.default_rng(2).random(OBLONG.shape)
    return belief, camera, lambda belief, pose: belief.update(camera(pose), camera(pose).read(field)), poses


def process_and_look():
    def on_centres(count, seed):
        return np.column_stack([np.random.default_rng(seed).choice(centres(OBLONG), count), np.zeros(count)])

    belief = GaussianProcess(OBLONG, 0.5, 2, 9, 0.05)
    return belief, belief.sensor, lambda belief, pose: belief.update(pose, pose[0] / 20), on_centres


@pytest.mark.parametrize("reward", ["agnostic", "specific"])
@pytest.mark.parametrize("kind", [filter_and_look, process_and_look])
def test_the_outlook_gains_what_updating_the_map_would(kind, reward):
    belief, sensor, look, draw = kind()
    for pose in draw(3, 0):
        look(belief, pose)
    view, paths = scalar_view(belief, 0.45, sensor, reward), draw(12, 1).reshape(3, 4, 3)
    worth = view.chance if reward == "agnostic" else belief.mean >= 0.45
    for path, gains in zip(paths, view.outlook.along(paths), strict=True):
        twin, outlook = copy.copy(belief) if kind is filter_and_look else copy.deepcopy(belief), view.outlook
        for pose, gain in zip(path, gains, strict=True):
            before = twin.variance
            look(twin, pose)
            expected = (worth * (before - twin.variance) / (before if reward == "agnostic" else 1)).sum()
            few, many = (outlook.gains(np.tile(pose, (count, 1)))[-1] for count in (1, 2000))
            assert [gain, few, many] == pytest.approx([expected] * 3, rel=1e-6)
            outlook = outlook.after(pose)
            assert outlook.covariance == pytest.approx(twin.covariance, abs=1e-9)


def test_between_centres_the_outlook_is_close_to_the_process():
    belief = GaussianProcess(OBLONG, 1, 2, 16, 0.05)
    for pose, gain in zip(
        poses(20), scalar_view(belief, 0, belief.sensor, "specific").outlook.gains(poses(20)), strict=True
    ):
        twin = copy.deepcopy(belief)
        twin.update(pose, 0)
        assert gain == pytest.approx((belief.variance - twin.variance).sum(), rel=0.2)


def test_a_view_outlives_an_update():
    belief, camera, look, draw = filter_and_look()
    view, expected = scalar_view(belief, 0.4, camera), scalar_view(belief, 0.4, camera).outlook.gains(draw(5))
    look(belief, draw(1)[0])
    assert view.outlook.gains(draw(5)) == pytest.approx(expected)
    assert not view.seen.any()


def test_a_map_too_large_for_memory_is_refused_with_a_cell_size_that_fits():
    with pytest.raises(InputError, match="1,000,000 cells") as refusal:
        GaussianProcess(Grid(0, 0, 1, 1000, 1000), 0, 1, 5, 0.1)
    cell_m = float(re.search(r"cells of ([\d.]+) m", str(refusal.value))[1])
    require_room(Grid.covering((0, 0, 1000, 1000), cell_m))
    with pytest.raises(InputError):
        require_room(Grid.covering((0, 0, 1000, 1000), 0.8 * cell_m))
