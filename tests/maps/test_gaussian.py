import cv2
import numpy as np
import pytest

from overfly.maps.gaussian import GaussianMap
from overfly.maps.interest import HotSpots
from overfly.maps.prior import Prior, estimate_prior
from overfly.mission.grid import Grid
from overfly.mission.spec import Interest
from overfly.sensing.camera import Pose
from overfly.sensing.observation import Observation

GRID = Grid(0, 0, 2, 40, 40)
PRIOR = Prior(20.0, 2.0, 10.0, 0.5)


def mapped(*looks, prior=PRIOR):
    """Each look is (values from the grid's corner, height), taken from over the middle of those."""
    belief = GaussianMap(GRID, np.ones(GRID.shape, bool), 277.0, prior)
    for values, height_m in looks:
        pose = Pose(values.shape[1], values.shape[0], height_m)
        cover = np.full(values.shape, 255, np.uint8)
        belief.fuse(Observation(0.0, pose, 0, 0, values.astype(np.float32), cover, 0.01))
    return belief


def texture(shape=(5, 5), seed=0):
    return np.random.default_rng(seed).normal(20, 2, shape)


@pytest.mark.parametrize("ground", [texture(), np.full((5, 5), 20.0)])
def test_a_hundred_high_frames_never_equal_one_low(ground):
    high, low = (mapped(*looks).estimate()[1][2, 2] for looks in ([(ground, 40)] * 100, [(ground, 10)]))
    assert high > low


def test_hovering_creates_no_certainty():
    few, many = (mapped(*[(texture(), 10)] * count).estimate()[1][2, 2] for count in (10, 1000))
    assert many > 0.98 * few


def test_looks_from_one_height_are_averaged():
    belief = mapped(*[(texture() + bias, 10) for bias in (0.3, -0.1, 0.1)])
    assert belief.estimate()[0][:5, :5] == pytest.approx(texture() + 0.1, abs=1e-3)


@pytest.mark.parametrize("order", [1, -1])
def test_a_low_look_outweighs_any_number_of_high_ones(order):
    looks = [(texture() + 1, 60)] * 50 + [(texture(), 10)]
    belief = mapped(*looks[::order])
    assert belief.estimate()[0][:5, :5] == pytest.approx(texture(), abs=0.01)
    assert (belief.seen_from_m[:5, :5] == 10).all()


def test_unseen_ground_returns_to_the_prior_with_distance():
    mean, std = mapped((np.full((5, 5), 30.0), 10)).estimate()
    assert mean[2, [5, 9, 39]] == pytest.approx(20 + 10 * np.exp(-np.array([2, 10, 70]) / 10), abs=0.01)
    assert std[2, 4] < std[2, 5] < std[2, 9] < std[2, 39]
    assert std[2, 39] >= PRIOR.spread


def test_a_glimpse_of_one_corner_claims_little_about_the_far_side():
    ground = texture(GRID.shape) + 0.3 * np.arange(40)
    mean, std = mapped((ground[:5, :5], 10), prior=None).estimate()
    assert np.mean(np.abs(mean - ground) <= 2 * std) > 0.9


def test_crop_rows_finer_than_a_cell_are_allowed_for():
    fine = cv2.GaussianBlur(texture((403, 403)), (0, 0), 1.5)
    truth, misplaced = (
        cv2.resize(part, GRID.shape, interpolation=cv2.INTER_AREA)
        for part in (fine[3:, 3:], fine[:-3, :-3])  # 0.6 m each way, the pose error from 40 m
    )
    mean, std = mapped(*[(misplaced, 40)] * 20, prior=None).estimate()
    assert 0.9 < np.mean(np.abs(mean - truth)[10:30, 10:30] <= 2 * std[10:30, 10:30]) < 0.99


def test_an_empty_map_knows_nothing():
    belief = mapped(prior=None)
    assert np.isnan(belief.estimate()).all()
    assert HotSpots(Interest(highest_percent=10), belief).chance() == pytest.approx(np.full(GRID.shape, 0.1))


def test_the_map_is_the_same_in_any_units():
    kelvin, milli = (mapped((texture((30, 30)) * k + c, 30), prior=None) for k, c in ((1, 273), (1000, 0)))
    assert milli.prior.length_m == pytest.approx(kelvin.prior.length_m, rel=1e-3)
    assert milli.estimate()[1] == pytest.approx(1000 * kelvin.estimate()[1], rel=1e-2)


@pytest.mark.parametrize("blur_cells", [2, 6])
def test_the_prior_is_recovered_from_a_random_field(blur_cells):
    field = cv2.GaussianBlur(texture((400, 400)), (0, 0), blur_cells)
    field = (300 + 3 * (field - field.mean()) / field.std()).astype(np.float32)
    prior = estimate_prior(field, np.arange(0, field.size, 37, dtype=np.int32), 2.0, 0.0)
    assert (prior.mean, prior.spread) == pytest.approx((300, 3), rel=0.03)
    # Blurred white noise falls to 1/e at twice the blur; an exponential fits that only roughly.
    assert prior.length_m == pytest.approx(2 * blur_cells * 2.0, rel=0.45)


@pytest.mark.parametrize(
    ("interest", "columns"),
    [
        ({"above": 35.5}, range(36, 40)),
        ({"below": 1.5}, range(2)),
        ({"highest_percent": 25}, range(30, 40)),
        ({"lowest_percent": 10}, range(4)),
    ],
)
def test_each_kind_of_interest_picks_its_cells(interest, columns):
    ramp = np.tile(np.arange(40.0), (40, 1)) + np.linspace(-0.4, 0.4, 40)[:, None]
    chance = HotSpots(Interest(**interest), mapped((ramp, 40), prior=None)).chance()
    assert np.flatnonzero(chance[20] > 0.5).tolist() == list(columns)


def test_a_cold_edge_has_no_chance_of_being_hot():
    ground = np.where(np.arange(40) < 20, 0.0, 20.0) * np.ones((40, 1))
    belief = mapped(*[(ground, 100)] * 30, prior=None)
    assert belief.estimate()[1][20, 20] > 3
    assert HotSpots(Interest(above=24), belief).chance().max() < 0.01


def test_unseen_cells_take_after_their_neighbours():
    ground = np.full((40, 20), 20.0)
    ground[:8] = 30
    chance = HotSpots(Interest(above=25), mapped((ground, 40))).chance()
    assert chance[3, 21] > 0.5 > chance[3, 39] > chance[35, 21]
