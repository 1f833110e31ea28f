"""Each kind of map as the one `View` that planners know (thesis, Eq. 5.5). A view is a snapshot.

The "agnostic" reward is Eq. 5.8. The "specific" one is the drop in variance or entropy, summed over the cells
believed to be interesting (Eq. 4.12). Neither is divided by a cost: that is for the planner.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, get_args

import numpy as np

from overfly.arrays import Floats, Mask
from overfly.errors import InputError
from overfly.maps.cell_outlook import CellOutlook
from overfly.maps.classes import ClassCamera, ClassMap, expected_entropy
from overfly.maps.dense_outlook import DenseOutlook
from overfly.maps.disk import DiskMap
from overfly.maps.kalman import DenseMap
from overfly.maps.measure import Sensor
from overfly.maps.normal import chance_above
from overfly.maps.view import View

Reward = Literal["agnostic", "specific"]
REWARDS: tuple[Reward, ...] = get_args(Reward)
SEEN, INSPECTED = 0.5, 0.1  # a cell counts as such with this share of its first uncertainty left
LEAST_VARIANCE = 1e-6  # of the prior's


def require_reward(reward: str) -> None:
    if reward not in REWARDS:
        raise InputError(f"there is no reward {reward!r}; use {' or '.join(REWARDS)}")


def _is_agnostic(reward: Reward) -> bool:
    require_reward(reward)
    return reward == "agnostic"


def scalar_view(
    belief: DenseMap,
    threshold: float,
    sensor: Sensor,
    reward: Reward = "agnostic",
    *,
    beta: float = 0.0,
    sigmas: float = 0.0,
) -> View:
    """Values of `threshold` or more are interesting. `sensor` is hashable, and best kept for a whole mission.

    The specific reward believes in a cell if its mean + beta · variance + sigmas · deviation reaches that.
    """
    mean, variance, covariance, prior = belief.mean, belief.variance, belief.covariance, belief.prior_variance
    std, agnostic = np.sqrt(variance), _is_agnostic(reward)
    chance = chance_above(mean, std, threshold)
    worth = chance if agnostic else mean + beta * variance + sigmas * std >= threshold
    return View(
        belief.grid,
        np.ones(mean.shape, bool),
        chance.astype(np.float32),
        belief.covered | (variance < SEEN * prior),
        variance < INSPECTED * prior,
        measure_uncertainty=lambda: variance,
        make_outlook=lambda: DenseOutlook(
            covariance, sensor, worth, agnostic, LEAST_VARIANCE * float(prior.max())
        ),
    )


def class_view(
    belief: ClassMap,
    interesting: Sequence[int],
    sensor: ClassCamera,
    reward: Reward = "agnostic",
    *,
    beta: float = 0.0,
) -> View:
    """The specific reward believes in a cell if its chance + beta · entropy is no less than an unseen cell's.

    A first look leaves the expected entropy. Each further one is taken to leave the same share again.
    """
    probability, entropy, agnostic = belief.probability, belief.entropy, _is_agnostic(reward)
    wanted = sorted(set(interesting))
    chance = probability[wanted].sum(axis=0)
    worth = chance if agnostic else chance + beta * entropy >= len(wanted) / len(probability) - 1e-9

    def outlook() -> CellOutlook:
        left = np.minimum(expected_entropy(probability, sensor.confusion) / np.maximum(entropy, 1e-30), 1)
        return CellOutlook(
            belief.grid,
            entropy,
            worth,
            lambda height_m: (sensor.half_width_m(height_m), math.inf),
            disk=False,
            share_left=left,
            entropy=agnostic,
        )

    return View(
        belief.grid,
        np.ones(chance.shape, bool),
        chance.astype(np.float32),
        belief.covered.copy(),
        entropy < INSPECTED * math.log(len(probability)),
        measure_uncertainty=lambda: np.exp(entropy),
        make_outlook=outlook,
    )


def disk_view(belief: DiskMap, is_interesting: Callable[[Floats], Mask]) -> View:
    """An unpainted cell has the chance that painted ones have on the whole. A look paints today's disk."""
    uncertainty, radius_m = belief.uncertainty, belief.radius * belief.grid.cell_m
    painted, found = uncertainty == 0, is_interesting(belief.mean)
    chance = np.where(painted, found, (found[painted].sum() + 1) / (painted.sum() + 2)).astype(np.float32)
    return View(
        belief.grid,
        np.ones(chance.shape, bool),
        chance,
        painted,
        belief.covered.copy(),
        measure_uncertainty=lambda: uncertainty,
        make_outlook=lambda: CellOutlook(
            belief.grid, uncertainty, chance, lambda _: (radius_m, 0), disk=True
        ),
    )
