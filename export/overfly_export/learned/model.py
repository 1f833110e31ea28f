"""A network as a model that flies: writing one, and reading its weights back to train on."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from overfly.models.manifest import load_model, read_manifest, save_model
from overfly.models.network import load_network, shipped
from overfly.planners.learned.features import FEATURE_VERSION
from overfly_export.learned.games import EXAMINATION_SEEDS
from overfly_export.learned.network import INPUT_AXES, ActorCritic, Shape
from overfly_export.learned.play import Snapshot, play
from overfly_export.onnx_export import check_against, weights_of

PLANNERS = ("policy", "guided")


def write_model(out: Path, snapshot: Snapshot, games: list[str], **fields: Any) -> float:
    """Gives its difference from torch, over an episode of each game. `fields` are the manifest's."""
    graph, batches = snapshot.onnx(), []
    for game in games:
        for episode in play(snapshot, game, EXAMINATION_SEEDS[:1]):
            batches += [tuple(episode.inputs), tuple(part[:1] for part in episode.inputs)]
    error = check_against(snapshot.network(), graph, batches)
    inputs = {**INPUT_AXES, "shape": asdict(snapshot.shape)}
    save_model(out, graph, ".onnx", feature_version=FEATURE_VERSION, inputs=inputs, **fields)
    return error


def read_model(start: str) -> tuple[Snapshot, str]:
    """With its checksum. `start` is either planner's manifest, or its name for the one that ships."""
    path = shipped(start) if start in PLANNERS else Path(start)
    planner = read_manifest(path, PLANNERS[0]).planner
    planner = planner if planner in PLANNERS else PLANNERS[0]
    load_network(planner, FEATURE_VERSION, path)
    model = load_model(path, planner, FEATURE_VERSION)
    try:
        shape, weights = (
            TypeAdapter(Shape).validate_python(model.manifest.inputs["shape"]),
            weights_of(model.weights),
        )
        snapshot = Snapshot(
            shape, {name: np.array(weights[name]) for name in ActorCritic(shape).state_dict()}
        )
        snapshot.network()
    except (KeyError, ValueError, RuntimeError):
        raise model.refusal("is not the network that its manifest describes") from None
    return snapshot, model.manifest.sha256
