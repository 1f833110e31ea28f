import numpy as np
import pytest

from overfly.errors import InputError
from overfly.sensing.segmenter import Segmentation
from overfly_export.learning.selection import (
    PSEUDO_RULES,
    RULES,
    choose_pixels,
    choose_pseudo,
    choose_weighted,
)

ROWS, COLUMNS = np.indices((40, 40))
HALVES = Segmentation(np.float32([COLUMNS < 20, COLUMNS >= 20]), np.float32(ROWS), np.zeros((40, 40)))
RENDERED = [
    (np.uint8(COLUMNS >= 36), np.float32(ROWS + 100 * (COLUMNS >= 36)))
] * 20  # class 1 is rare, and unsure


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gives_so_many_different_allowed_pixels(rule):
    allowed = np.indices((80, 80))[0] < 30
    rows, columns = choose_pixels(rule, HALVES, 500, rng(), allowed=allowed)
    assert len(set(zip(rows, columns, strict=True))) == 500
    assert allowed[rows, columns].all()


@pytest.mark.parametrize("rule", ["impurity", "most-impure"])
def test_impurity_lies_all_along_the_edge_between_classes(rule):
    rows, columns = choose_pixels(rule, HALVES, 30, rng(), shape=(80, 80), share=0.025)
    assert set(columns) == {39, 40}
    assert np.ptp(rows) > 60


def test_the_weighted_rule_favours_the_edge_and_its_weights_take_that_out_again():
    allowed = np.ones((80, 80), bool)
    (_, columns), weights = choose_weighted(HALVES, 300, rng(), allowed)
    on_edge = (columns >= 38) & (columns < 42)
    assert on_edge.mean() > 0.45
    assert np.average(on_edge, weights=weights) == pytest.approx(4 / 80, abs=0.01)


def test_the_order_of_chance_and_uncertainty_matters():
    assert choose_pixels("uncertain-random", HALVES, 20, rng())[0].min() >= 38
    assert 24 < choose_pixels("random-uncertain", HALVES, 20, rng())[0].min() < 38


def kept(rule, **options):
    masks = np.array(choose_pseudo(rule, RENDERED, 60, rng(), **options))
    return masks[:, :, :36].sum(), masks[:, :, 36:].sum(), masks.any(axis=(0, 2)).nonzero()[0].max()


def test_the_thesis_pseudo_labels_miss_an_unsure_class_and_balanced_ones_do_not():
    assert kept("certain") == (1200, 0, 2)
    common, rare, last_row = kept("balanced")
    assert (common, rare) == pytest.approx((900, 300), rel=0.15)
    assert last_row <= 21


def test_aligned_pseudo_labels_follow_the_persons_shares():
    assert kept("aligned", class_shares=np.array([1, 1]))[:2] == pytest.approx((600, 600), rel=0.15)


@pytest.mark.parametrize("rule", PSEUDO_RULES)
def test_no_pseudo_label_lies_where_the_map_is_empty(rule):
    labels = np.where(ROWS < 20, 255, 0).astype(np.uint8)
    (mask,) = choose_pseudo(rule, [(labels, np.float32(ROWS))], 900, rng(), class_shares=np.ones(1))
    assert mask.any()
    assert not mask[:20].any()


def test_an_unknown_rule_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="most-impure"):
        choose_pixels("best", HALVES, 1, rng())


def test_the_mixed_rule_labels_edges_and_insides_alike():
    probabilities = np.zeros((2, 40, 40), np.float32)
    probabilities[0, :, :20] = probabilities[1, :, 20:] = 1
    plain = np.zeros((40, 40), np.float32)
    rows, columns = choose_pixels(
        "mixed", Segmentation(probabilities, plain, plain), 60, np.random.default_rng(0)
    )
    assert len(set(zip(rows, columns, strict=True))) == 60
    assert 30 <= np.isin(columns, (19, 20)).sum() <= 36
