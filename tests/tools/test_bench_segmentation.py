import json

import numpy as np
import pytest

from overfly_export.segmenter import lesson, model
from overfly_tools.bench import segmentation, segmentation_trial
from overfly_tools.bench.segmentation_trial import Setup, grounds
from overfly_tools.cli import run

TINY = [
    "bench",
    "segmentation",
    "crops:1",
    "--minutes",
    "0.001",
    "--tiles",
    "1",
    "--passes",
    "3",
    "--jobs",
    "1",
]


def test_a_run_compares_the_networks_and_resumes_with_another_study(tmp_path, capsys, monkeypatch):
    for module, name in ((lesson, "TILE_PX"), (segmentation_trial, "TILE_PX"), (model, "FRAME_PX")):
        monkeypatch.setattr(module, name, 32)
    monkeypatch.setattr(lesson, "TILES", 2)
    monkeypatch.setattr(lesson, "LEAST_TILES", 2)
    path = tmp_path / "figures.json"
    assert run([*TINY, "--study", "networks", "--json", str(path)]) == 0
    first = json.loads(path.read_text())
    rows = first["studies"]["networks"]
    assert len(rows) == 5
    assert all(list(row["iou"]) == ["soil", "crop", "weed"] and row["frame_ms"] for row in rows.values())
    assert "U-Net, 3 passes" in capsys.readouterr().out

    monkeypatch.delattr(segmentation, "rows_of")
    assert run([*TINY, "--study", "passes", "--json", str(path), "--resume"]) == 0
    passes = json.loads(path.read_text())["studies"]["passes"]
    assert list(passes) == [f"ERFNet, T = {count}" for count in (1, 2, 3)]
    assert passes["ERFNet, T = 3"] == rows["ERFNet, 3 passes"]
    assert run([*TINY, "--seed", "1", "--json", str(path), "--resume"]) == 2
    assert "seed 0" in capsys.readouterr().err


def test_a_single_scene_is_split_by_area():
    _, (north,), (south,) = grounds(Setup(("crops:1",), (), 1, 1, 2, 0))
    assert not np.shares_memory(north.image, south.image)
    assert len(north.image) == pytest.approx(2 * len(south.image), rel=0.01)


@pytest.mark.parametrize(
    ("options", "words"), [(["--test", "crops:1"], "both trained and tested"), (["--study", "x"], "no study")]
)
def test_bad_input_is_refused(options, words, capsys):
    assert run([*TINY, *options]) == 2
    assert words in capsys.readouterr().err
