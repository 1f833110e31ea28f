"""Imitation of `route`, after DAgger (Ross, Gordon and Bagnell, 2011).

The aircraft follows the advice at first, and then more and more the network's own moves, so that the network
is told what to do in the places that its mistakes lead to. Advice is costly, so it is kept and used again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from overfly_export.learned.play import Learner, Marks, Table, advantages, mean_score, table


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

        totals = torch.zeros(2, device=learner.device)
        for update in range(settings.updates):
            losses = torch.stack([self._losses(learner, self._memory[game]) for game in self.games]).mean(0)
            progress = (index + update / settings.updates) / self.rounds
            learner.descend(
                losses[0] + settings.value_weight * losses[1], settings.rate * (1 - 0.9 * progress)
            )
            totals += losses.detach() / settings.updates
        return marks | dict(zip(("policy_loss", "value_loss"), totals.tolist(), strict=True))

    def _remember(self, game: str, new: Table) -> None:
        """In half precision, since all of it goes into every checkpoint."""
        old = self._memory.get(game, {name: column[:0].half() for name, column in new.items()})
        self._memory[game] = {
            name: torch.cat([old[name], column.half()])[-self.settings.memory :]
            for name, column in new.items()
        }

    def _losses(self, learner: Learner, memory: Table) -> Tensor:
        batch = learner.rows(memory, learner.rng.integers(len(memory["returns"]), size=self.settings.batch))
        log_chances, values = learner.judge(batch)
        advice = batch["advice"] * batch["moves"][:, :, 0]
        return torch.stack(
            [-(advice * log_chances).sum(1).mean(), (values - batch["returns"]).square().mean()]
        )

    def state_dict(self) -> dict[str, Any]:
        return dict(self._memory)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._memory = state
