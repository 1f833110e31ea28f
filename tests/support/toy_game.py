"""A game that costs nothing to play and is learned in seconds: one feature of a move is its reward."""

from types import SimpleNamespace

import numpy as np

from overfly.planners.learned.features import MOVE_FEATURES, STATUS, VIEW_LAYERS, VIEW_SIDE
from overfly.planners.learned.state import Inputs


class Toy:
    def __init__(self, seed, moves=6, length=10):
        rng = np.random.default_rng(seed)
        self.view = rng.random((VIEW_LAYERS, VIEW_SIDE, VIEW_SIDE), np.float32)
        self.moves = np.zeros((length, moves, MOVE_FEATURES), np.float32)
        self.moves[:, :-1, 0], self.moves[:, :-1, 1] = 1, rng.random((length, moves - 1))
        self.steps, self.score, self.done = 0, 0.0, False

    @property
    def state(self):
        status = np.full(STATUS, 1 - self.steps / len(self.moves), np.float32)
        return SimpleNamespace(inputs=Inputs(self.view, self.moves[self.steps], status))

    def advice(self):
        rewards = self.moves[self.steps, :, 1]
        return (rewards == rewards.max()).astype(float)

    def step(self, move):
        legal, reward = self.moves[self.steps, move, :2].tolist()
        assert legal
        self.steps += 1
        self.score += reward / len(self.moves)
        self.done = self.steps == len(self.moves)
        return reward, 0.7
