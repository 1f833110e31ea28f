import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

from overfly.errors import OverflyError
from overfly.models.manifest import SHIPPED
from overfly.models.session import CPU, Session
from overfly.planners.learned.state import stack
from overfly.planners.registry import LEARNED
from overfly_export.learned.games import GAMES
from overfly_export.learned.network import INPUT_AXES, OUTPUT_AXES, ActorCritic, Shape
from overfly_export.learned.play import Snapshot
from overfly_export.onnx_export import check_against, traced
from overfly_tools.cli import run
from support.mission import mission_data
from support.networks import save, untrained
from support.oldest import outputs_on_the_oldest
from support.toy_game import Toy

FIELD = {"boundary": [{"lat": 47 + north, "lon": 8 + east} for north, east in [(0, 0), (0, 1e-3), (1e-3, 0)]]}


def batch(states=3, moves=6):
    return stack([Toy(seed, moves).state.inputs for seed in range(states)])


@pytest.mark.parametrize("shape", [Shape(), Shape(history=False, pooling=False, depth=1, width=8)])
def test_one_model_takes_any_batch_and_any_number_of_moves_as_torch_does(shape):
    snapshot = Snapshot.of(ActorCritic(shape))
    assert check_against(snapshot.network(), snapshot.onnx(), [batch(1, 2), batch(7, 90)]) < 1e-5
    inputs = batch()
    inputs.moves[0] = 0
    logits, values = snapshot.evaluator()(inputs)
    assert (logits[:, -1] < -1e6).all() and (logits[1:, :-1] > -1e3).all() and values[0] == 0

    padded = inputs._replace(moves=np.pad(inputs.moves, [(0, 0), (0, 4), (0, 0)]))
    assert snapshot.evaluator()(padded)[1] == pytest.approx(values, abs=1e-6)


def test_a_graph_that_differs_from_torch_is_refused():
    with pytest.raises(OverflyError, match="differs from torch"):
        check_against(untrained(0).network(), untrained(1).onnx(), [batch()])


def test_fresh_and_shipped_models_give_the_same_on_onnxruntime_1_23(tmp_path):
    (tmp_path / "fresh.onnx").write_bytes(untrained().onnx())
    shipped = [json.loads(path.read_text()) for path in SHIPPED.glob("*.json")]
    paths = [
        tmp_path / "fresh.onnx",
        *(SHIPPED / m["weights"] for m in shipped if "moves" in m.get("inputs", ())),
    ]
    inputs = stack([GAMES["ch5"](seed).state.inputs for seed in range(2)])
    for model, old in zip(paths, outputs_on_the_oldest(paths, inputs, tmp_path), strict=True):
        for theirs, ours in zip(old, Session(model.read_bytes(), CPU)(*inputs), strict=True):
            assert theirs == pytest.approx(ours, rel=1e-4, abs=1e-4)


class Other(torch.nn.Module):
    def __init__(self, logits):
        super().__init__()
        self.logits = logits

    def forward(self, view, moves, status):
        return self.logits(moves), view.sum((1, 2, 3)) + status.sum(1)


def other(logits, **axes):
    return traced(Other(logits), INPUT_AXES | axes, OUTPUT_AXES)


def with_nan():
    snapshot = untrained()
    snapshot.weights["value.bias"][:] = np.nan
    return snapshot.onnx()


def truncated(path):
    (weights,) = save(path, untrained().onnx()).parent.glob("*.onnx")
    weights.write_bytes(weights.read_bytes()[:1000])


BAD = {
    "fails its checksum": truncated,
    "does not load in onnxruntime": lambda path: save(path, untrained().onnx()[:1000]),
    "planner guided, not policy": lambda path: save(path, untrained().onnx(), "guided"),
    "feature version 0": lambda path: save(path, untrained().onnx(), feature_version=0),
    "does not take": lambda path: save(path, other(lambda m: m[:, :, 0], status=("batch", 2))),
    "a score for each move": lambda path: save(path, other(lambda m: m.sum(1))),
    "not legal": lambda path: save(path, other(lambda m: -m[:, :, 0])),
    "not finite": lambda path: save(path, with_nan()),
}


@pytest.fixture
def mission(tmp_path):
    path = tmp_path / "m.yaml"
    path.write_text(yaml.safe_dump(mission_data(planner="policy", model="a.json") | {"field": FIELD}))
    return str(path)


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_model_is_refused_on_the_ground_in_one_line(reason, mission, tmp_path, capfd):
    BAD[reason](tmp_path / "a.json")
    assert run(["check", mission]) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1) and reason in err


def test_check_says_which_provider_runs(mission, tmp_path, capsys):
    provider = LEARNED["policy"](save(tmp_path / "a.json", untrained().onnx())).provider
    assert run(["check", mission]) == 0
    assert f"network: runs on {provider}\n" in capsys.readouterr().out


def test_onnxruntime_is_imported_only_for_a_network():
    code = "import sys, overfly.flight.sortie; sys.exit(bool({'onnxruntime', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
