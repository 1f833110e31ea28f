"""Imitation of `route`, after DAgger (Ross, Gordon and Bagnell, 2011).

The aircraft follows the advice at first, and then more and more the network's own moves, so that the network
is told what to do in the places that its mistakes lead to. Advice is costly, so it is kept and used again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from overfly_export.learned.learner import Learner, Marks, Table, table
from overfly_export.learned.play import advantages, mean_score


@dataclass(frozen=True)
class ImitationSettings:
    rounds: int = 6
    steps: int = 2000  # of each game in a round
    jobs: int = 2  # the least that each game's episodes are dealt into
    memory: int = 40_000  # the steps of each game that are kept
    updates: int = 200  # in a round
    batch: int = 128  # from each game
    rate: float = 2e-3
    value_weight: float = 0.25


class Imitation:
    name = "imitation"

    def __init__(self, settings: ImitationSettings, games: Sequence[str]) -> None:
        self.settings, self.games, self.rounds = settings, games, settings.rounds
        self._memory: dict[str, Table] = {}

    def round(self, learner: Learner, index: int) -> Marks:
        settings, marks = self.settings, {}
        played = learner.gather(self.games, settings.steps, settings.jobs, follow=1 - index / self.rounds)
        for game, episodes in played.items():
            returns = [advantages(episode, 1.0) + episode.values for episode in episodes]
            self._remember(game, table(episodes, advice=[e.advice for e in episodes], returns=returns))
            marks[f"{game}_score"] = mean_score(episodes)

        progress = [(index + update / settings.updates) / self.rounds for update in range(settings.updates)]
        rates = [settings.rate * (1 - 0.9 * share) for share in progress]
        memories = [self._memory[game] for game in self.games]
        return marks | learner.fit(memories, _legal_advice, rates, settings.batch, settings.value_weight)

    def _remember(self, game: str, new: Table) -> None:
        """In half precision, since all of it goes into every checkpoint."""
        old = self._memory.get(game, {name: column[:0].half() for name, column in new.items()})
        self._memory[game] = {
            name: torch.cat([old[name], column.half()])[-self.settings.memory :]
            for name, column in new.items()
        }

    def state_dict(self) -> dict[str, Any]:
        return dict(self._memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._memory = state


def _legal_advice(batch: Table) -> Tensor:
    return batch["advice"] * batch["moves"][:, :, 0]
