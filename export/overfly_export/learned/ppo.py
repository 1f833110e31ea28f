"""Proximal policy optimisation (Schulman and others, 2017).

Games differ in their number of moves and in the size of their rewards, so each has minibatches and a scale
of advantages of its own, and a step of the optimiser takes one minibatch from each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from overfly_export.learned.learner import Learner, Marks, Table, table
from overfly_export.learned.play import Played, advantages, mean_score

MARKS = ("policy_loss", "value_loss", "entropy", "divergence")


@dataclass(frozen=True)
class PpoSettings:
    rounds: int = 240
    steps: int = 4096  # of each game in a round
    minor: float = 0.3  # the share of those that a lattice's game gets beside `survey`, which is harder
    jobs: int = 2  # the least that each game's episodes are dealt into
    epochs: int = 3
    batch: int = 384  # from the longest game
    rate: float = 1.2e-3  # at first; it falls to nothing over the stage
    clip: float = 0.2
    trace: float = 0.8  # the lambda of generalised advantage estimation
    entropy_weight: float = 0.008
    value_weight: float = 0.5
    critic_rounds: int = 2  # in which the critic alone learns: until then it has judged another's flying


class Ppo:
    name = "ppo"

    def __init__(self, settings: PpoSettings, games: Sequence[str]) -> None:
        self.settings, self.games, self.rounds = settings, games, settings.rounds

    def round(self, learner: Learner, index: int) -> Marks:
        settings = self.settings
        played: dict[str, list[Played]] = {}
        for game in self.games:
            share = settings.minor if "survey" in self.games and game != "survey" else 1.0
            played |= learner.gather([game], max(round(share * settings.steps), 1), settings.jobs)
        tables = [self._table(episodes) for episodes in played.values()]
        lengths = [len(steps["chosen"]) for steps in tables]
        batches = min(max(max(lengths) // settings.batch, 1), *lengths)
        weights = torch.tensor(lengths, device=learner.device).sqrt()
        rate = settings.rate * (1 - index / self.rounds)
        only = learner.network.critic_parameters() if index < settings.critic_rounds else None

        totals = torch.zeros(len(MARKS), device=learner.device)
        for _ in range(settings.epochs):
            orders = [np.array_split(learner.rng.permutation(length), batches) for length in lengths]
            for rows in zip(*orders, strict=True):
                each = [self._terms(learner, learner.rows(*pair)) for pair in zip(tables, rows, strict=True)]
                terms = weights @ torch.stack(each) / weights.sum()
                loss = terms[0] + settings.value_weight * terms[1] - settings.entropy_weight * terms[2]
                learner.descend(loss, rate, only)
                totals += terms.detach() / (settings.epochs * batches)
        scores = {f"{game}_score": mean_score(episodes) for game, episodes in played.items()}
        return scores | dict(zip(MARKS, totals.tolist(), strict=True))

    def _table(self, episodes: list[Played]) -> Table:
        steps = table(
            episodes,
            chosen=[episode.moves for episode in episodes],
            log_chances=[episode.log_chances for episode in episodes],
            values=[episode.values for episode in episodes],
            advantages=[advantages(episode, self.settings.trace) for episode in episodes],
        )
        raw = steps["advantages"]
        steps["returns"] = raw + steps.pop("values")
        steps["advantages"] = (raw - raw.mean()) / (raw.std(correction=0) + 1e-8)
        return steps

    def _terms(self, learner: Learner, batch: Table) -> Tensor:
        """In the order of `MARKS`."""
        log_chances, values = learner.judge(batch)
        log_ratio = log_chances.gather(1, batch["chosen"][:, None])[:, 0] - batch["log_chances"]
        ratio, clip = log_ratio.exp(), self.settings.clip
        gain = torch.minimum(
            ratio * batch["advantages"], ratio.clamp(1 - clip, 1 + clip) * batch["advantages"]
        )
        entropy = -(log_chances.exp() * log_chances).sum(1)
        divergence = (ratio - 1 - log_ratio).detach()
        return torch.stack([-gain, (values - batch["returns"]).square(), entropy, divergence]).mean(1)

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Each round plays afresh, so there is nothing to keep."""
