"""The network in training, and what the stages of training share.

Episodes are dealt into jobs by the settings alone, and each job carries its seeds and a copy of the weights,
so a run does not depend on how many workers there are.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from overfly.arrays import Ints
from overfly.planners.learned.state import Inputs
from overfly_export.learned.games import TRAINING_SEEDS
from overfly_export.learned.network import ActorCritic
from overfly_export.learned.play import Played, Snapshot, play
from overfly_export.workers import Map, do

TOGETHER = 16  # the most episodes in one job
MAX_GRADIENT = 1.0

Marks = dict[str, float]
Table = dict[str, Tensor]  # columns of equal length, with a row for each step
Player = Callable[[Snapshot, str, Sequence[int]], list[Played]]  # from a game's name and seeds


def table(episodes: Sequence[Played], **columns: Sequence[Any]) -> Table:
    """The episodes' inputs, with further columns, each given as one array an episode."""
    inputs = dict(
        zip(Inputs._fields, zip(*(episode.inputs for episode in episodes), strict=True), strict=True)
    )
    return {name: torch.from_numpy(np.concatenate(parts)) for name, parts in (inputs | columns).items()}


def shares(seeds: Sequence[int], least: int = 1) -> list[Sequence[int]]:
    """The seeds of each job."""
    count = min(max(math.ceil(len(seeds) / TOGETHER), least), len(seeds))
    return [seeds[first::count] for first in range(count)]


class Learner:
    """The network in training. All chance comes from `rng`, which a checkpoint keeps."""

    def __init__(self, network: ActorCritic, seed: int = 0, device: str = "cpu", map: Map = map) -> None:
        self.network, self.seed, self.device, self._map = network.to(device), seed, torch.device(device), map
        self.optimiser = torch.optim.Adam(network.parameters(), eps=1e-5, fused=True)
        self.rng = np.random.default_rng(seed)
        self._lengths: dict[str, float] = {}  # of each game's latest episodes, in steps

    def map(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> list[Any]:
        """The results in order, from wherever the run's workers are. Both arguments must pickle."""
        return list(self._map(function, jobs))

    def snapshot(self) -> Snapshot:
        return Snapshot.of(self.network)

    def seeds(self, count: int) -> list[int]:
        return self.rng.integers(TRAINING_SEEDS.start, TRAINING_SEEDS.stop, count).tolist()

    def play(self, player: Player, seeds: Mapping[str, Sequence[int]], least: int) -> dict[str, list[Played]]:
        """Each game's episodes, in at least `least` jobs."""
        snapshot = self.snapshot()
        jobs = [(game, share) for game in seeds for share in shares(seeds[game], least)]
        results = self.map(do, [partial(player, snapshot, *job) for job in jobs])
        played: dict[str, list[Played]] = {game: [] for game in seeds}
        for (game, _), episodes in zip(jobs, results, strict=True):
            played[game] += episodes
        return played

    def gather(self, games: Sequence[str], steps: int, least: int = 1, **how: Any) -> dict[str, list[Played]]:
        """Whole episodes of fresh fields: about `steps` steps of each game. `how` is for `play`."""
        played: dict[str, list[Played]] = {game: [] for game in games}
        missing = dict.fromkeys(games, steps)
        while short := [game for game in games if missing[game] > steps / 4]:
            counts = {game: math.ceil(missing[game] / self._lengths.get(game, steps)) for game in short}
            seeds = {game: self.seeds(counts[game]) for game in short}
            for game, more in self.play(partial(play, **how), seeds, least).items():
                played[game] += more
                missing[game] -= sum(len(episode.moves) for episode in more)
                self._lengths[game] = max(steps - missing[game], 1) / max(len(played[game]), 1)
        return played

    def rows(self, table: Table, rows: Ints) -> Table:
        """A minibatch, on the device. Half-precision columns come back in single precision."""
        index = torch.from_numpy(rows)
        batch = {name: column.index_select(0, index).to(self.device) for name, column in table.items()}
        return {name: part.float() if part.is_floating_point() else part for name, part in batch.items()}

    def judge(self, batch: Table) -> tuple[Tensor, Tensor]:
        """The log chance of each move, and the values."""
        logits, values = self.network(*(batch[name] for name in Inputs._fields))
        return logits.log_softmax(1), values

    def descend(self, loss: Tensor, rate: float, only: Sequence[Tensor] | None = None) -> None:
        """One step of the optimiser, on all parameters or `only` these."""
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.zero_grad()
        loss.backward(inputs=only)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), MAX_GRADIENT, foreach=True)
        self.optimiser.step()

    def fit(
        self,
        tables: Sequence[Table],
        target: Callable[[Table], Tensor],
        rates: Sequence[float],
        batch_size: int,
        value_weight: float,
    ) -> Marks:
        """One step at each rate: the actor towards a batch's `target`, and the critic towards its returns."""

        def losses_on(steps: Table) -> Tensor:
            batch = self.rows(steps, self.rng.integers(len(steps["returns"]), size=batch_size))
            log_chances, values = self.judge(batch)
            return torch.stack(
                [-(target(batch) * log_chances).sum(1).mean(), (values - batch["returns"]).square().mean()]
            )

        totals = torch.zeros(2, device=self.device)
        for rate in rates:
            losses = torch.stack([losses_on(steps) for steps in tables]).mean(0)
            self.descend(losses[0] + value_weight * losses[1], rate)
            totals += losses.detach() / len(rates)
        return dict(zip(("policy_loss", "value_loss"), totals.tolist(), strict=True))

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": self.network.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "rng": self.rng.bit_generator.state,
            "lengths": self._lengths,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.rng.bit_generator.state, self._lengths = state["rng"], state["lengths"]


class Stage(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def rounds(self) -> int: ...

    def round(self, learner: Learner, index: int) -> Marks: ...

    def state_dict(self) -> dict[str, Any]:
        """Tensors, arrays, numbers and text, in dicts and lists."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
