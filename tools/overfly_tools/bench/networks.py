"""`policy` and `guided` as entrants, with the model that ships or one named as `policy=FILE.json`.

A model travels as its bytes, as a planner's file does, and each worker loads it once, outside the timings.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from overfly.errors import InputError
from overfly.models.manifest import load_model
from overfly.models.network import Network, shipped
from overfly.models.session import CPU, Session
from overfly.planners.base import Planner, Task
from overfly.planners.learned.features import FEATURE_VERSION
from overfly.planners.registry import LEARNED, PLANNERS

NETWORKS = ("policy", "guided")


@dataclass(frozen=True)
class Trained:
    planner: str
    weights: bytes

    def __call__(self, task: Task) -> Planner:
        return PLANNERS[self.planner](replace(task, model=_network(self.weights)))


def find_trained(entrant: str) -> Trained | None:
    """None for any other kind of planner."""
    planner, named, file = entrant.partition("=")
    if planner not in NETWORKS:
        return None
    if named and not file:
        raise InputError(f"{entrant} names no model; give {planner}=FILE.json, or {planner} alone")
    path = Path(file).expanduser() if named else shipped(planner)
    LEARNED[planner](path)  # refuses a bad model before anything flies
    return Trained(planner, load_model(path, planner, FEATURE_VERSION).weights)


@cache
def _network(weights: bytes) -> Network:
    return Network(Session(weights, CPU))
