"""The actor-critic of a learned planner. It is tried on the ground, so that it cannot first fail aloft."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from overfly.arrays import Floats
from overfly.models.manifest import SHIPPED, Model, load_model
from overfly.models.session import Session, gist, open_session

INPUTS = ("view", "moves", "status")

Shapes = Sequence[Sequence[int | str]]  # of the inputs, in order. An axis of any length has a name


class Network:
    def __init__(self, session: Session) -> None:
        self._session, self.provider = session, session.provider

    def __call__(self, inputs: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Logits [B, M], very negative for an illegal move, and values [B]."""
        logits, values = self._session(*inputs)
        return logits, values


def shipped(planner: str) -> Path:
    return SHIPPED / f"{planner}.json"


def load_network(
    planner: str, feature_version: int, path: Path | None = None, shapes: Shapes | None = None
) -> Network:
    """`shapes` are those that the planner will feed it; by default, those in its manifest."""
    model = load_model(path or shipped(planner), planner, feature_version)
    network = Network(open_session(model))
    for batch, moves in ((1, 2), (3, 5)):
        _try(model, network, shapes or [model.manifest.inputs.get(name, ()) for name in INPUTS], batch, moves)
    return network


def _try(model: Model, network: Network, shapes: Shapes, batch: int, moves: int) -> None:
    lengths: dict[int | str, int] = {"batch": batch, "moves": moves}
    try:
        inputs = [np.ones([int(lengths.get(axis, axis)) for axis in shape], np.float32) for shape in shapes]
        inputs[1][:, 0, 0] = 0
        logits, values = (np.asarray(output, np.float32) for output in network(inputs))
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise model.refusal(f"does not take this planner's inputs ({gist(error)})") from None
    if (logits.shape, values.shape) != ((batch, moves), (batch,)):
        raise model.refusal("does not give a score for each move and one value")
    if not (np.isfinite(logits).all() and np.isfinite(values).all()):
        raise model.refusal("gives numbers that are not finite")
    if (logits.argmax(1) == 0).any():
        raise model.refusal("prefers a move that is not legal")
