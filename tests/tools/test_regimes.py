import json
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely

from overfly.sensing.camera import Pose
from overfly_hil.reference import sample_sparsely
from overfly_tools.bench import regimes
from overfly_tools.bench.time_split import time_split
from overfly_tools.cli import run
from support.planning import CAMERA, task_for


def test_a_known_track_is_split_into_its_parts():
    _, site = task_for(shapely.box(0, 0, 600, 40))
    knots_s = [0, 20, 40, 80, 90, 130]  # climb, descend, fly, hover, fly
    times_s = np.arange(0.2, 130, 0.2)
    x_m, height_m = (
        np.interp(times_s, knots_s, [0, 50, 100, 300, 300, 500]),
        np.interp(times_s, knots_s, [0, 50, 10, 10, 10, 10]),
    )
    looks = [(t, Pose(x, 20, h, yaw_rad=np.pi / 2)) for t, x, h in zip(times_s, x_m, height_m, strict=True)]
    x, _ = site.grid.centres()
    split_s = time_split(looks, site.grid, CAMERA, site.inside & (x > 150) & (x < 250), 10, 5)
    expected_s = {"high pass": 20, "descent": 20, "inspection": 21.5, "transit": 58.5, "corners": 10}
    assert split_s == pytest.approx(expected_s, abs=2)


def test_the_sparse_sample_spans_the_field_in_a_quarter_of_its_time():
    task, site = task_for(shapely.box(0, 0, 400, 180))
    _, y = site.grid.centres()
    for edge in (y < 45, y > 135):
        for sample in sample_sparsely(task, site, site.inside & edge):
            assert sample.share(0.3 * sample.last_s + 100) > 0.2
            assert np.isfinite(sample.times_s).all()


def test_the_command_races_to_ninety_percent_and_draws_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(regimes.REGIMES, "tiny", regimes.Regime(0.5, kind="above"))
    command = "bench regimes --only tiny --fields 1 --jobs 1 --json r.json --plot r.svg"
    assert run(command.split()) == 0
    (flight,) = json.loads((tmp_path / "r.json").read_text())["regimes"]["tiny"]["flights"]
    assert flight["share"] == 0.9
    assert 0.5 < flight["lawnmower"] < 4
    assert "tiny" in ElementTree.parse(tmp_path / "r.svg").getroot().itertext()
    assert run(["bench", "regimes", "--only", "wnd"]) == 2
    assert "did you mean 'wind'" in capsys.readouterr().err
