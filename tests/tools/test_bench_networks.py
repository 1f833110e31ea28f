import json

import pytest

from overfly_tools.cli import run

torch = pytest.importorskip("torch")


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Untrained, in a folder that stands for both the package's and the user's."""
    from overfly_export.learned.model import write_model
    from overfly_export.learned.network import ActorCritic
    from overfly_export.learned.play import Snapshot

    for seed, name in enumerate(["policy", "other"]):
        torch.manual_seed(seed)
        fields = {"planner": "policy", "command": "", "seed": seed, "scores": {}}
        write_model(tmp_path / f"{name}.json", Snapshot.of(ActorCritic()), ["ch4"], **fields)
    monkeypatch.setattr("overfly.models.network.SHIPPED", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("task", ["ch4", "ch5 --scenario discrete-static", "catnipp --budget 6"])
def test_models_fly_side_by_side_on_the_same_missions(models, capsys, task):
    entrants = "--planner policy --planner policy=policy.json --planner policy=other.json"
    assert run(f"bench {task} {entrants} --missions 2 --jobs 1 --json out.json".split()) == 0
    assert " - shipped" in capsys.readouterr().out
    (rows,) = json.loads((models / "out.json").read_text())["summary"].values()
    assert list(rows) == ["policy", "policy=policy.json", "policy=other.json"]
    same, other = (next(iter(rows[name]["minus_shipped"].values())) for name in list(rows)[1:])
    assert same == {"mean": 0, "ci95": 0}
    assert other["mean"] != 0


@pytest.mark.parametrize(
    ("entrant", "words"),
    [("policy=", "names no model"), ("policy=lost.json", "lost.json"), ("guided=other.json", "not guided")],
)
def test_a_bad_model_is_refused_before_anything_flies(models, capsys, entrant, words):
    assert run(["bench", "ch4", "--planner", entrant, "--json", "out.json"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert not (models / "out.json").exists()
