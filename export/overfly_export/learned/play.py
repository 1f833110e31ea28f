"""Playing episodes with a copy of the network. They go in lock step, so that one call of it serves many."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from overfly.arrays import Floats, Ints
from overfly.models.network import Network
from overfly.models.session import CPU, Session
from overfly.planners.learned.state import Evaluate, Inputs, stack
from overfly_export.learned.games import GAMES
from overfly_export.learned.network import INPUT_AXES, OUTPUT_AXES, ActorCritic, Shape
from overfly_export.onnx_export import traced, with_weights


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


def play(snapshot: Snapshot, game: str, seeds: Sequence[int], *, follow: float | None = None) -> list[Played]:
    """With `follow`, advice is asked for at every step, and that is the chance of taking it."""
    evaluate, rng = snapshot.evaluator(), np.random.default_rng(list(seeds))
    episodes = [GAMES[game](seed) for seed in seeds]
    owners: list[int] = []
    rows, outcomes, advice = [], [], []
    while live := [index for index, episode in enumerate(episodes) if not episode.done]:
        inputs = stack([episodes[index].state.inputs for index in live])
        logits, values = evaluate(inputs)
        moves = (logits + rng.gumbel(size=logits.shape)).argmax(1)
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


def mean_score(episodes: Sequence[Played]) -> float:
    return float(np.mean([episode.score for episode in episodes]))
