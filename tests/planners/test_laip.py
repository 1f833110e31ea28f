import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import yaml

from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.flight.surveyor import Surveyor
from overfly.mission.grid import Grid
from overfly.mission.spec import load_mission
from overfly.models import manifest
from overfly.planners.base import HandOver, Situation
from overfly.planners.laip import rules
from overfly.planners.laip.planner import Laip
from overfly.planners.laip.table import Table, load_table, save_table, shipped
from overfly_export.laip.teacher import Course
from overfly_export.laip.train import train
from overfly_hil.simulation import simulate
from overfly_hil.world import DEFAULT_PLACE, World
from overfly_tools.bench import sampling
from overfly_tools.cli import run
from support.mission import mission, mission_data, site_of
from support.planning import HOLED_L, SQUARE, fly, spots, task_for, view_of

SMALL = {"sensor": {"fov_deg": 60, "pixels": [32, 24]}, "interest": {"above": 0.5}}


def world(hot):
    """90 m by 60 m, with a patch in the middle or without."""
    values = np.random.default_rng(0).random((60, 90), np.float32) / 10
    values[20:42, 30:56] += hot
    return World("plot", DEFAULT_PLACE, Grid(0, 0, 1.0, 60, 90), values)


def blank(path, seed=0):
    q = np.full((rules.STATES["mended"], 4), seed, np.float32)
    save_table(path, q, "mended", command="by hand", seed=seed, scores={})
    return path


def test_a_tiny_table_learns_and_flies(tmp_path):
    curve = train(Course("paper", rounds=20), tmp_path / "tiny.json")
    assert max(curve[1:])[0] > curve[0][0]
    (tmp_path / "m.yaml").write_text(yaml.safe_dump(mission_data(**SMALL, planner="laip", model="tiny.json")))
    summary = simulate(load_mission(tmp_path / "m.yaml"), world(hot=1), tmp_path / "flight")
    assert summary["simulation"]["inspected_share"] > 0.9
    assert not summary["counts"].get("plans_rejected")


def test_a_resumed_run_ends_the_same_and_a_broken_one_leaves_the_old_model(tmp_path):
    course, out = Course("paper", rounds=3), blank(tmp_path / "a.json")

    def interrupt(done, marks):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(course, out, on_round=interrupt)
    assert not load_table(out).q.any()
    with pytest.raises(InputError, match="add --resume"):
        train(course, out)
    with pytest.raises(InputError, match="same options"):
        train(Course("paper", seed=1, rounds=3), out, resume=True)
    assert train(course, out, resume=True) == train(course, tmp_path / "b.json")
    assert np.array_equal(load_table(out).q, load_table(tmp_path / "b.json").q)
    assert len(list(tmp_path.glob("a*.npz"))) == 1


def test_a_model_outlives_a_disk_that_fills_while_it_is_replaced(tmp_path, monkeypatch):
    path, write = blank(tmp_path / "a.json"), manifest.write_whole
    full = tmp_path / "nowhere" / "a.json"
    monkeypatch.setattr(manifest, "write_whole", lambda to, data: write(full if to == path else to, data))
    with pytest.raises(OSError):
        blank(path, seed=1)
    assert not load_table(path).q.any()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"sha256": "0"}, "fails its checksum"),
        ({"feature_version": 0}, "feature version 0, not 1"),
        ({"format_version": 9}, "format version 9, not 1"),
        ({"planner": "policy"}, "planner policy, not laip"),
        ({"inputs": {"version": "other"}}, "not paper or mended"),
        ({"weights": "gone.npz"}, "needs gone.npz"),
        ({"weights": "../a.npz"}, "not a manifest"),
    ],
)
def test_a_bad_model_is_refused_on_the_ground(tmp_path, change, reason):
    path = blank(tmp_path / "a.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=reason):
        Surveyor(mission(planner="laip", model=path), site_of(shapely.box(0, 0, 50, 50)))


def test_the_mended_version_skips_no_lane_and_the_papers_mows_a_healthy_field():
    field = np.zeros((31, 31), bool)
    path = rules.follow(rules.from_corner(field, 200), *load_table(shipped("paper")), field, 200)
    assert np.array_equal(path, sampling.lawnmower(200, winds=3)[1:])
    field[1:10, 8:16] = True
    walk = rules.from_corner(field, 400)
    rules.follow(walk, *load_table(), field, 400)
    assert not walk.unknown[4::8].any()
    assert np.count_nonzero(walk.known == rules.DISEASED) > 0.9 * field.sum()


def test_it_flies_round_holes_in_straight_runs():
    task, site = task_for(HOLED_L)
    hot, planner = spots(site, (150, 35), (45, 140), radius_m=22), Laip(task)

    class UntilHandOver:
        def plan(self, view, situation):
            try:
                return planner.plan(view, situation)
            except HandOver:
                return situation.ahead

    flown = fly(UntilHandOver(), task, site, hot)
    assert task.airspace.allows(flown.track)
    assert np.isfinite(flown.inspected_s[hot]).mean() > 0.9
    assert np.linalg.norm(np.diff(flown.track, axis=0), axis=1).max() > 80


def test_a_table_that_paces_up_and_down_hands_over():
    task, site = task_for(SQUARE)
    nothing, q = np.zeros(site.grid.shape, bool), np.zeros((rules.STATES["paper"], 4), np.float32)
    q[:, [rules.EAST, rules.WEST]] = 1, 2
    planner = Laip(replace(task, model=Table(q, mended=False)))
    view, here = view_of(site, nothing * 0.0, nothing, nothing), np.array([*task.airspace.home_xy, 10])
    with pytest.raises(HandOver, match="no new ground"):
        for _ in range(3):
            here = planner.plan(view, Situation(here, np.empty((0, 3)), 0, 900))[-1]


def test_the_pilot_is_told_when_route_takes_over(tmp_path):
    summary = simulate(mission(**SMALL, planner="laip"), world(hot=0), tmp_path)
    said = [record.fields["text"] for record in Recording(tmp_path).records("status")]
    assert said.count("laip finds nothing more, now on route") == 1
    assert summary["end_reason"] == "survey complete"


@pytest.mark.parametrize("budget", [240, 300, 360, 400, 510, 960])
def test_the_lawnmower_finds_what_waterberrys_does(shared, budget):
    with np.load(shared / "reference" / "waterberry_tylcv.npz") as saved:
        fields, found = saved["fields"], saved[f"fblm_found_{budget}"]
    rows, columns = np.unique(sampling.lawnmower(budget, winds=5 if budget == 300 else None), axis=0).T
    assert np.array_equal((fields[:, columns, rows] < 1).sum(axis=1), found)


def test_bench_laip_runs_every_entrant(tmp_path, capsys):
    out = tmp_path / "laip.json"
    assert run(["bench", "laip", "--budget=120", "--missions=2", "--jobs=1", f"--json={out}"]) == 0
    results = json.loads(out.read_text())
    found = {name: row["final_found"]["mean"] for name, row in results["summary"]["120 steps"].items()}
    assert list(found) == ["laip", "laip-paper", "lawnmower", "glr-rows", "glr-nearest", "route"]
    assert found["laip"] > found["lawnmower"]
    assert all(len(r["waypoints"]) < 120 for records in results["missions"].values() for r in records)
    assert "map IoU" in capsys.readouterr().out
