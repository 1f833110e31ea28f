from dataclasses import replace

import cv2
import numpy as np

from overfly.sensing.camera import Camera
from overfly_export.learning.label_set import Answer
from overfly_export.learning.spread import spread
from overfly_export.learning.teaching import PSEUDO_WEIGHT, material
from overfly_export.learning.views import Labels
from support.posed import field, photograph, survey, true_answers
from support.segmenters import CLASSES, COLOURS


def one_weed():
    labels = cv2.circle(np.zeros((256, 256), np.uint8), (90, 80), 4, 2, -1)
    return COLOURS[labels], labels


def test_a_few_answers_label_much_and_rightly():
    images, truth = survey(error_m=0.2)
    spreads = spread(images, true_answers(truth, 40), CLASSES)
    labels, true = (
        np.array([one[name] for name in truth]) for one in ({n: s.labels for n, s in spreads.items()}, truth)
    )
    assert np.mean(labels != 255) > 0.4
    assert np.mean(labels[labels != 255] == true[labels != 255]) > 0.98


def test_an_answer_finds_its_weed_in_a_view_whose_pose_misses_it():
    picture, truth = one_weed()
    images = [photograph(picture, "a", 0, 0), photograph(picture, "b", 50, 40, (0.45, -0.45))]
    spreads = spread(images, [Answer("a", 80, 90, "weed"), Answer("a", 5, 5, None)], CLASSES)
    labelled = spreads["b"].labels != 255
    assert labelled.sum() > 15
    assert (truth[50:178, 40:168][labelled] == 2).all()
    assert spreads["b"].weights.max() < spreads["a"].weights[80, 91] < spreads["a"].weights[80, 90] == 1


def test_an_answer_stays_out_of_a_view_that_shows_something_else():
    images = [photograph(one_weed()[0], "a", 0, 0), photograph(field()[0], "b", 0, 0)]
    assert set(spread(images, [Answer("a", 80, 90, "weed")], CLASSES)) == {"a"}


def test_answers_that_disagree_cancel_between_them():
    answers = [Answer("a", 20, 20, "soil"), Answer("a", 20, 50, "crop")]
    labels = spread([photograph(one_weed()[0], "a", 0, 0)], answers, CLASSES)["a"].labels
    assert labels[20, [22, 35, 48]].tolist() == [0, 255, 1]


def test_the_surer_kind_of_label_wins():
    mask = np.full((128, 128), 255, np.uint8)
    mask[20, 20:22] = 1
    pseudo = {"a": Labels(np.full((128, 128), 2, np.uint8), np.ones((128, 128), np.float32))}
    images, answers = [photograph(one_weed()[0], "a", 0, 0)], [Answer("a", 20, 20, "soil")]
    made = material(images, CLASSES, answers, masks={"a": mask}, pseudo=pseudo)
    assert made.examples[0].labels[20, [20, 21, 22, 120]].tolist() == [0, 1, 0, 2]
    assert made.examples[0].weights[20, 120] == np.float32(PSEUDO_WEIGHT)
    assert (made.pixels["sparse"], made.pixels["dense"], made.pixels.total()) == (1, 1, 128 * 128)


def test_a_large_image_is_learnt_at_the_networks_size_and_loses_no_label():
    mask = np.full((800, 800), 255, np.uint8)
    mask[100, 300] = mask[201, 301] = 1
    image = photograph(one_weed()[0], "a", 0, 0)
    large = replace(image, camera=Camera(800, 800, 90.0), read=lambda: np.full((800, 800, 3), 99, np.uint8))
    (example,) = material(
        [large], CLASSES, [Answer("a", 799, 0, "weed")], masks={"a": mask}, spreading=False
    ).examples
    assert np.argwhere(example.labels != 255).tolist() == [[50, 150], [100, 150], [399, 0]]
    assert np.isclose(example.metres_per_pixel, 2 * large.metres_per_pixel)
