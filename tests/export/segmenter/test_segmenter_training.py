import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from overfly.errors import InputError
from overfly.models.manifest import SHIPPED
from overfly.models.session import CPU, Session
from overfly.sensing import scores
from overfly.sensing.segmenter import Segmenter
from overfly_export.segmenter import lesson as lessons
from overfly_export.segmenter.bayesian import ChannelDropout
from overfly_export.segmenter.course import Course
from overfly_export.segmenter.examination import Answers, auroc, calibration_error
from overfly_export.segmenter.examples import Example, class_counts, matched, split
from overfly_export.segmenter.fit import Budget
from overfly_export.segmenter.lesson import Lesson
from overfly_export.segmenter.model import float_graph, read_network
from overfly_export.segmenter.network import Network, Shape, agreed, normalised
from overfly_export.segmenter.sampler import Sampler
from overfly_export.segmenter.train import train
from overfly_hil.class_score import confusion_counts, miou
from overfly_hil.crops import generate_crops
from overfly_hil.scene import Scene
from overfly_tools.cli import run
from support.oldest import outputs_on_the_oldest

CLASSES = ("sand", "grass", "water")
COLOURS = np.array([[200, 170, 120], [50, 140, 50], [30, 60, 170]], np.uint8)
DESCRIBED = ["--classes", ",".join(CLASSES), "--metres-per-pixel", "0.1"]


def squares(seed, side=192):
    labels = np.random.default_rng(seed).integers(3, size=(side // 32,) * 2, dtype=np.uint8)
    labels = labels.repeat(32, 0).repeat(32, 1)
    return Example(COLOURS[labels], labels, 0.1)


def thinned(example, share):
    kept = np.random.default_rng(0).random(example.labels.shape) < share
    return replace(example, labels=np.where(kept, example.labels, 255).astype(np.uint8))


def pairs(folder):
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for seed in range(2):
        Image.fromarray(squares(seed).image).save(folder / "images" / f"shot{seed}.png")
        Image.fromarray(squares(seed).labels).save(folder / "masks" / f"shot{seed}.png")
    return folder


def accuracy(segmenter, example):
    return (segmenter(example.image).probabilities.argmax(0) == example.labels[::2, ::2]).mean()


def same(one, other):
    weights = other.state_dict()
    return all(torch.equal(w, weights[name]) for name, w in one.state_dict().items() if w.is_floating_point())


@pytest.fixture(autouse=True)
def few_tiles(monkeypatch):
    monkeypatch.setattr(lessons, "TILES", 4)
    monkeypatch.setattr(lessons, "LEAST_TILES", 4)
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    out, options = folder / "model.onnx", ["--steps", "30", "--int8", "--jobs", "1"]
    assert (
        run(["train", "segmenter", str(pairs(folder / "set")), *DESCRIBED, *options, "--out", str(out)]) == 0
    )
    return out


def test_the_command_learns_a_folder_of_images_and_masks(trained):
    segmenter = Segmenter.load(trained)
    assert segmenter.classes == CLASSES
    assert accuracy(segmenter, squares(9)) > 0.9
    manifest = segmenter.manifest
    assert [entry.metres_per_pixel for entry in manifest.confusion] == [0.1, 0.2, 0.4]
    assert manifest.scores["precision"] == "int8"
    assert manifest.scores["calibration_error"] < 0.05
    strange = np.random.default_rng(0).integers(256, size=(96, 96, 1), dtype=np.uint8) * np.uint8([1, 0, 1])
    assert segmenter(strange).novelty.mean() > 1.5 * segmenter(squares(9).image).novelty.mean()
    assert segmenter(strange).uncertainty.mean() > 1.5 * segmenter(squares(9).image).uncertainty.mean()


def test_an_int8_model_is_a_start_and_keeps_its_classes_by_name(trained):
    network, image = read_network(trained), torch.from_numpy(normalised(squares(9).image[None]))
    assert (network(image)[0][0].argmax(0).numpy() == squares(9).labels[::2, ::2]).mean() > 0.9
    other = network.with_classes(("water", "road", "sand"))
    before, after = (one.samples(image)[0].mean(0) for one in (network, other))
    assert torch.allclose(after[[0, 2]], before[[2, 0]], atol=1e-4)


def test_models_give_the_same_on_onnxruntime_1_23(trained, tmp_path):
    paths, image = [trained, SHIPPED / "weeds.onnx"], normalised(squares(9).image[None]).copy()
    for path, old in zip(paths, outputs_on_the_oldest(paths, [image], tmp_path), strict=True):
        assert np.abs(old[0] - Session(path.read_bytes(), CPU)(image)[0]).mean() < 0.005


def test_the_shipped_model_finds_generated_weeds_and_says_what_it_saw():
    segmenter, scene = (
        Segmenter.load("weeds"),
        generate_crops(7, 500.0, patch_share=0.2).part(slice(320), slice(400)),
    )
    predicted = segmenter(scene.image).probabilities.argmax(0).repeat(2, 0).repeat(2, 1)
    assert miou(confusion_counts(scene.labels, predicted, 3)) > 0.65
    assert "generated pictures only" in segmenter.manifest.trained_on
    assert (SHIPPED / "weeds.onnx").stat().st_size < 1_000_000
    assert read_network(Path("weeds")).classes == scene.classes


def test_sparse_labels_teach_and_those_of_no_weight_do_not(tmp_path):
    right, wrong = thinned(squares(0), 0.01), thinned(squares(1), 0.01)
    lies = np.where(wrong.labels == 255, 255, (wrong.labels + 1) % 3).astype(np.uint8)
    wrong = replace(wrong, labels=lies, weights=np.zeros(lies.shape, np.float32))
    lesson = Lesson([right, wrong], CLASSES, held=[squares(2)])
    lesson.save(lesson.learn(Budget(steps=40)), tmp_path / "sparse.onnx")
    assert accuracy(Segmenter.load(tmp_path / "sparse.onnx"), squares(9)) > 0.85


def test_an_interrupted_run_resumes_to_the_same_model(tmp_path):
    course = Course((str(pairs(tmp_path / "set")),), ",".join(CLASSES), 0.1, steps=4, int8=False)
    whole, broken = tmp_path / "whole.onnx", tmp_path / "broken.onnx"
    train(course, whole)

    def interrupt(fit):
        if fit.steps == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(course, broken, on_step=interrupt)
    assert not broken.exists()
    with pytest.raises(InputError, match="add --resume"):
        train(course, broken)
    steps = []
    train(course, broken, resume=True, on_step=lambda fit: steps.append(fit.steps))
    assert steps[0] > 1
    assert same(read_network(whole), read_network(broken))


def test_a_budget_in_seconds_follows_its_clock():
    ticks = iter(range(100))
    fit = Lesson([squares(0)], CLASSES).fit()
    fit.run(Budget(seconds=3, clock=lambda: next(ticks)))
    assert fit.steps == 3


@pytest.mark.parametrize(
    ("mask", "options", "words"),
    [
        (np.zeros((50, 60), np.uint8), DESCRIBED, "shot1.png is 60×50"),
        (np.full((192, 192), 7, np.uint8), DESCRIBED, "shot1.png holds the value 7"),
        ("missing", DESCRIBED, "shot1.png has no mask"),
        (None, DESCRIBED[:2], "add --metres-per-pixel"),
        (None, DESCRIBED[2:], "add --classes"),
        (None, ["--classes", "a,b,A", *DESCRIBED[2:]], "a name of its own"),
        (None, [*DESCRIBED, "--network", "big"], "no network 'big'"),
        (None, [*DESCRIBED, "--passes", "3"], "--passes does not apply"),
        (None, [*DESCRIBED, "--resume"], "leave out --resume"),
    ],
)
def test_bad_input_is_refused_by_name_and_nothing_is_written(tmp_path, capsys, mask, options, words):
    path = pairs(tmp_path / "set") / "masks" / "shot1.png"
    if isinstance(mask, str):
        path.unlink()
    elif mask is not None:
        Image.fromarray(mask).save(path)
    arguments = [str(tmp_path / "set"), *options, "--jobs", "1", "--out", str(tmp_path / "m.onnx")]
    assert run(["train", "segmenter", *arguments]) == 2
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


def test_black_and_white_masks_are_refused(tmp_path):
    for path in (pairs(tmp_path / "set") / "masks").iterdir():
        Image.fromarray(np.uint8(255) * (squares(0).labels == 1)).save(path)
    with pytest.raises(InputError, match="set label only sand, since 255"):
        train(Course((str(tmp_path / "set"),), "sand,grass", 0.1, steps=1), tmp_path / "m.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["set"]


@pytest.mark.parametrize("name", ["mine.onnx", "mine.json"])
def test_a_file_of_the_users_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text(json.dumps({"classes": ["a", "b"], "channels": "rgb"}))
    with pytest.raises(InputError, match="another name"):
        train(Course(("crops:0",)), tmp_path / "mine.onnx")


def test_a_mission_sets_the_resolutions_that_the_network_will_see(tmp_path):
    mission = {"interest": {"above": 1}, "sensor": {"fov_deg": 90, "pixels": [800, 800]}}
    (tmp_path / "m.yaml").write_text(json.dumps(mission | {"flight": {"altitude_m": [10, 40]}}))
    assert Course((), mission=tmp_path / "m.yaml").band([squares(0)]) == pytest.approx((20 / 400, 80 / 400))


def test_scenes_are_matched_by_the_names_of_their_classes():
    image, labels = np.zeros((1, 3, 3), np.uint8), np.array([[0, 1, 255]], np.uint8)
    scenes = [Scene("", names, image, labels, 1) for names in (("soil", "weed"), ("Weed", "rock"))]
    classes, examples = matched(scenes)
    assert classes == ("soil", "weed", "rock")
    assert [example.labels.tolist() for example in examples] == [[[0, 1, 255]], [[1, 2, 255]]]


def test_the_split_shares_no_pixel_and_puts_a_rare_class_on_both_sides():
    example = squares(0, 384)
    example.labels[5:9, 5:9] = example.labels[300:304, 200:204] = 3
    (learning,), (held,) = split([example], 4)
    assert ((learning.labels == 255) != (held.labels == 255)).all()
    assert class_counts(learning.labels, 4).all()
    assert class_counts(held.labels, 4).all()


@pytest.mark.parametrize("share", [1.0, 0.02])
def test_labels_stay_on_their_pixels_in_any_crop(share, monkeypatch):
    monkeypatch.setattr(Sampler, "degraded", lambda self, image, rng: image)
    crops = Sampler([thinned(squares(0), share)], 3).varied(np.random.default_rng(0), 30, 64, 2, (0.07, 0.4))
    assert all((crop.labels != 255).any() for crop in crops)
    images, labels = np.stack([crop.image for crop in crops]), np.stack([crop.labels for crop in crops])
    colours = images.reshape(30, 32, 2, 32, 2, 3).mean(axis=(2, 4))
    nearest = np.linalg.norm(colours[..., None, :] - COLOURS, axis=-1).argmin(-1)
    assert (nearest == labels)[labels != 255].mean() > 0.95


@pytest.mark.parametrize(
    ("placement", "rates"),
    [
        ("all", [0.5] * 17),
        ("standard", [0.05] * 5 + [0.5] * 8 + [0] * 4),
        ("center", [0] * 9 + [0.5] * 6 + [0] * 2),
        ("classifier", [0] * 16 + [0.5]),
    ],
)
def test_erfnet_is_the_thesis_network(placement, rates):
    network = Network(tuple("abcdefg"), Shape("erfnet", placement=placement))
    assert sum(weight.numel() for weight in network.parameters()) == 2_063_411
    assert [layer.rate for layer in network.modules() if isinstance(layer, ChannelDropout)] == rates


@pytest.mark.parametrize("shape", [Shape("erfnet", passes=3), Shape("unet", passes=3), Shape(members=2)])
def test_passes_and_members_disagree_in_the_exported_graph(shape):
    lesson = Lesson([squares(0)], CLASSES)
    fit, image = lesson.fit(shape), normalised(squares(1).image[None, :32, :48]).copy()
    fit.run(Budget(steps=2))
    probabilities, uncertainty, _ = Session(float_graph(fit.network, [image]), CPU)(image)
    assert probabilities.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert uncertainty.max() > 0
    samples = fit.network.samples(torch.from_numpy(image))[0]
    assert len(samples.unique(dim=0)) == 3 * shape.members


def test_the_graphs_uncertainty_is_the_mutual_information():
    logits = 3 * torch.randn(5, 4, 6, 7, generator=torch.Generator().manual_seed(0))
    expected = scores.mutual_information(logits.softmax(1).numpy())
    assert agreed(logits)[1][0, 0].numpy() == pytest.approx(expected, abs=1e-5)


def test_the_marks_match_cases_worked_by_hand():
    assert auroc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, True, False, True])) == 0.875
    confidence, right = np.array([0.9, 0.9, 0.5, 0.5]), np.array([True, False, True, True])
    assert calibration_error(confidence, right) == pytest.approx(0.45)


def test_calibration_undoes_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 3, generator=generator)
    truth = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert Answers(2 * logits.T[None], truth).temperature() == pytest.approx(2, rel=0.1)
