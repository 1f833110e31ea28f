import json
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest

from overfly.flight.surveyor import Surveyor
from overfly.mission.spec_sensor import SHIPPED_SEGMENTER
from overfly.sensing.camera import Pose
from overfly_hil.crops import generate_crops
from overfly_tools.bench import learning, learning_ground, learning_trial
from overfly_tools.bench.learning_figures import summary
from overfly_tools.bench.learning_flight import Lawnmower, colour_camera, fly
from overfly_tools.bench.learning_ground import Setup, ground_of
from overfly_tools.cli import run

SETUP = Setup("crops:1", None, flights=2, images=3, steps=2, tiles=2, flight_s=80)
SIZE = "--flights 2 --images 3 --steps 2 --tiles 2 --flight-s 80 --seeds 1 --jobs 1"
TINY = ["bench", "learning", "crops:1", *SIZE.split()]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(learning_trial, "CALIBRATION_TILES", 2)


def test_a_run_gives_a_row_for_each_retraining_and_resumes(tmp_path, capsys, monkeypatch):
    path, picture = tmp_path / "figures.json", tmp_path / "curves.svg"
    assert run([*TINY, "--planner", "coverage", "--json", str(path)]) == 0
    first = json.loads(path.read_text())["curves"]["coverage"]
    assert [(row["seed"], row["images"], row["pixels"]) for row in first] == [
        (0, n, n * 64**2) for n in (3, 6)
    ]
    assert all(0 <= row["miou"] <= 1 for row in first)

    flown = []
    monkeypatch.setattr(
        learning, "rows_of", lambda *job: flown.append(job[1]) or learning_trial.rows_of(*job)
    )
    again = [*TINY, "--planner", "coverage", "--planner", "frontier", "--json", str(path), "--resume"]
    assert run([*again, "--curves", str(picture)]) == 0
    assert [method.planner for method in flown] == ["frontier"]
    assert json.loads(path.read_text())["curves"]["coverage"] == first
    assert "southern third" in capsys.readouterr().out
    words = set(ElementTree.parse(picture).getroot().itertext())
    assert {"labelled images", "labelled pixels", "clicks", "frontier"} <= words

    before = path.read_bytes()
    assert run([*again, "--labels", "1%"]) == 2
    assert "labels dense" in capsys.readouterr().err
    assert path.read_bytes() == before


def test_sparse_labels_and_clicks_keep_to_their_budgets():
    dotted = learning_trial.Method(labels="0.5%", pseudo="balanced", same_images=True)
    last = learning_trial.rows_of(SETUP, dotted, 0)[-1]
    assert last["pixels"] == last["clicks"] == 20 * last["images"]
    rows = learning_trial.rows_of(SETUP, learning_trial.Method(labels="10"), 0)
    assert [row["clicks"] for row in rows] == [5, 10]
    assert rows[-1]["pixels"] > 100


def test_the_truth_is_what_the_camera_sees():
    ground, pose = ground_of(SETUP), Pose(3.0, -4.0, ground_of(SETUP).height_m, yaw_rad=0.7)
    red, green, _ = np.moveaxis(
        colour_camera(ground, lambda _: pose, 1.0, 0).render(pose).astype(float), -1, 0
    )
    plants = ground.truth(pose) > 0
    fits = {
        (down, across): np.corrcoef(np.roll(plants, (down, across), (0, 1)).ravel(), (green - red).ravel())[
            0, 1
        ]
        for down in (-1, 0, 1)
        for across in (-1, 0, 1)
    }
    assert max(fits, key=fits.get) == (0, 0)
    assert fits[0, 0] > 0.7


def test_the_same_world_as_test_is_split_by_area(monkeypatch):
    scene = generate_crops(1, 600.0)
    scene.labels[-len(scene.labels) // 3 + 2 :] = 2
    scene.labels[: -len(scene.labels) // 3 + 2] = 0
    monkeypatch.setattr(learning_ground, "load_scenes", lambda names: [scene])
    ground = learning_ground.Ground(Setup("a", "a", 1, 1, 1, tiles=20))
    assert not ground.world.scene.labels.any()
    assert all((tile.labels == 2).sum() > 10 * (tile.labels == 0).sum() for tile in ground.tiles)


def test_coverage_uses_its_time_and_keeps_to_new_ground():
    ground, places = ground_of(Setup("crops:1", None, 1, 1, 1, 1)), []
    for flight in range(3):
        mission = ground.mission("entropy", SHIPPED_SEGMENTER)
        surveyor = Surveyor(mission, ground.site, planner=partial(Lawnmower, flight=flight, seed=0))
        flown = fly(ground, surveyor, "0", 0, 6, choosy=False, stream=True)
        own = np.array([image.pose[:2] for image in flown.chosen])
        assert (
            np.ptp(own, axis=0) > 0.4 * np.ptp(np.reshape(ground.site.field.bounds, (2, 2)), axis=0)
        ).all()
        way = np.array([image.pose[:2] for image in flown.stored])
        assert np.hypot(*np.diff(way, axis=0).T).sum() > 2 * ground.site.field.area**0.5
        places.extend(own)
    assert len(np.unique(np.array(places) // ground.footprint_m, axis=0)) >= 16


def test_shares_are_read_off_the_curves():
    def rows(*seeds):
        return [
            {"seed": seed, "images": 10 * n, "pixels": n, "clicks": n, "miou": miou}
            for seed, curve in enumerate(seeds)
            for n, miou in enumerate(curve, 1)
        ]

    curves = {
        "coverage": rows([0.1, 0.3, 0.5], [0.2, 0.4, 0.6]),
        "ours": rows([0.4, 0.6, 0.7], [0.3, 0.5, 0.5]),
    }
    ours = summary(curves, "coverage", (), races=True)["summary"]["ours"]
    assert ours["shares"] == [pytest.approx(0.5), None]
    assert ours["share_of_means"] == pytest.approx(2 / 3)
    assert ours["minus_reference"] == pytest.approx({"mean": 0.05, "ci95": 12.706 * 0.15}, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--planner fronteir", "did you mean 'frontier'"),
        ("--labels 0%", "is no budget"),
        ("--labels none", "--pseudo dense"),
        ("--study labels --planner local --planner route", "one planner"),
        ("--study all", "no --study"),
        ("--flight-s 5", "no time"),
        ("--resume", "--json"),
    ],
)
def test_bad_input_is_refused_in_a_line(options, said, capsys):
    assert run([*TINY, *options.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert said in line
