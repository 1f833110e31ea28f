import math

import numpy as np
import pytest

from overfly_export.learned.games import GAMES
from overfly_export.learned.lattice_games import CH5_REWARD, Ch5Game
from overfly_hil.tasks import ch5
from overfly_tools.bench.trial import fly


class Replay:
    def __init__(self, poses):
        self.poses = iter(poses)

    def plan(self, view, situation):
        return [next(self.poses)]


def played(game, choose):
    poses, rewards = [], []
    while not game.done:
        rewards.append(game.step(choose(game))[0])
        poses.append(game.state.pose)
    return poses, rewards


def greedily(game):
    return (game.state.rewards / game.state.costs).argmax()


@pytest.mark.parametrize("kind", [ch5.Continuous, ch5.Discrete])
def test_chapter_5_rewards_add_up_to_the_benchmarks_integral(kind):
    game = Ch5Game(kind(7, varying=True))
    poses, rewards = played(game, greedily)
    integral = fly(kind(7, varying=True), lambda task: Replay(poses))["information_integral"]
    assert game.score == pytest.approx(100 * integral)
    assert sum(rewards) == pytest.approx(CH5_REWARD * integral)


def test_chapter_4_rewards_add_up_to_the_fall_in_log_trace():
    game = GAMES["ch4"](7)
    prior = game.score
    _, rewards = played(game, greedily)
    assert sum(rewards) == pytest.approx(math.log(prior / game.score))
    assert game.score > prior / 2


@pytest.mark.parametrize("name", ["ch4", "ch5", "ch5-continuous", "ch5-discrete"])
def test_a_seed_gives_the_same_episode(name):
    one, other = (played(GAMES[name](11), greedily)[1] for _ in range(2))
    assert one == other
    assert sum(one) > 0


@pytest.mark.parametrize("name", ["ch4", "ch5"])
def test_advice_is_legal_and_better_than_chance(name):
    def advised(game):
        advice = game.advice()
        assert advice[game.state.legal].sum() == pytest.approx(1)
        return advice.argmax()

    draw, taught, lost = np.random.default_rng(0), GAMES[name](5), GAMES[name](5)
    played(taught, advised)
    played(lost, lambda game: draw.choice(np.flatnonzero(game.state.legal)))
    assert taught.score > lost.score + 3
