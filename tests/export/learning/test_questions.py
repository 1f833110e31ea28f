import pickle
from collections import Counter
from itertools import combinations

import cv2
import numpy as np
import pytest

from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.label_set import Answer
from overfly_export.learning.questions import Questions, choose_images
from support.posed import CORNERS, field, photograph, survey
from support.segmenters import CLASSES, STRONGEST, own_model, trained_model


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Sixty true answers, for a network that calls everything soil."""
    images, truth = survey()
    blind = trained_model(tmp_path_factory.mktemp("model"), weights=0 * STRONGEST)
    questions = Questions(images, Segmenter.load(blind))
    fresh, asked, answers = pickle.dumps(questions), [], []
    for _ in range(60):
        asked.append(one := questions.next(answers))
        answers.append(Answer(one.image, one.row, one.column, CLASSES[truth[one.image][one.row, one.column]]))
    return pickle.loads(fresh), asked, answers, truth


def test_rare_classes_are_sought_out(session):
    *_, answers, truth = session
    assert np.mean(np.array(list(truth.values())) == 2) < 0.05
    assert Counter(answer.label for answer in answers)["weed"] >= 10


def test_suggestions_are_learnt_from_the_answers(session):
    _, asked, answers, _ = session
    assert (
        sum(one.suggested == answer.label for one, answer in zip(asked[30:], answers[30:], strict=True)) >= 26
    )


def test_no_ground_is_asked_about_twice(session):
    places = [np.add(CORNERS[int(one.image[:6])], (one.row, one.column)) for one in session[1]]
    assert min(np.linalg.norm(a - b) for a, b in combinations(places, 2)) > 5


def test_an_outline_holds_its_pixel(session):
    assert all(
        cv2.pointPolygonTest(np.int32(one.outline), (one.column, one.row), False) >= 0 for one in session[1]
    )


def test_the_question_depends_on_the_answers_alone(session):
    fresh, asked, answers, _ = session
    assert [fresh.next(answers[:count]) for count in (40, 7, 0)] == [asked[40], asked[7], asked[0]]


def test_skipping_everything_comes_to_an_end(tmp_path):
    questions = Questions([photograph(field()[0], "a", 0, 0)], Segmenter.load(own_model(tmp_path)))
    answers = [Answer("another flight's", 1, 1, "a new class"), Answer("a", 1, 1, "soil")]
    while (one := questions.next(answers)) and len(answers) < 400:
        answers.append(Answer(one.image, one.row, one.column, None))
    assert 5 < len(answers) < 400


def test_black_images_raise_no_question(tmp_path):
    black = photograph(np.zeros((128, 128, 3), np.uint8), "a", 0, 0)
    assert Questions([black], Segmenter.load(own_model(tmp_path))).next([]) is None


def test_images_for_dense_labels_show_different_ground(tmp_path):
    picture = field()[0]
    images = [
        photograph(picture, name, at, at) for name, at in (("a", 0), ("a2", 2), ("b", 128), ("b2", 126))
    ]
    assert {one.name[0] for one in choose_images(images, Segmenter.load(own_model(tmp_path)), 2)} == {
        "a",
        "b",
    }
