"""What the flight's maps give up for their speed. Run with -s to see the figures."""

import numpy as np
import pytest

from overfly.maps.gaussian import GaussianMap
from overfly.maps.kalman import KalmanMap
from overfly.maps.kriging import COUNT, LEFT, PULL, WEIGHT, Model, fit, predict
from overfly.maps.measure import Measure
from overfly.mission.grid import Grid
from overfly.sensing.camera import Pose
from overfly.sensing.observation import Observation

GRID = Grid(0, 0, 2, 24, 24)
CENTRES = np.column_stack([axis.ravel() for axis in np.broadcast_arrays(*GRID.centres())])
APART_M = np.linalg.norm(CENTRES[:, None] - CENTRES, axis=2)
PRIOR = np.exp(-APART_M / 12)
NOISE = 0.05


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


@pytest.mark.parametrize("looks", [4, 12, 40])
def test_the_gaussian_map_is_nearly_the_exact_filter(looks):
    """Fields are drawn from the exact filter's own prior, which the Gaussian map has to estimate."""
    rng, runs = np.random.default_rng(looks), []
    for field in (np.linalg.cholesky(PRIOR) @ rng.standard_normal((len(PRIOR), 8))).T.reshape(
        -1, *GRID.shape
    ):
        ours, exact = GaussianMap(GRID, np.ones(GRID.shape, bool), 277.0), KalmanMap(GRID, 0, PRIOR)
        for row, column in rng.integers(0, 19, (looks, 2)).tolist():
            patch = np.s_[row : row + 6, column : column + 6]
            values = (field[patch] + rng.normal(0, NOISE, (6, 6))).astype(np.float32)
            cells = np.arange(field.size).reshape(GRID.shape)[patch].reshape(-1, 1)
            exact.update(Measure(cells, np.ones((36, 1)), np.full(36, NOISE**2)), values.ravel())
            pose, cover = Pose(2 * column + 6, 2 * row + 6, 10), np.full((6, 6), 255, np.uint8)
            ours.fuse(Observation(0, pose, row, column, values, cover, NOISE))
        runs.append((field, *ours.estimate(), exact.mean, np.sqrt(exact.variance), exact.covered))
    truth, mean, std, best, best_std, seen = map(np.array, zip(*runs, strict=True))
    for name, cells, most in (("seen", seen, 1.05), ("unseen", ~seen, 1.2)):
        error, least = rms((mean - truth)[cells]), rms((best - truth)[cells])
        print(
            f"\n{looks} looks, {cells.mean():.0%} {name}: RMSE {error:.3f} against {least:.3f}, "
            f"stated deviation {rms(std[cells]):.3f} against {rms(best_std[cells]):.3f}"
        )
        assert error < most * least
        assert np.mean(np.abs(mean - truth)[cells] <= 2 * std[cells]) > 0.9


def test_local_kriging_is_nearly_the_whole_process():
    rng, read = np.random.default_rng(0), np.arange(576).reshape(24, 24)[1::4, ::2].ravel()
    covariance = 0.95 * PRIOR + 0.05 * np.eye(576)
    values = np.linalg.cholesky(covariance)[read] @ rng.standard_normal(576)
    stations = np.column_stack([read % 24, read // 24, values, np.ones(len(read))])
    lattice, layers = np.full((12, 12), -1, np.int32), np.empty((3, 24, 24))
    lattice[read // 24 // 2, read % 24 // 2] = np.arange(len(read))
    predict(layers, np.argwhere(np.ones((6, 6))), 4, stations, lattice, Model(0.0, 1.0, 6.0, 0.05))
    gain = 0.95 * PRIOR[:, read] @ np.linalg.inv(covariance[np.ix_(read, read)])
    assert layers[PULL].ravel() == pytest.approx(gain @ values, abs=0.06)
    assert layers[WEIGHT].ravel() == pytest.approx(gain.sum(axis=1), abs=0.05)
    assert layers[LEFT].ravel() == pytest.approx(1 - (gain * 0.95 * PRIOR[:, read]).sum(axis=1), abs=0.01)


def test_the_fit_finds_the_process_that_a_track_was_drawn_from():
    rng, kept, values = np.random.default_rng(0), np.exp(-2.5 / 15), [0.0]
    for _ in range(2999):
        values.append(kept * values[-1] + rng.normal(0, np.sqrt(1 - kept**2)))
    stations = np.zeros((3000, COUNT + 1))
    stations[:, 0], stations[:, 2] = 2.5 * np.arange(3000), 20 + 3 * np.array(values)
    model = fit(stations, np.arange(3000)[None], 5)
    assert model[:3] == pytest.approx((20, 3, 15), rel=0.25)
    assert model.nugget < 0.06
