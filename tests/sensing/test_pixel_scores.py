import math

import numpy as np
import pytest

from overfly.maps.semantic import LogOdds, ScoreLayers
from overfly.sensing import scores


@pytest.fixture
def reference(shared):
    return dict(np.load(shared / "reference/semantic_reference.npz"))


def test_scores_match_the_authors(reference):
    impurity = [scores.region_impurity(mean.argmax(axis=0), 4) for mean in reference["mean"]]
    information = scores.mutual_information(reference["samples"])
    np.testing.assert_allclose(scores.entropy(reference["mean"]), reference["entropy"], atol=1e-6)
    np.testing.assert_allclose(information, reference["mutual_information"], atol=1e-6)
    np.testing.assert_allclose(impurity, reference["region_impurity"], atol=1e-6)


def test_fusion_matches_the_authors(reference):
    classes, layers = LogOdds(4, (24, 24)), ScoreLayers((24, 24))
    for offset, mean, doubt in zip(
        *map(reference.get, ("offsets", "mean", "mutual_information")), strict=True
    ):
        classes.fuse(*offset, mean)
        layers.fuse(*offset, doubt, doubt, np.ones(doubt.shape, bool))
    seen = reference["hits"] > 0
    np.testing.assert_allclose(classes.log_odds, reference["log_odds"], atol=1e-5)
    np.testing.assert_allclose(classes.probabilities(), reference["probability"], atol=1e-6)
    np.testing.assert_array_equal(layers.hits, reference["hits"])
    for mean in (layers.uncertainty, layers.novelty):
        np.testing.assert_allclose(mean[seen], reference["uncertainty_map"][seen], atol=1e-6)


def test_only_disagreement_is_information():
    unsure, split = np.full((2, 2, 1, 1), 0.5), np.eye(2).reshape(2, 2, 1, 1)
    assert scores.mutual_information(unsure).item() == pytest.approx(0)
    assert scores.mutual_information(split).item() == pytest.approx(math.log(2), abs=1e-6)


@pytest.mark.parametrize(("neighbours", "expected"), [(1, 0), (2, 0.5), (20, 1)])
def test_novelty_is_the_mean_cosine_distance_to_the_nearest(neighbours, expected):
    training = np.array([[3.0, 0, 0], [0, 1, 0], [-2, 0, 0]])
    latent = np.array([[5.0, 0, 0], [0, 0, 0]]).T[:, None]
    found = scores.novelty(latent, training, neighbours)
    assert found[0, 0] == pytest.approx(expected)
    assert found[0, 1] == pytest.approx(1)
    assert not scores.novelty(latent, training[:0]).any()
