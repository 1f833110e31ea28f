import csv
import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from threadpoolctl import threadpool_limits

from overfly.errors import InputError, OverflyError
from overfly.mission.grid import Grid
from overfly.mission.spec import load_mission
from overfly_export import run as runs
from overfly_export.learned.examination import best_of
from overfly_export.learned.games import GAMES
from overfly_export.learned.model import read_model
from overfly_export.learned.play import Played, advantages
from overfly_export.learned.train import train
from overfly_hil.simulation import simulate
from overfly_hil.world import DEFAULT_PLACE, World
from overfly_tools.cli import run
from overfly_tools.cli.terminal import flight_progress
from support.mission import mission_data
from support.networks import save, tiny_course, untrained
from support.toy_game import Toy

SELF_PLAY = {
    "selfplay.rounds": 2,
    "selfplay.steps": 20,
    "selfplay.simulations": 4,
    "selfplay.updates": 2,
    "selfplay.critic_rounds": 1,
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_the_toy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(GAMES, "toy", Toy)
    monkeypatch.setattr(runs, "LONGEST_WAIT_S", 0)


def manifest(name):
    return json.loads(Path(name).read_text())


def trained(course, name, **how):
    train(course, Path(name), **{"jobs": 1} | how)
    return manifest(name)


def stop_after(stage, done):
    def on_row(row):
        if (row.stage, row.done) == (stage, done):
            raise KeyboardInterrupt

    return on_row


def test_advantages_are_the_discounted_sums_of_the_critics_errors():
    values, rewards, discounts = np.array([[1, 2, 4], [1, 0, 3], [0.5, 0.25, 0.9]])
    episode = Played(None, None, None, values, rewards, discounts, None, 0)
    assert advantages(episode, 1) + values == pytest.approx([1 + 0.5 * 0.25 * 3, 0.25 * 3, 3])
    assert advantages(episode, 0) == pytest.approx([1 + 0.5 * 2 - 1, 0.25 * 4 - 2, 3 - 4])


def test_no_games_units_decide_which_network_is_best():
    assert best_of([{"a": -100, "b": 0}, {"a": -10, "b": 0.1}, {"a": -12, "b": 0.9}, {"a": -60, "b": 1}]) == 2


def test_ppo_alone_learns_to_take_the_best_move():
    changes = {"imitation.rounds": 0, "ppo.rounds": 12, "ppo.steps": 160, "ppo.batch": 40, "ppo.rate": 0.004}
    changes |= {"ppo.jobs": 1, "ppo.trace": 0, "examination.episodes": 16}
    _, first, *_, last = train(tiny_course("policy", "toy", changes), Path("a.json"), jobs=1).curve
    assert first.marks["toy_score"] < 0.6 and last.marks["toy_score"] > 0.7  # by chance 1/2, and at best 5/6
    assert last.examined["toy"] > 0.78


# On ch4, seconds of training are lost in the spread between fields.
@pytest.mark.parametrize(("planner", "game"), [("policy", "ch5"), ("guided", "ch5-discrete")])
def test_a_tiny_network_learns_and_flies_and_its_flight_replays(planner, game, capsys):
    changes = {"imitation.rounds": 1, "imitation.steps": 100, "imitation.updates": 100, "imitation.batch": 32}
    changes |= {"ppo.rounds": 1} | (SELF_PLAY | {"examination.simulations": 2} if planner == "guided" else {})
    course = tiny_course(planner, game, changes)
    assert run([*shlex.split(course.command)[1:], "--jobs", "1", "--out", "tiny.json"]) == 0
    model, said = manifest("tiny.json"), capsys.readouterr().out
    assert model["command"] == course.command
    assert model["scores"][game] > model["scores"][f"untrained_{game}"]
    stages = ["untrained", *(stage.name for stage in course.stages())]
    curve = list(csv.DictReader(Path("tiny.curve.csv").read_text().splitlines()))
    assert [row["stage"] for row in curve if row[f"{game}_examined"]] == stages
    assert all(stage in said for stage in stages)

    values = np.random.default_rng(0).random((40, 60), np.float32) / 10
    values[14:28, 20:36] += 1
    small = {"sensor": {"fov_deg": 60, "pixels": [32, 24]}, "interest": {"above": 0.5}}
    Path("m.yaml").write_text(yaml.safe_dump(mission_data(**small, planner=planner, model="tiny.json")))
    world = World("plot", DEFAULT_PLACE, Grid(0, 0, 1.0, 40, 60), values)
    with flight_progress(600) as audience:
        summary = simulate(load_mission("m.yaml"), world, "flight", audience=audience)
    assert summary["simulation"]["inspected_share"] > 0.9
    assert f"network: runs on {summary['execution_provider']}\n" in capsys.readouterr().err

    Path("tiny.json").rename("moved.json")
    assert run(["replay", "flight"]) == 2 and "--model" in capsys.readouterr().err
    assert run(["replay", "flight", "--model", "moved.json"]) == 0


def test_a_run_that_is_stopped_in_every_stage_ends_the_same_and_spares_the_old_model():
    course = tiny_course("guided", "ch4", SELF_PLAY | {"examination.episodes": 1})
    old = manifest(save(Path("a.json"), untrained().onnx(), "guided"))
    for index, stop in enumerate([("imitation", 1), ("imitation", 2), ("ppo", 2), ("self-play", 1)]):
        with pytest.raises(KeyboardInterrupt):
            trained(course, "a.json", resume=index > 0, on_row=stop_after(*stop))
        assert manifest("a.json") == old
    with pytest.raises(InputError, match="add --resume"):
        trained(course, "a.json")
    with pytest.raises(InputError, match="same options"):
        trained(course.changed({"ppo.rate": 0.1}), "a.json", resume=True)
    assert trained(course, "a.json", resume=True)["sha256"] == trained(course, "b.json")["sha256"]
    assert Path("a.curve.csv").read_text() == Path("b.curve.csv").read_text()
    assert len(list(Path().glob("a-*.onnx"))) == 1


def test_a_cluster_gives_the_same_model():
    distributed = pytest.importorskip("distributed")
    course, loopback = tiny_course("policy", "toy"), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        threadpool_limits(1),
        distributed.LocalCluster(2, processes=False, protocol="tcp", **loopback) as cluster,
    ):
        there = trained(course, "a.json", jobs=None, scheduler=cluster.scheduler_address)
    assert there["sha256"] == trained(course, "b.json")["sha256"]
    assert there["sha256"] != trained(tiny_course("policy", "toy", seed=1), "c.json")["sha256"]


def test_export_writes_what_a_run_has_reached():
    course = tiny_course("policy", "toy")
    with pytest.raises(KeyboardInterrupt):
        trained(course, "a.json", on_row=stop_after("ppo", 1))
    assert run(["export", "a.checkpoint.npz", "--out", "early.json"]) == 0
    assert manifest("early.json")["command"] == f"{course.command}  # as far as round 2 of imitation"
    whole = trained(course, "a.json", resume=True)
    assert run(["export", "a.checkpoint.npz", "--out", "again.json"]) == 0
    assert manifest("again.json")["sha256"] == whole["sha256"]


def test_a_run_can_start_from_another_planners_model_and_takes_its_shape(capsys):
    first = trained(tiny_course("policy", "toy", {"shape.depth": 0, "shape.history": False}), "a.json")
    command = "train guided --start a.json --game toy --jobs 1 --set examination.simulations=0"
    command += " --set examination.episodes=2 --imitation-rounds 0 --ppo-rounds 0 --selfplay-rounds 0"
    assert run(command.split()) == 0
    assert manifest("guided.json")["scores"]["start_toy"] == first["scores"]["toy"]
    assert read_model("guided.json")[0].onnx() == read_model("a.json")[0].onnx()
    assert run([*command.split(), "--depth", "1"]) == 2 and "leave the shape" in capsys.readouterr().err


def test_a_run_that_diverges_writes_no_model(monkeypatch):
    step = Toy.step
    monkeypatch.setattr(Toy, "step", lambda self, move: (np.nan, step(self, move)[1]))
    with pytest.raises(OverflyError, match="diverged in round 1 of imitation"):
        trained(tiny_course("policy", "toy"), "a.json")
    assert not Path("a.json").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("train policy --game chess", "use ch4, ch5"),
        ("train policy --set rate=1", "ppo.rate"),
        ("train policy --set ppo.rate", "no value"),
        ("train policy --set ppo.rate=nan", "from 0 to 1"),
        ("train policy --set ppo.epochs=two", "a value like"),
        ("train policy --ppo-steps 0", "from 1 to"),
        ("train policy --selfplay-rounds 1", "no setting"),
        ("train guided --set selfplay.c1=3", "a value like"),
        ("train guided --width 9999", "from 4 to 512"),
        ("train policy --out nowhere/a.json", "folder that exists"),
        ("train policy --out notes.json", "not a model"),
        ("train guided --out p.json", "is a model for policy"),
        ("train policy --out torn.json --resume", "damaged"),
        ("train policy --resume", "leave out --resume"),
        ("train policy --start notes.json", "not a manifest"),
        ("train policy --start p.json", "not the network that its manifest describes"),
        ("train policy --jobs 2 --scheduler tcp://127.0.0.1:1", "leave it out"),
        ("export torn.checkpoint.npz --out a.json", "damaged"),
        ("export notes.json --out a.json", "not a checkpoint; give the run"),
        ("export gone.npz --out a.json", "cannot read"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, words, capsys):
    Path("notes.json").write_text("{}")
    Path("torn.checkpoint.npz").write_bytes(b"PK\x03\x04")
    save(Path("p.json"), untrained().onnx())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(command.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1) and words in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["train policy", "export a.npz --out a.json"])
def test_without_torch_it_names_the_extra(command, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert run(command.split()) == 1
    assert f"{sys.executable} -m pip install 'overfly[train]'" in capsys.readouterr().err
