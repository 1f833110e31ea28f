import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pytest
import torch

from overfly.planners.learned import features
from overfly.planners.learned.state import Inputs, stack
from overfly_export.learned.games import GAMES
from overfly_export.learned.learner import Learner
from overfly_export.learned.network import ActorCritic
from overfly_export.learned.play import Snapshot, evaluator
from overfly_export.learned.selfplay import SelfPlay, SelfPlaySettings, self_play

QUICK = SelfPlaySettings(
    rounds=5, steps=60, jobs=1, searched=1, critic_rounds=1, updates=30, batch=32, rate=5e-3
)


class Toll:
    """One move costs 1 and leads to a prize of 2. The others pay 0.5 and end the episode."""

    def __init__(self, moves, toll, depth=0):
        self.toll, self.depth = toll, depth
        self.legal = np.full(moves, depth < 2)
        self.rewards = np.full(moves, 2.0) if depth else np.where(np.arange(moves) == toll % moves, -1.0, 0.5)
        self.discounts, self.potential = np.ones(moves), 0.0

    def after(self, move):
        moves = len(self.legal)
        return Toll(moves, self.toll, 1 if self.depth == 0 and move == self.toll % moves else 2)

    @cached_property
    def inputs(self):
        moves = np.zeros((len(self.legal), features.MOVE_FEATURES), np.float32)
        moves[:, 0], moves[:, 1] = self.legal, self.rewards
        view = np.zeros((features.VIEW_LAYERS, features.VIEW_SIDE, features.VIEW_SIDE), np.float32)
        return Inputs(view, moves, np.full(features.STATUS, self.depth, np.float32))


class TollGame:
    def __init__(self, moves, seed):
        self.state, self.done, self.score = Toll(moves, seed), False, 0.0

    def step(self, move):
        reward, self.state = self.state.rewards[move], self.state.after(move)
        self.done, self.score = not self.state.legal.any(), self.score + reward
        return reward, 1.0


@pytest.fixture
def learner(monkeypatch):
    monkeypatch.setitem(GAMES, "two", lambda seed: TollGame(2, seed))
    monkeypatch.setitem(GAMES, "three", lambda seed: TollGame(3, seed))
    torch.manual_seed(0)
    return Learner(ActorCritic())


def test_it_learns_to_pay_now_for_a_later_prize_in_games_of_different_sizes(learner):
    stage = SelfPlay(QUICK, ["two", "three"])
    for index in range(stage.rounds):
        stage.round(learner, index)
    for moves in (2, 3):
        logits, values = evaluator(learner.network)(
            stack([Toll(moves, toll).inputs for toll in range(moves)])
        )
        assert logits.argmax(1).tolist() == list(range(moves))
        assert values == pytest.approx(1, abs=0.25)


def test_a_restored_stage_goes_on_exactly_and_keeps_the_scheduled_rounds(learner):
    settings = replace(QUICK, updates=2, buffer_rounds=(1, 3))
    stage, restored, twin = SelfPlay(settings, ["two"]), SelfPlay(settings, ["two"]), Learner(ActorCritic())
    for index in range(4):
        stage.round(learner, index)
    restored.load_state_dict(copy.deepcopy(stage.state_dict()))
    twin.load_state_dict(copy.deepcopy(learner.state_dict()))
    assert restored.round(twin, 4) == stage.round(learner, 4)
    assert len(stage.state_dict()["buffer"]["two"]) == 3


def test_each_schedule_starts_with_the_search_and_has_its_own_switch():
    on = SelfPlaySettings(rounds=8, critic_rounds=2, c1=(8, 2), noise_alpha=(1, 0.3), decay=0.5)
    assert [on.search_in(index).c1 for index in (2, 3, 4, 5)] == [8, 4, 2, 2]
    assert [on.search_in(index).noise_alpha for index in (2, 3, 4)] == [1, 0.5, 0.3]
    assert [on.buffer_in(index) for index in range(8)] == list(range(1, 9))
    assert replace(on, c1_schedule=False).search_in(2) == replace(on.search_in(2), c1=2)
    assert replace(on, noise_schedule=False).search_in(2) == replace(on.search_in(2), noise_alpha=0.3)
    assert replace(on, growing_buffer=False).buffer_in(0) == 8


def test_on_chapter_4_targets_are_legal_and_a_move_without_a_search_keeps_the_actors_answer(learner):
    settings = replace(QUICK, searched=0.5, simulations=6)
    (episode,) = self_play(settings, 1, Snapshot.of(learner.network), "ch4", [10**6])
    logits, _ = evaluator(learner.network)(episode.inputs)
    kept = np.abs(episode.advice - torch.from_numpy(logits).softmax(1).numpy()).max(1) < 1e-4
    assert 0.2 < kept.mean() < 0.8
    assert episode.advice.sum(1) == pytest.approx(1, abs=1e-5)
    assert not episode.advice[episode.inputs.moves[:, :, 0] == 0].any()
