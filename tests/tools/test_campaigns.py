import json
import os
import shutil
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from overfly.errors import OverflyError
from overfly_tools import api
from overfly_tools.bench import runner
from overfly_tools.bench.campaign import define, run_campaign
from overfly_tools.cli import run

EXAMPLE = Path(__file__).parents[2] / "examples/two_step.py"


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda command: (run(["bench", *command.split()]), *capsys.readouterr())


def without_timings(results):
    return {
        planner: [{key: value for key, value in record.items() if "cpu" not in key} for record in records]
        for planner, records in results["missions"].items()
    }


def test_chapter_4_writes_its_table_missions_and_curves(bench):
    np.savez("fields.npz", split=np.float32([api.Ch4(seed).truth for seed in range(3)]))
    shutil.copy(EXAMPLE, "<a&b>.py")
    planners = "--planner greedy --planner random --planner <a&b>.py"
    status, out, err = bench(f"ch4 --fields fields.npz {planners} --jobs 1 --json r.json --curves c.svg")
    assert (status, err) == (0, "")
    results = json.loads(Path("r.json").read_text())
    traces = {}
    for planner, records in results["missions"].items():
        assert [record["field"] for record in records] == [0, 1, 2]
        for record in records:
            assert {z for *_, z in record["waypoints"]} <= {8, 14}
            assert record["flight_s_total"] <= 150 + 1e-8 and record["cpu_s_per_replan"] > 0
        traces[planner] = np.array([record["final_trace"] for record in records])
    worse = results["summary"]["split"]["random"]["minus_greedy"]["final_trace"]
    paired = traces["random"] - traces["greedy"]
    assert worse == pytest.approx({"mean": paired.mean(), "ci95": 2.4841 * paired.std(ddof=1)}, rel=1e-4)
    assert f"+{worse['mean']:.1f} ± {worse['ci95']:.1f}" in out
    picture = ElementTree.parse("c.svg")
    assert len(picture.findall(".//{*}polyline")) == 3
    assert "<a&b>.py" in [text.text for text in picture.iterfind(".//{*}text")]


def test_chapter_5_compares_the_rewards_in_four_scenarios(bench):
    status, out, _ = bench("ch5 --planner greedy --missions 1 --jobs 1 --json r.json --curves c.svg")
    summary = json.loads(Path("r.json").read_text())["summary"]
    assert status == 0 and len(summary) == out.count("greedy/specific") == 4
    rows = summary["continuous-static"]
    agnostic, specific = (row["information_integral"]["mean"] for row in rows.values())
    difference = rows["greedy/specific"]["minus_first_reward"]["information_integral"]
    assert agnostic != specific and difference == {"mean": pytest.approx(specific - agnostic), "ci95": None}


def test_a_planner_that_ignores_the_reward_has_one_row():
    def fly_route(reward):
        return api.fly(api.Discrete(reward=reward), "route", most_steps=10)["waypoints"]

    assert fly_route("agnostic") == fly_route("specific")
    results = api.benchmark("ch5", ["route"], missions=1, scenarios=["discrete-static"], jobs=1)
    assert list(results["missions"]) == ["route"]


def test_a_mistyped_class_is_refused_even_beside_a_right_one(bench):
    Image.fromarray(np.ones((60, 60), np.uint8)).save("labels.png")
    Path("world.yaml").write_text("classes: [soil, weed]")
    status, _, err = bench("ch5 --world . --interesting weed --interesting siol")
    assert status == 2 and "'siol'" in err and "soil or weed" in err


def test_catnipp_shows_the_published_results_and_the_caveat(bench, shared):
    shutil.copy(shared / "reference/catnipp_benchmark.npz", "c.npz")
    status, out, _ = bench("catnipp --fields c.npz --budget 6 --planner random --jobs 1")
    (line,) = [line for line in out.splitlines() if line.startswith("published cmaes")]
    assert status == 0 and "17.44" in line and "124." in line and "roadmap" in out


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("ch4 --fields missing.npz", "No such file"),
        ("ch4 --fields .", "directory"),
        ("ch4 --fields empty.py", "not a .npz"),
        ("ch4 --fields cut.npz", "not a .npz"),
        ("ch4 --fields words.npz", "not a .npz"),
        ("ch4 --fields small.npz", "(fields, 15, 15)"),
        ("ch4 --fields nan.npz", "split[0] has NaN"),
        ("ch4 --fields celsius.npz", "split[0] has values"),
        ("ch4 --fields dull.npz", "no cell of 0.4"),
        ("ch4 --fields dull.npz --missions 3", "holds 2 fields"),
        ("catnipp --fields dull.npz", "no array 'fields'"),
        ("catnipp --budget 1", "from 1.6"),
        ("catnipp --budget nan", "out of range"),
        ("ch4 --planner gredy", "greedy"),
        ("ch4 --planner missing.py", "No such file"),
        ("ch4 --planner empty.py", "0 classes"),
        ("ch4 --planner broken.py", "broken.py, line 2: NameError"),
        ("ch4 --reward best", "agnostic"),
        ("ch4 --json dull.npz", "would overwrite"),
        ("ch4 --json nowhere/r.json", "cannot write"),
        ("ch4 --curves c.png", "c.svg"),
        ("ch4 --jobs 2 --scheduler tcp://127.0.0.1:1", "leave it out"),
        ("ch5 --scenario static", "continuous-static"),
        ("ch5 --world .", "world.yaml"),
        ("ch5 --world dull.npz", "as a raster"),
        ("ch5 --interesting weed", "--world"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(bench, tmp_path, command, words):
    for name, split in {
        "small": np.ones((2, 9, 9)),
        "nan": np.full((1, 15, 15), np.nan),
        "celsius": np.full((1, 15, 15), 30),
        "words": ["a"],
    }.items():
        np.savez(name, split=split)
    np.savez("dull", split=np.zeros((2, 15, 15)))
    Path("cut.npz").write_bytes(Path("dull.npz").read_bytes()[:999])
    Path("empty.py").touch()
    Path("broken.py").write_text("\nundefined\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, out, err = bench(command)
    assert (status, out, err.count("\n")) == (2, "", 1) and words in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_planner_that_fails_in_a_worker_names_its_line(bench):
    Path("p.py").write_text("class P:\n  def __init__(self, task): pass\n  def plan(self, *_):\n    1 / 0\n")
    status, _, err = bench("ch4 --planner p.py --jobs 2")
    assert (status, err) == (1, "overfly: p.py, line 4: ZeroDivisionError: division by zero\n")


def test_a_worker_that_dies_gets_one_line():
    with pytest.raises(OverflyError, match="died"):
        list(runner.run_jobs([partial(os._exit, 1)] * 2, jobs=2))


def test_an_unreachable_scheduler_and_a_missing_extra_get_one_line(bench, monkeypatch):
    monkeypatch.setattr("overfly_export.workers.CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        command = f"ch4 --scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}"
        status, _, err = bench(command)
        assert (status, err.count("\n")) == (1, 1) and "cannot reach" in err
        assert "HOST:PORT" in bench("ch4 --scheduler tcp://127.0.0.1:port")[2]
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "cluster extra" in bench(command)[2]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two workers. They run in another folder than the client."""
    distributed = pytest.importorskip("distributed")
    folder, started = tmp_path / "cluster", []
    folder.mkdir()

    def start(program, *options, **settings):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *loopback, *options]
        started.append(
            subprocess.Popen([*command, "--scheduler-file", "at.json"], cwd=folder, env=os.environ | settings)
        )

    try:
        # By default it would try to fetch results from the dead worker for 30 s.
        start("scheduler", "--port", "0", DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="2s")
        for _ in range(2):
            start("worker", "--no-nanny", "--nthreads", "2", "--local-directory", ".")
        while not (folder / "at.json").exists():
            assert started[0].poll() is None
            time.sleep(0.1)
        with distributed.Client(scheduler_file=folder / "at.json", set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_same_results(cluster, tmp_path, monkeypatch):
    address, workers = cluster
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE, "mine.py")
    campaign = partial(run_campaign, define("ch4", missions=8, seed=7), ["greedy", "random", "mine.py"])

    def kill_one(done, total):
        if done == 3:
            workers[0].kill()

    there = campaign(scheduler=address, on_progress=kill_one)
    assert [worker.poll() for worker in workers] == [-9, None]
    assert without_timings(there) == without_timings(campaign(jobs=2)) == without_timings(campaign(jobs=1))
    pids = list(runner.run_jobs([os.getpid] * 2, scheduler=address, fresh=True))
    assert len({*pids, workers[1].pid}) == 3
