import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from affine import Affine

from overfly_tools import api
from overfly_tools.cli import run
from support.mission import FRAME, write_raster

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


def test_importing_the_api_loads_nothing_heavy():
    code = "import sys, overfly_tools.api; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "numba", "pydantic", "cv2", "distributed"} & set(loaded.split())


def test_the_manual_has_every_name_and_the_example_as_it_is():
    manual = (ROOT / "docs/python-api.md").read_text(encoding="utf-8")
    assert all(getattr(api, name) and f"`{name}" in manual for name in api.__all__)
    assert (EXAMPLES / "two_step.py").read_text(encoding="utf-8") in manual


def test_the_benchmark_example():
    command = [sys.executable, "-X", "utf8", EXAMPLES / "compare.py"]
    out = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    difference, interval = map(float, re.findall(r"[-+]?\d+\.\d", out))
    assert difference < interval


def test_the_survey_example():
    summary = runpy.run_path(str(EXAMPLES / "survey.py"))["summary"]
    assert summary["planner"].endswith("two_step.py")
    assert summary["flight_time_s"] <= 200 and summary["simulation"]["inspected_share"] > 0.2


def test_a_planner_file_flies_and_replays_only_when_the_command_line_names_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "two_step.py", "mine.py")
    write_raster(tmp_path / "w.tif", np.arange(1600.0).reshape(40, 40), Affine(1, 0, 0, 0, -1, 40), FRAME.crs)
    mission = {
        "interest": {"highest_percent": 10},
        "sensor": {"fov_deg": 60, "pixels": [80, 64]},
        "flight": {"altitude_m": [10, 20], "budget_s": 130},
        "planner": "mine.py",
    }
    Path("m.yaml").write_text(yaml.dump(mission))
    sim = ["sim", "m.yaml", "--world", "w.tif", "--out", "flight"]
    for command in (sim, ["replay", "flight", "--out", "again"]):
        assert run(command) == 2 and "--planner" in capsys.readouterr().err
        assert run([*command, "--planner", "mine.py"]) == 0
    summary = json.loads(Path("again/summary.json").read_text())
    assert summary["planner"] == "mine.py"
    assert summary["replay"]["identical_plans"] == summary["replay"]["plans"] > 3


def test_a_flight_whose_planner_file_fails_comes_home_and_names_the_line(tmp_path):
    source = (EXAMPLES / "two_step.py").read_text(encoding="utf-8")
    (tmp_path / "p.py").write_text(source.replace("best = max", "assert state.left > 150; best = max"))
    camera, flight = {"fov_deg": 60, "pixels": [80, 64]}, {"altitude_m": [10, 20], "budget_s": 200}
    mission = api.parse_mission({"interest": {"highest_percent": 10}, "sensor": camera, "flight": flight})
    with pytest.raises(api.OverflyError, match=r"p\.py, line 18: AssertionError"):
        api.simulate(mission, api.generate_world(0, 5000), tmp_path / "out", planner=tmp_path / "p.py")
    assert json.loads((tmp_path / "out/summary.json").read_text())["end_reason"] == "planner failed"
