import math

import numpy as np
import pytest

from overfly.planners.learned.board import MOST_MOVES, rays
from overfly.planners.learned.features import HISTORY_STATUS, MOVE_FEATURES
from overfly.planners.learned.lattice import LatticeState
from overfly_hil.tasks import ch4, ch5
from overfly_tools.bench.catnipp import Catnipp

TRIALS = [ch4.Ch4, ch5.Continuous, ch5.Discrete, Catnipp]


def first(trial, left=None):
    return LatticeState.of(
        trial.task, trial.view(), trial.start, trial.budget if left is None else left, None
    )


def flown(trial, steps):
    state = first(trial)
    for _ in range(steps):
        move = state.rewards.argmax()
        trial.look(state.poses[move])
        state = LatticeState.of(
            trial.task, trial.view(), state.poses[move], state.left - state.costs[move], state
        )
    return state


@pytest.mark.parametrize("make", TRIALS)
def test_every_legal_move_is_allowed_distinct_and_leaves_enough_to_finish(make):
    trial, draw = make(1), np.random.default_rng(0)
    state, lattice = first(trial), trial.lattice
    count = 4 if make in (ch5.Continuous, ch5.Discrete) else MOST_MOVES
    while state.legal.any():
        poses = state.poses[state.legal]
        assert len({*map(tuple, poses)} & {*map(tuple, lattice.options(state.pose))}) == len(poses)
        assert (lattice.cost(state.pose, poses) + lattice.finish(poses) <= state.left + 1e-6).all()
        assert state.inputs.moves.shape == (count, MOVE_FEATURES)
        assert (state.inputs.moves[:, 0] == state.legal).all()
        assert all(np.abs(part).max() < 10 for part in state.inputs)
        state = state.after(draw.choice(np.flatnonzero(state.legal)))
    assert state.left < 0.03 * trial.budget
    assert lattice.finish(state.pose) == 0
    assert not state.inputs.moves.any()


def test_an_imagined_reward_is_the_fall_that_the_real_filter_gives():
    trial = ch4.Ch4(2)
    state = flown(trial, 3)
    interest = state.board.interest(trial.view())
    for move in (5, 11):
        before = (interest * trial.map.variance).sum()
        trial.look(state.poses[move])
        assert state.rewards[move] == pytest.approx(math.log(before / (interest * trial.map.variance).sum()))
        state = state.after(move)


@pytest.mark.parametrize("make", [ch5.Continuous, ch5.Discrete])
def test_the_inputs_depend_on_neither_the_truth_nor_the_named_reward(make):
    one, other = make(3, reward="agnostic"), make(3, reward="specific")
    flown(one, 6), flown(other, 6)
    other.truth, other.interest = make(4).truth, None
    for mine, theirs in zip(first(one).inputs, first(other).inputs, strict=True):
        np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize("make", TRIALS)
def test_imagining_a_move_leaves_the_state_as_it_was(make):
    state, twin = flown(make(4), 2), flown(make(4), 2)
    assert state.after(0).after(1).rewards.any()
    for mine, theirs in zip(state.inputs, twin.inputs, strict=True):
        np.testing.assert_array_equal(mine, theirs)


def test_earlier_poses_are_remembered_from_one_decision_to_the_next():
    assert not first(ch5.Discrete(0)).inputs.status[HISTORY_STATUS].any()
    assert flown(ch5.Discrete(0), 4).inputs.status[HISTORY_STATUS].reshape(-1, 3).any(axis=1).all()


def test_unseen_ground_beside_a_find_is_guessed_to_be_more_interesting_than_elsewhere():
    cells = np.zeros(ch5.GRID.shape, int)
    cells[:, 10:] = 2
    trial = ch5.Discrete(0, truth=ch5.Labels(cells, 3, (2,)))
    board = first(trial).board
    for column in (3, 3, 16, 16):
        trial.look(trial.lattice.poses[10 * ch5.SIDE + column])
    view = trial.view()
    assert view.chance[13, 3] == view.chance[13, 16]
    assert board.interest(view)[13, 3] < view.chance[13, 3] < 0.5 < board.interest(view)[13, 16]


def test_rays_take_only_allowed_steps_even_from_a_corner():
    lattice = ch5.lattice()
    walks = lattice.index(rays(lattice, 1, 0))
    assert (walks[:, 0] == 0).all()
    assert lattice.steps[walks[:, :-1], walks[:, 1:]].all()


def test_no_budget_leaves_no_move():
    assert not first(ch4.Ch4(0), left=0.0).legal.any()
