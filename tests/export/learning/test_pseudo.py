import numpy as np
import pytest

from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.pseudo import pseudo_labels, render
from support.posed import CORNERS, field, photograph, survey
from support.segmenters import COLOURS, trained_model


@pytest.fixture
def segmenter(tmp_path):
    return Segmenter.load(trained_model(tmp_path))


def test_small_weeds_survive_poses_that_err_by_their_width(segmenter):
    images, truth = survey(error_m=0.24)
    for name, (labels, _) in render(images, segmenter).items():
        assert np.mean(labels[truth[name] == 2] == 2) > 0.97
        assert np.mean(labels == truth[name]) > 0.995


def test_other_views_outvote_a_mistake(segmenter):
    images, truth = survey()
    middle = images[CORNERS.index((64, 64))]
    middle.read()[4:10, 4:10] = COLOURS[(truth[middle.name][4:10, 4:10] + 1) % 3]
    assert (
        np.mean(render([middle], segmenter)[middle.name].labels[4:10, 4:10] == truth[middle.name][4:10, 4:10])
        == 0
    )
    assert (render(images, segmenter)[middle.name].labels[4:10, 4:10] == truth[middle.name][4:10, 4:10]).all()


def test_a_view_that_matches_nothing_spoils_nothing(segmenter):
    (one, its_truth), (other, _) = field(0), field(1)
    images = [photograph(one, "a", 0, 0), photograph(other, "b", 0, 0), photograph(other, "c", 0, 0)]
    assert (render(images, segmenter)["a"].labels == its_truth[:128, :128]).all()


def test_pseudo_labels_follow_the_given_classes_and_avoid_black(segmenter):
    images, truth = survey()
    images[0].read()[:20] = 0
    labels, weights = pseudo_labels(images, segmenter, "dense", classes=("weed", "crop", "soil"))[
        images[0].name
    ]
    assert (labels[:20] == 255).all()
    assert np.mean(labels[20:] == 2 - truth[images[0].name][20:]) > 0.995
    assert ((weights > 0) == (labels != 255)).all()
