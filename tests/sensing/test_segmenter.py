import json
from pathlib import Path

import numpy as np
import pytest

from overfly.errors import InputError
from overfly.models import segmenter as models
from overfly.sensing.segmenter import Segmenter
from support.segmenters import CLASSES, COLOURS, STRONGEST, colour_model, confusion, own_model, trained_model

LABELS = np.repeat([[0] * 32 + [1] * 32 + [2] * 32], 64, axis=0)
PICTURE = COLOURS[LABELS]


def refusal(path):
    with pytest.raises(InputError) as caught:
        Segmenter.load(path)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("graph", "manifest"),
    [
        ({}, {}),
        ({"softmax": False}, {}),
        ({"softmax": False}, {"output": "logits"}),
        ({"shape": (1, 3, 64, 96)}, {}),
        ({"shape": ("n", "c", "h", "w")}, {}),
        ({"shape": ("n", "h", "w", 3), "nhwc": True}, {}),
        ({"shape": (1, 64, 96, 3), "nhwc": True, "uint8": True}, {"layout": "NHWC"}),
        ({"weights": STRONGEST[:, ::-1]}, {"channels": "BGR"}),
        ({"weights": STRONGEST / 255}, {"divide_by": "1"}),
        ({"weights": STRONGEST / 4}, {"mean": [0.5] * 3, "std": 0.25}),
    ],
)
def test_every_form_of_a_model_gives_the_same_answer(tmp_path, graph, manifest):
    found = Segmenter.load(own_model(tmp_path, colour_model(**graph), **manifest))(PICTURE)
    odds = np.exp(10 * PICTURE.transpose(2, 0, 1).astype(float) / 255)
    expected = odds / odds.sum(axis=0)
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-5)
    np.testing.assert_allclose(found.uncertainty, -(expected * np.log(expected)).sum(axis=0), atol=1e-4)
    assert not found.novelty.any()


def test_one_output_is_the_second_of_two_classes(tmp_path):
    onnx = colour_model([[-10, -10, 10]], softmax=False)
    found = Segmenter.load(own_model(tmp_path, onnx, classes=["rest", "weed"]))(PICTURE)
    np.testing.assert_array_equal(found.probabilities.argmax(axis=0), LABELS == 2)


def test_a_manifest_saved_on_windows_reads_the_same(tmp_path):
    path = own_model(tmp_path)
    text = json.dumps({"classes": CLASSES, "channels": "rgb"}, indent=1).replace("\n", "\r\n")
    path.with_suffix(".json").write_text(text, encoding="utf-8-sig")
    assert Segmenter.load(path).classes == CLASSES


def test_a_large_frame_is_scaled_down(tmp_path):
    found = Segmenter.load(trained_model(tmp_path))(PICTURE.repeat(20, 0).repeat(20, 1))
    assert found.probabilities.shape == (3, 320, 496)
    assert found.probabilities.argmax(axis=0)[100, [80, 250, 420]].tolist() == [0, 1, 2]


def test_what_was_not_in_training_is_novel(tmp_path):
    found = Segmenter.load(trained_model(tmp_path))(PICTURE)
    assert found.novelty[LABELS < 2].max() < 1e-3 < 0.5 < found.novelty[LABELS == 2].min()
    np.testing.assert_allclose(found.uncertainty, 40 / 255, atol=1e-5)


def test_confusion_follows_the_resolution_and_fades_past_the_coarsest(tmp_path):
    at = Segmenter.load(trained_model(tmp_path, ((0.4, 0.7), (0.1, 0.9)))).confusion
    for metres, accuracy in ((0.01, 0.9), (0.2, 0.8), (0.4, 0.7), (0.8, (0.7 + 1 / 3) / 2)):
        np.testing.assert_allclose(at(metres), confusion(accuracy), atol=1e-9)


@pytest.mark.parametrize(
    ("graph", "manifest", "words"),
    [
        ({}, {"channels": None}, '"rgb" or "bgr"'),
        ({}, {"channels": "grb"}, '"rgb" or "bgr"'),
        ({"tags": {"Image.BitmapPixelFormat": "Bgr8"}}, {}, "set channels to bgr"),
        ({}, {"chanels": "rgb"}, "did you mean 'channels'"),
        ({}, {"classes": None}, "classes: Field required"),
        ({}, {"classes": ["soil", "weed"]}, "gives 3 classes, and its manifest names 2"),
        ({}, {"classes": ["soil", "weed", "Weed"]}, "given twice"),
        ({}, {"format_version": 2}, "format 2"),
        ({}, {"layout": "nhwc"}, "set layout to nchw"),
        ({}, {"mean": [124, 116, 104]}, "divide_by"),
        ({}, {"output": "logits"}, "set output to probabilities"),
        ({"softmax": False}, {"output": "probabilities"}, "set output to logits"),
        ({}, {"confusion": [{"metres_per_pixel": 1, "matrix": [[1]]}]}, "3 by 3"),
        ({"extras": True}, {"latents": [[1, 2]]}, "depth 2"),
        ({"weights": np.ones((3, 1)), "shape": (1, 1, "h", "w")}, {}, "takes [1, 1, ?, ?]"),
        ({"shape": (4, 3, 32, 32)}, {}, "takes [4, 3, 32, 32]"),
        ({"weights": np.ones((3, 4)), "shape": ("n", "c", "h", "w")}, {}, "does not take an image"),
        ({"weights": STRONGEST * np.nan}, {}, "not finite"),
        ({"uint8": True}, {"std": 0.2}, "remove mean and std"),
    ],
)
def test_a_model_that_belies_its_manifest_is_refused(tmp_path, graph, manifest, words):
    assert words in refusal(own_model(tmp_path, colour_model(**graph), **manifest))


@pytest.mark.parametrize(
    ("change", "words"), [({"channels": "bgr"}, "channels to rgb"), ({"std": 9}, "probe")]
)
def test_the_probe_catches_an_edited_manifest(tmp_path, change, words):
    manifest = trained_model(tmp_path).with_suffix(".json")
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), **change}))
    assert words in refusal(manifest.with_suffix(".onnx"))


def test_missing_and_damaged_files_are_named(tmp_path):
    path = trained_model(tmp_path)
    assert "cannot read the model" in refusal(tmp_path / "other.onnx")
    assert "name an .onnx file" in refusal(path.with_suffix(".json"))
    assert "does not load" in refusal(own_model(tmp_path, b"not a model"))
    path.write_bytes(path.read_bytes()[:-9])
    assert "damaged" in refusal(path)
    path.with_suffix(".json").write_text('{"classes": [')
    assert "Invalid JSON" in refusal(path)
    path.with_suffix(".json").unlink()
    assert "has no manifest" in refusal(path)


@pytest.mark.parametrize("renames", range(3))
def test_a_save_that_is_cut_off_leaves_the_old_model_or_the_new(tmp_path, monkeypatch, renames):
    path, replace, left = trained_model(tmp_path), Path.replace, [renames]

    def failing(source, target):
        if left[0] == 0:
            raise OSError("power cut")
        left[0] -= 1
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(OSError, match="power cut"):
        models.save_segmenter(path, colour_model(STRONGEST[:2]), classes=("a", "b"))
    assert Segmenter.load(path).classes == (("a", "b") if renames == 2 else CLASSES)
