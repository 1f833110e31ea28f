from dataclasses import replace
from functools import cached_property

import numpy as np
import pytest

from overfly.planners.learned.state import Inputs
from overfly.planners.learned.tree import SearchSettings, search

MOVES = 4


class Toy:
    """Random rewards of either sign and random discounts. Its inputs give away its exact values."""

    potential = 0.0

    def __init__(self, seed, left, path=()):
        self.seed, self.left, self.path = seed, left, path
        draw = np.random.default_rng([seed, len(path), *path])
        self.rewards, self.discounts = draw.normal(size=MOVES), draw.uniform(0.6, 1, MOVES)
        self.legal = (np.arange(MOVES) != draw.integers(MOVES)) & (left > 0)

    def after(self, move):
        assert self.legal[move]
        return self._children[move]

    @cached_property
    def _children(self):
        return [type(self)(self.seed, self.left - 1, (*self.path, move)) for move in range(MOVES)]

    @cached_property
    def exact(self):
        values = np.full(MOVES, -np.inf)
        for move in np.flatnonzero(self.legal):
            after = self.after(move)
            values[move] = (
                self.rewards[move] + after.potential - self.potential + self.discounts[move] * after.value
            )
        return values

    @property
    def value(self):
        return self.exact.max() if self.left else 0.0

    @property
    def inputs(self):
        return Inputs(np.zeros(1), np.where(self.legal, self.exact, 0), np.array([self.value]))


def ignorant(inputs):
    return np.zeros_like(inputs.moves), np.zeros(len(inputs.moves))


def critic_only(inputs):
    return np.zeros_like(inputs.moves), inputs.status[:, 0]


def searched(root, evaluate, seed=0, **settings):
    return search([root], evaluate, SearchSettings(**settings), np.random.default_rng(seed))[0]


@pytest.mark.parametrize("wave", [1, 8])
def test_without_a_network_it_converges_on_the_exhaustive_search(wave):
    for seed in range(8):
        root = Toy(seed, 3)
        short, long = (searched(root, ignorant, simulations=n, wave=wave, c1=3) for n in (200, 2000))
        assert root.exact[long.best()] == pytest.approx(root.value, abs=0.05)
        # A mean return includes the descents that explored, so it closes in from below.
        assert short.values[long.best()] < long.values[long.best()] < root.value
        assert long.values[long.best()] == pytest.approx(root.value, abs=0.3)


def test_at_the_horizon_the_critic_gives_the_rest():
    for seed in range(10):
        root = Toy(seed, 3)
        tree = searched(root, critic_only, simulations=40, horizon=1, c1=3)
        assert tree.values[root.legal] == pytest.approx(root.exact[root.legal])
        assert tree.best() == root.exact.argmax()
        assert len(tree.states) == 1 + root.legal.sum()


def test_effort_is_the_simulations_asked_for_and_only_legal_moves_get_it():
    root = Toy(1, 4)
    tree = searched(root, ignorant, simulations=37, noise_share=0.5, forced_playouts=True)
    assert tree.visits.sum() == 37
    assert not tree.visits[~root.legal].any()
    assert tree.policy.sum() == pytest.approx(1)


def test_trees_share_calls_and_grow_as_they_would_alone():
    sizes = []

    def counted(inputs):
        sizes.append(len(inputs.moves))
        return critic_only(inputs)

    roots = [Toy(seed, 4) for seed in range(5)]
    together = search(roots, counted, SearchSettings(simulations=24, wave=4), np.random.default_rng(0))
    assert len(sizes) <= 12
    assert max(sizes) > 4
    for root, tree in zip(roots, together, strict=True):
        assert np.array_equal(tree.visits, searched(root, critic_only, simulations=24, wave=4).visits)


def test_noise_is_seeded():
    def visits(seed):
        return searched(Toy(3, 3), ignorant, seed, simulations=30, noise_share=0.8).visits.tolist()

    assert visits(0) == visits(0)
    assert len({tuple(visits(seed)) for seed in range(5)}) > 1


def test_forced_playouts_try_poor_moves_and_pruning_hides_that():
    root, plain = Toy(0, 1), SearchSettings(simulations=100, wave=1, c1=0.5, least_spread=0)
    worst = np.flatnonzero(root.legal)[root.exact[root.legal].argmin()]

    def hopeful(inputs):
        return np.eye(MOVES)[[worst]] * 0.1, np.zeros(1)

    free, forced = (
        search([root], hopeful, settings, np.random.default_rng(0))[0]
        for settings in (plain, replace(plain, forced_playouts=True))
    )
    assert forced.visits[worst] >= 8 > 2 * free.visits[worst]
    assert forced.policy[worst] <= free.policy[worst] + 0.01


def test_the_actor_is_not_overruled_by_less_than_the_margin_or_a_sliver_of_the_spread():
    root = Toy(0, 1)
    second, first = np.argsort(root.exact)[-2:]
    gap = root.exact[first] - root.exact[second]

    def mistaken(inputs):
        return np.eye(MOVES)[[second]] * 0.5, np.zeros(1)

    assert searched(root, mistaken, margin=0.9 * gap, least_spread=0, c1=1).best() == first
    assert searched(root, mistaken, margin=1.1 * gap, least_spread=0, c1=1).best() == second
    assert searched(root, mistaken, least_spread=100 * gap, c1=1).best() == second


def test_a_network_that_answers_nan_still_gives_a_legal_move():
    root = Toy(2, 2)
    tree = searched(root, lambda inputs: (inputs.moves * np.nan, inputs.status[:, 0] * np.nan))
    assert root.legal[tree.best()]


def test_a_state_without_a_move_is_refused():
    with pytest.raises(ValueError, match="no move is legal"):
        searched(Toy(0, 0), ignorant)


def test_a_rise_in_potential_counts_as_reward():
    class Hilly(Toy):
        @property
        def potential(self):
            return 1.0 + 3.0 * sum(self.path)

    root = Hilly(0, 1)
    tree = searched(root, lambda inputs: (np.zeros((len(inputs.moves), MOVES)), np.zeros(len(inputs.moves))))
    assert tree.values[tree.best()] == pytest.approx(root.value)
    assert root.value > root.rewards.max() + 1
