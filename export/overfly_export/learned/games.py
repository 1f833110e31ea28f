"""The tasks that a network trains on. Each is played on the runtime's own maps and features."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol

from overfly.arrays import Floats
from overfly.planners.learned.state import State

# Benchmarks use small seeds, so no field is ever in two of the three uses.
EXAMINATION_SEEDS = range(5 * 10**5, 10**6)
TRAINING_SEEDS = range(10**6, 2**31)


class Episode(Protocol):
    @property
    def state(self) -> State:
        """From the readings taken so far."""

    @property
    def done(self) -> bool: ...

    @property
    def score(self) -> float:
        """The task's own figure, once done. Higher is better."""

    def step(self, move: int) -> tuple[float, float]:
        """The reward, and the discount on what follows."""

    def advice(self) -> Floats:
        """What `route` would do, as a distribution over the legal moves. Costly."""


Game = Callable[[int], Episode]  # from a seed


def _lazily(module: str, name: str) -> Game:
    return lambda seed: getattr(import_module(f"{__package__}.{module}"), name)(seed)


GAMES: dict[str, Game] = {
    "ch4": _lazily("lattice_games", "ch4_game"),
    "ch5": _lazily("lattice_games", "ch5_game"),
    "ch5-continuous": _lazily("lattice_games", "continuous_game"),
    "ch5-discrete": _lazily("lattice_games", "discrete_game"),
    "survey": _lazily("survey_game", "survey"),
}
