"""Playing episodes, and what the stages of training share.

Episodes are stepped in lock step, so that one call of the network serves many. They are dealt into jobs by
the settings alone, and each job carries its seeds and a copy of the weights, so a run does not depend on how
many workers there are.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from overfly.arrays import Floats, Ints
from overfly.models.network import Network
from overfly.models.session import CPU, Session
from overfly.planners.learned.state import Evaluate, Inputs, stack
from overfly_export.learned.games import GAMES, TRAINING_SEEDS
from overfly_export.learned.network import INPUT_AXES, OUTPUT_AXES, ActorCritic, Shape
from overfly_export.onnx_export import traced, with_weights
from overfly_export.workers import Map, do

TOGETHER = 16  # the most episodes in one job
MAX_GRADIENT = 1.0

Marks = dict[str, float]
Table = dict[str, Tensor]  # columns of equal length, with a row for each step


def evaluator(network: ActorCritic) -> Evaluate:
    device = next(network.parameters()).device

    def evaluate(inputs: Inputs) -> tuple[Floats, Floats]:
        with torch.inference_mode():
            logits, values = network(*(torch.from_numpy(part).to(device) for part in inputs))
        return logits.cpu().numpy(), values.cpu().numpy()

    return evaluate


@dataclass(frozen=True)
class Snapshot:
    """A network's weights at one moment, in a form that can be sent to a worker."""

    shape: Shape
    weights: dict[str, Floats]

    @classmethod
    def of(cls, network: ActorCritic) -> "Snapshot":
        return cls(network.shape, {name: w.cpu().numpy().copy() for name, w in network.state_dict().items()})

    def network(self) -> ActorCritic:
        network = ActorCritic(self.shape)
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        return network

    def evaluator(self) -> Evaluate:
        """On onnxruntime, which takes a small batch in a fraction of torch's time."""
        return Network(Session(self.onnx(), CPU))

    def onnx(self) -> bytes:
        return with_weights(_graph(self.shape), self.weights)


@cache
def _graph(shape: Shape) -> bytes:
    network = ActorCritic(shape)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)  # the exporter would merge parameters that are equal
    return traced(network, INPUT_AXES, OUTPUT_AXES)


class Played(NamedTuple):
    """One whole episode. Each array has a row for each step."""

    inputs: Inputs
    moves: Ints
    log_chances: Floats  # of those moves, under the network
    values: Floats
    rewards: Floats
    discounts: Floats
    advice: Floats | None  # [step, M]
    score: float


def play(
    snapshot: Snapshot, game: str, seeds: Sequence[int], *, greedy: bool = False, follow: float | None = None
) -> list[Played]:
    """With `follow`, advice is asked for at every step, and that is the chance of taking it."""
    evaluate, rng = snapshot.evaluator(), np.random.default_rng(list(seeds))
    episodes = [GAMES[game](seed) for seed in seeds]
    owners: list[int] = []
    rows, outcomes, advice = [], [], []
    while live := [index for index, episode in enumerate(episodes) if not episode.done]:
        inputs = stack([episodes[index].state.inputs for index in live])
        logits, values = evaluate(inputs)
        moves = (logits if greedy else logits + rng.gumbel(size=logits.shape)).argmax(1)
        if follow is not None:
            advice.append(np.array([episodes[index].advice() for index in live], np.float32))
            moves = np.where(rng.random(len(live)) < follow, advice[-1].argmax(1), moves)
        outcomes += [episodes[index].step(move) for index, move in zip(live, moves.tolist(), strict=True)]
        owners += live
        rows.append((*inputs, logits, values, moves))
    if not rows:
        return []

    *parts, logits, values, moves = map(np.concatenate, zip(*rows, strict=True))
    log_chances = torch.from_numpy(logits).log_softmax(1).numpy()[np.arange(len(moves)), moves]
    columns = (moves, log_chances, values, *np.array(outcomes, np.float32).T)
    advised, owner = np.concatenate(advice) if advice else None, np.array(owners)
    played = []
    for index in np.unique(owner):
        own = np.flatnonzero(owner == index)
        steps = (column[own] for column in columns)
        told = None if advised is None else advised[own]
        played.append(Played(Inputs(*(part[own] for part in parts)), *steps, told, episodes[index].score))  # type: ignore[call-arg, arg-type]
    return played


def advantages(episode: Played, trace: float) -> Floats:
    """Generalised advantage estimates. Plus the values, they are returns: those observed, if `trace` is 1."""
    errors = episode.rewards + episode.discounts * np.append(episode.values[1:], 0) - episode.values
    sums, later = [], 0.0
    for error, discount in zip(errors[::-1].tolist(), episode.discounts[::-1].tolist(), strict=True):
        later = error + trace * discount * later
        sums.append(later)
    return np.array(sums[::-1], np.float32)


def table(episodes: Sequence[Played], **columns: Sequence[Any]) -> Table:
    """The episodes' inputs, with further columns, each given as one array an episode."""
    inputs = dict(
        zip(Inputs._fields, zip(*(episode.inputs for episode in episodes), strict=True), strict=True)
    )
    return {name: torch.from_numpy(np.concatenate(parts)) for name, parts in (inputs | columns).items()}


def mean_score(episodes: Sequence[Played]) -> float:
    return float(np.mean([episode.score for episode in episodes]))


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

    def play(self, seeds: Mapping[str, Sequence[int]], least: int = 1, **how: Any) -> dict[str, list[Played]]:
        """Each game's episodes, in at least `least` jobs. `how` is for `play`."""
        snapshot = self.snapshot()
        jobs = [(game, share) for game in seeds for share in shares(seeds[game], least)]
        results = self.map(do, [partial(play, snapshot, *job, **how) for job in jobs])
        played: dict[str, list[Played]] = {game: [] for game in seeds}
        for (game, _), episodes in zip(jobs, results, strict=True):
            played[game] += episodes
        return played

    def gather(self, games: Sequence[str], steps: int, least: int = 1, **how: Any) -> dict[str, list[Played]]:
        """Whole episodes of fresh fields: about `steps` steps of each game."""
        played: dict[str, list[Played]] = {game: [] for game in games}
        missing = dict.fromkeys(games, steps)
        while short := [game for game in games if missing[game] > steps / 4]:
            counts = {game: math.ceil(missing[game] / self._lengths.get(game, steps)) for game in short}
            for game, more in self.play(
                {game: self.seeds(counts[game]) for game in short}, least, **how
            ).items():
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
