import shutil

import numpy as np
import pytest

from overfly.flight.recording import Recording
from overfly.mission.geodesy import LocalFrame
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning import retrain
from overfly_export.learning.flights import LabelledFlight, classes_for, flown_model, whereabouts
from overfly_export.learning.holdout import Holdout, squares_for
from overfly_export.learning.label_set import Answer, LabelSet
from overfly_export.learning.pseudo import pseudo_labels
from overfly_export.learning.views import View
from overfly_export.segmenter import lesson
from overfly_tools.cli import run
from support.posed import CORNERS, FRAME, survey, true_answers, write_flight
from support.record import open_recorder
from support.segmenters import CLASSES, COLOURS, STRONGEST, trained_model

CONFUSED = STRONGEST[[1, 2, 0]]


def labelled(folder, model, count=150, frame=FRAME, **options):
    images, truth = survey(**options)
    labels = LabelSet.open(write_flight(folder, images, model, frame), CLASSES)
    for answer in true_answers(truth, count):
        labels.add(answer)
    return labels, truth


def command(*words):
    return run(["retrain", *map(str, words), "--jobs", "1"])


@pytest.fixture(autouse=True, scope="module")
def few_tiles():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lesson, "TILES", 8)
        yield


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A folder with a confused model, a labelled flight, and the model retrained from them."""
    folder = tmp_path_factory.mktemp("first")
    old = trained_model(folder, weights=CONFUSED)
    labels, truth = labelled(folder / "north", old)
    labels.add_masks({"000000.jpg": truth["000000.jpg"]}, "person")
    before = old.read_bytes()
    assert command(folder / "north", "--out", folder / "new.onnx", "--steps", 40, "--pseudo") == 0
    assert old.read_bytes() == before
    return folder


def test_the_new_model_is_better_and_says_what_it_learnt_from(first):
    manifest = Segmenter.load(first / "new.onnx").manifest
    (here,) = manifest.scores["compared"]
    assert here["new"]["soil"] > 0.8 > 0.1 > here["old"]["soil"]
    assert "truth: 150 answers, 0 masks; person: 0 answers, 1 masks" in manifest.trained_on
    assert " 0 pseudo" not in manifest.trained_on
    assert manifest.label_sets[0].from_model == "north"
    assert (first / "new.maps/site-1.tif").exists()


def test_forgetting_an_earlier_site_is_said_plainly_even_after_a_move(first, tmp_path, capsys):
    moved = shutil.copytree(first, tmp_path / "moved")
    labelled(moved / "south", moved / "new.onnx", frame=LocalFrame(40, 9), colours=COLOURS[[1, 2, 0]])
    assert command(moved / "south", "--out", moved / "next.onnx", "--steps", 30, "--no-earlier") == 0
    said = capsys.readouterr().out
    assert "is better here" in said
    assert f"WORSE on the earlier site {moved / 'north'}" in said


def test_earlier_labels_are_learnt_again_and_lost_ones_are_named(first, tmp_path, capsys):
    labelled(tmp_path / "south", first / "new.onnx", 20, LocalFrame(40, 9))
    assert command(tmp_path / "south", "--out", tmp_path / "b.onnx", "--steps", 1) == 0
    assert "truth: 170 answers" in Segmenter.load(tmp_path / "b.onnx").manifest.trained_on
    shutil.rmtree(tmp_path / "south")
    words = ["--model", tmp_path / "b.onnx", "--out", tmp_path / "c.onnx", "--minutes", 0.01]
    assert command(first / "north", *words) == 0
    assert "south, which cannot be found" in capsys.readouterr().err


def test_held_ground_gets_no_label_of_any_kind_from_any_view(tmp_path):
    model = trained_model(tmp_path)
    labels, truth = labelled(tmp_path / "flight", model, error_m=0.2)
    labels.add_masks(truth, "truth")
    flight = LabelledFlight(tmp_path / "flight", CLASSES, [], 9)
    learnt = flight.to_learn(pseudo_labels(flight.images, Segmenter.load(model), "dense")).examples
    pixels = [image.read() for image in flight.images]

    def ground(examples):
        covered = np.zeros((256, 256), bool)
        for example in examples:
            row, column = next(
                at for at, one in zip(CORNERS, pixels, strict=True) if (one == example.image).all()
            )
            covered[row : row + 128, column : column + 128] |= example.labels != 255
        return covered

    held = ground(flight.to_score())
    assert 0.05 < held.mean() < 0.25
    assert ground(learnt).mean() > 0.7
    assert not (held & ground(learnt)).any()


def test_a_models_labels_are_never_scored(tmp_path):
    labels, truth = labelled(tmp_path / "flight", trained_model(tmp_path), 0)
    labels.add_masks(truth, "model")
    for answer in true_answers(truth, 40, "model"):
        labels.add(answer)
    assert LabelledFlight(tmp_path / "flight", CLASSES, [], 9).to_score() == []


def test_a_flights_own_classes_are_added_only_if_they_have_labels(tmp_path):
    labels, _ = labelled(tmp_path / "flight", trained_model(tmp_path), 0)
    labels.add(Answer("000000.jpg", 1, 1, "weed"))
    assert classes_for([Recording(tmp_path / "flight")], ("road", "soil")) == ["road", "soil", "weed"]


def test_another_flight_of_the_same_mission_is_not_taken_for_an_earlier_one(tmp_path):
    model, folder = trained_model(tmp_path), tmp_path / "001"
    labelled(folder, model, 0)
    entry = LabelledFlight(folder, CLASSES, [], 0).entry(model)
    assert whereabouts(entry, model) == folder
    shutil.rmtree(folder)
    labelled(folder, model, 0, error_m=0.2)
    assert whereabouts(entry, model) is None


def test_the_flown_model_is_found_above_a_flight_that_has_left_the_aircraft(tmp_path):
    (aircraft := tmp_path / "aircraft").mkdir()
    model = trained_model(aircraft)
    labelled(aircraft / "flights/001", model, 0)
    laptop = aircraft.rename(tmp_path / "laptop")
    assert trained_model(laptop / "flights", weights=CONFUSED).name == model.name
    assert flown_model(Recording(laptop / "flights/001")) == laptop / model.name


def test_a_later_flight_with_another_origin_and_height_holds_the_same_ground():
    squares, image = squares_for(FRAME, 0.02, []), survey()[0][6]
    frame = LocalFrame(*FRAME.to_latlon(300, -70))
    assert squares_for(frame, 0.5, [squares]) == squares != squares_for(LocalFrame(40, 9), 0.1, [squares])
    pose = image.pose._replace(x_m=image.pose.x_m - 300, y_m=image.pose.y_m + 70)
    again = View(type(image)(image.name, pose, image.camera, image.read))
    held = Holdout(squares, FRAME).held(View(image))
    assert held.any()
    assert np.mean(Holdout(squares, frame).held(again) == held) > 0.99


def test_bad_requests_are_refused_in_a_line_and_write_nothing(tmp_path, capsys):
    old, out = trained_model(tmp_path), tmp_path / "new.onnx"
    labels, _ = labelled(tmp_path / "flight", old, 0)
    open_recorder(tmp_path / "scalar").close()

    def refusal(flight="flight", out=out):
        before = sorted(tmp_path.rglob("*"))
        assert command(tmp_path / flight, "--out", out) == 2
        assert sorted(tmp_path.rglob("*")) == before
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "has no labels" in refusal()
    labels.add(Answer("000000.jpg", 1, 1, "soil"))
    assert "every label says soil" in refusal()
    assert "not classes" in refusal("scalar")
    assert "never replaces" in refusal(out=old)
    assert "folder that exists" in refusal(out=tmp_path / "nowhere/new.onnx")
    labels.add(Answer("000000.jpg", 500, 1, "crop"))
    assert "do not fit" in refusal()
    old.unlink()
    assert "--model" in refusal()


def test_an_interrupted_run_leaves_nothing(first, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(retrain, "compare", interrupt)
    assert command(first / "north", "--out", tmp_path / "new.onnx", "--steps", 1) == 130
    assert not list(tmp_path.iterdir())
