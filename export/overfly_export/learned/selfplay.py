"""Self-play (thesis section 4.2): the tree search flies, and the network learns to foresee what it found.

The actor's target is the search's share of visits, and the critic's is the return. Search is the dear part,
so, after Wu (2019), only a share of the moves get one. On the others the actor's target is its own answer at
the time, which keeps a network that starts out good from drifting where nothing better is known.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch

from overfly.arrays import Floats
from overfly.planners.learned.state import Evaluate, State, stack
from overfly.planners.learned.tree import SearchSettings, search
from overfly_export.learned.games import GAMES
from overfly_export.learned.learner import Learner, Marks, Table, table
from overfly_export.learned.play import Played, Snapshot, advantages, mean_score

USUAL_STEPS = 60  # of an episode, until a game has been played


@dataclass(frozen=True)
class SelfPlaySettings:
    rounds: int = 30
    steps: int = 1500  # of each game in a round
    jobs: int = 2  # the least that each game's episodes are dealt into
    searched: float = 0.4  # the share of the moves
    critic_rounds: int = 3  # with no search, which would exploit a critic that knows only another's flying
    simulations: int = 24
    least_spread: float = 0.3
    horizon: int = 5
    temperature: float = 0.3  # a move is drawn by its target to the power of 1 / temperature
    forced_playouts: bool = True
    c1: tuple[float, float] = (3.0, 1.5)  # at first, and the floor
    c1_schedule: bool = True  # without it, the floor throughout
    noise_share: float = 0.15
    noise_alpha: tuple[float, float] = (1.0, 0.3)
    noise_schedule: bool = True
    decay: float = 0.8  # of both schedules, in each round of search
    buffer_rounds: tuple[int, int] = (1, 8)  # the rounds whose steps are kept, at first and at last
    growing_buffer: bool = True  # without it, the last size throughout
    updates: int = 100  # in a round
    batch: int = 128  # from each game
    rate: float = 1e-3  # at first; it falls to a tenth over the stage
    trace: float = 0.7  # the lambda of the returns
    value_weight: float = 1.0

    def search_in(self, index: int) -> SearchSettings:
        def scheduled(first: float, floor: float, on: bool) -> float:
            return max(first * self.decay ** max(index - self.critic_rounds, 0), floor) if on else floor

        return SearchSettings(
            simulations=self.simulations,
            horizon=self.horizon,
            wave=4,
            least_spread=self.least_spread,
            c1=scheduled(*self.c1, self.c1_schedule),
            noise_share=self.noise_share,
            noise_alpha=scheduled(*self.noise_alpha, self.noise_schedule),
            forced_playouts=self.forced_playouts,
        )

    def buffer_in(self, index: int) -> int:
        """In rounds."""
        first, last = self.buffer_rounds
        return (
            round(first + (last - first) * index / max(self.rounds - 1, 1)) if self.growing_buffer else last
        )


class SelfPlay:
    name = "self-play"

    def __init__(self, settings: SelfPlaySettings, games: Sequence[str]) -> None:
        self.settings, self.games, self.rounds = settings, games, settings.rounds
        self._buffer: dict[str, list[Table]] = {game: [] for game in games}  # a table for each round
        self._lengths: dict[str, float] = {}

    def round(self, learner: Learner, index: int) -> Marks:
        settings, marks, buffers = self.settings, {}, []
        for game, episodes in self._play(learner, index).items():
            returns = [advantages(episode, settings.trace) + episode.values for episode in episodes]
            new = table(episodes, policy=[episode.advice for episode in episodes], returns=returns)
            kept = [*self._buffer[game], {name: column.half() for name, column in new.items()}]
            kept = self._buffer[game] = kept[-settings.buffer_in(index) :]
            buffers.append({name: torch.cat([part[name] for part in kept]) for name in new})
            self._lengths[game] = len(new["returns"]) / len(episodes)
            marks[f"{game}_score"] = mean_score(episodes)

        rounds_done = [index + update / settings.updates for update in range(settings.updates)]
        rates = [settings.rate * (1 - 0.9 * done / self.rounds) for done in rounds_done]
        target = itemgetter("policy")
        return marks | learner.fit(buffers, target, rates, settings.batch, settings.value_weight)

    def _play(self, learner: Learner, index: int) -> dict[str, list[Played]]:
        seeds = {
            game: learner.seeds(math.ceil(self.settings.steps / self._lengths.get(game, USUAL_STEPS)))
            for game in self.games
        }
        return learner.play(partial(self_play, self.settings, index), seeds, self.settings.jobs)

    def state_dict(self) -> dict[str, Any]:
        return {"buffer": self._buffer, "lengths": self._lengths}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._buffer, self._lengths = state["buffer"], state["lengths"]


def self_play(
    settings: SelfPlaySettings, index: int, snapshot: Snapshot, game: str, seeds: Sequence[int]
) -> list[Played]:
    """A game's episodes in lock step, so that their trees share each call. `advice` is the actor's target."""
    evaluate, rng = snapshot.evaluator(), np.random.default_rng(list(seeds))
    episodes = [GAMES[game](seed) for seed in seeds]
    steps: list[list[tuple[Any, ...]]] = [[] for _ in episodes]
    while live := [pair for pair in zip(episodes, steps, strict=True) if not pair[0].done]:
        states = [episode.state for episode, _ in live]
        for (episode, own), state, move, chance, value, target in zip(
            live, states, *_choices(states, evaluate, settings, index, rng), strict=True
        ):
            own.append((state.inputs, move, chance, value, *episode.step(int(move)), target))
    played = []
    for episode, own in zip(episodes, steps, strict=True):
        if own:
            inputs, moves, *columns = zip(*own, strict=True)
            chances, values, rewards, discounts, targets = (np.array(part, np.float32) for part in columns)
            played.append(
                Played(
                    stack(inputs),
                    np.array(moves),
                    chances,
                    values,
                    rewards,
                    discounts,
                    targets,
                    episode.score,
                )
            )
    return played


def _choices(
    states: list[State], evaluate: Evaluate, settings: SelfPlaySettings, index: int, rng: np.random.Generator
) -> tuple[Any, Floats, Floats, Floats]:
    """For each state: the move, its log chance, the critic's value and the actor's target."""
    logits, values = evaluate(stack([state.inputs for state in states]))
    log_chances = torch.from_numpy(logits).log_softmax(1).numpy()
    targets = np.exp(log_chances)
    searched = settings.searched if index >= settings.critic_rounds else 0.0
    if len(chosen := np.flatnonzero(rng.random(len(states)) < searched)):
        trees = search([states[i] for i in chosen], evaluate, settings.search_in(index), rng)
        targets[chosen] = [tree.policy for tree in trees]
    with np.errstate(divide="ignore"):
        moves = (np.log(targets) + settings.temperature * rng.gumbel(size=targets.shape)).argmax(1)
    return moves, log_chances[np.arange(len(moves)), moves], values, targets
