"""Which pixels get a label: the rules of the thesis's chapter 7, and those that it compares them with.

Scores tie often: a window of nine pixels has few impurities, and most windows have none. Ties are broken at
random, or the top of the image would win them all.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from overfly.arrays import Floats, Ints, Mask, Picture
from overfly.errors import InputError
from overfly.sensing.scores import region_impurity
from overfly.sensing.segmenter import Segmentation
from overfly_hil.scene import UNLABELLED

RULES = {
    "weighted": "all over the image, more often where it is impure, with weights that undo the bias",
    "mixed": "half as by impurity and half at random, so that the insides of regions are labelled too",
    "impurity": "at random from the most impure share (the thesis's own)",
    "most-impure": "the most impure (Reg-Imp)",
    "uncertain-random": "at random from the most uncertain share (Unc-Rand)",
    "random-uncertain": "the most uncertain of a random share (Rand-Unc)",
    "random": "at random",
}
PSEUDO_RULES = {
    "balanced": "at random from the more certain half of each class, with more of the rare classes",
    "certain": "at random from each image's most certain share (the thesis's own)",
    "aligned": "the most certain of each class, in the proportions of the person's labels (Dist-Align)",
    "random": "at random",
    "dense": "every pixel (the self-supervised baseline)",
}
SHARE = 0.05  # the thesis's beta
SURE_SHARE = 0.5  # of a class. Its very surest pixels are all alike, and teach little
BALANCE = 0.5  # a class is drawn in proportion to its pixels to this power
EVEN_SHARE, MOST_ODDS, ODDS_RADIUS_PX = 0.5, 20.0, 2  # of the weighted rule
STRATUM_PX = 12
SAMPLED_EVERY = 7  # pixels, for the thresholds of a whole flight


def choose_pixels(
    rule: str,
    segmentation: Segmentation,
    count: int,
    rng: np.random.Generator,
    *,
    shape: tuple[int, int] | None = None,
    allowed: Mask | None = None,
    share: float = SHARE,
    radius_px: int = 1,
) -> tuple[Ints, Ints]:
    """The rows and columns of `count` different pixels, for a person to label.

    They count in an image of `shape`, or that of `allowed`. With neither, they count in the segmentation's
    own grid, which may be coarser than its image.
    """
    _require(rule, RULES)
    rows, columns = shape or (segmentation.uncertainty if allowed is None else allowed).shape
    allowed = np.ones((rows, columns), bool) if allowed is None else allowed
    if rule == "weighted":
        return choose_weighted(segmentation, count, rng, allowed)[0]
    places = rng.permutation(np.flatnonzero(allowed))
    pool = max(round(share * len(places)), count)
    if rule in ("mixed", "impurity", "most-impure"):
        predicted = likeliest(segmentation.probabilities, (rows, columns))
        scores = region_impurity(predicted, len(segmentation.probabilities), radius_px).round(5)
    else:
        scores = cv2.resize(segmentation.uncertainty, (columns, rows))
    if rule == "mixed":
        impure = rng.permutation(_highest(scores, places, pool))[: count // 2]
        places = np.concatenate([impure, places[:count][~np.isin(places[:count], impure)]])
    elif rule in ("impurity", "uncertain-random"):
        places = rng.permutation(_highest(scores, places, pool))
    elif rule != "random":
        places = _highest(scores, places[:pool] if rule == "random-uncertain" else places, count)
    return np.divmod(places[:count], columns)


def choose_weighted(
    segmentation: Segmentation, count: int, rng: np.random.Generator, allowed: Mask
) -> tuple[tuple[Ints, Ints], Floats]:
    """The pixels of the weighted rule, and what each one's label counts for in training.

    Labels from edges alone teach a network that all ground is near an edge. Dividing by the odds of being
    drawn makes the loss an unbiased estimate of the dense one.
    """
    places = rng.permutation(np.flatnonzero(allowed))
    odds = _odds(segmentation, allowed.shape, places, count)
    chosen = _stratified(odds, places, count, rng)
    return np.divmod(chosen, allowed.shape[1]), np.asarray(1 / odds.flat[chosen], np.float32)


def choose_pseudo(
    rule: str,
    rendered: Sequence[tuple[Picture, Floats]],
    count: int,
    rng: np.random.Generator,
    *,
    share: float = SHARE,
    class_shares: Floats | None = None,
) -> list[Mask]:
    """Which pixels to keep of each image's (labels, uncertainty): `count` an image, or that on average.

    `aligned` needs `class_shares`, the classes' counts or shares among the person's labels.
    """
    _require(rule, PSEUDO_RULES)
    if rule == "dense" or not rendered:
        return [labels != UNLABELLED for labels, _ in rendered]
    if rule in ("balanced", "aligned"):
        if rule == "aligned" and class_shares is None:
            raise InputError("the rule aligned follows a person's labels, and there are none; use balanced")
        limits, chances = _by_class(rendered, count, class_shares if rule == "aligned" else None)
        return [
            (doubt <= limits[labels]) & (rng.random(labels.shape, np.float32) < chances[labels])
            for labels, doubt in rendered
        ]
    kept = []
    for labels, doubt in rendered:
        places = rng.permutation(np.flatnonzero(labels != UNLABELLED))
        if rule == "certain":
            places = rng.permutation(_highest(-doubt, places, max(round(share * len(places)), count)))
        kept.append(np.zeros(labels.shape, bool))
        kept[-1].flat[places[:count]] = True
    return kept


def likeliest(probabilities: Floats, shape: tuple[int, int]) -> Picture:
    """[row, column] of `shape`: the class of each pixel."""
    return np.stack([cv2.resize(one, shape[::-1]) for one in probabilities], -1).argmax(-1).astype(np.uint8)


def _odds(segmentation: Segmentation, shape: tuple[int, ...], places: Ints, count: int) -> Floats:
    """Their mean over `places` is 1, and none is so high that its pixel could be drawn twice."""
    predicted = likeliest(segmentation.probabilities, (shape[0], shape[1]))
    impurity = np.maximum(region_impurity(predicted, len(segmentation.probabilities), ODDS_RADIUS_PX), 1e-9)
    if not len(places):
        return np.ones(shape)
    scores = np.minimum(impurity / impurity.flat[places].mean(), MOST_ODDS).astype(np.float64)
    scores /= scores.flat[places].mean()
    room = max(len(places) / count - 1, 0) / max(scores.flat[places].max() - 1, 1e-9)
    return np.asarray(1 + min(1 - EVEN_SHARE, room) * (scores - 1))


def _stratified(odds: Floats, places: Ints, count: int, rng: np.random.Generator) -> Ints:
    """At even steps through the odds, square by square, so that no part of the image is missed by luck."""
    rows, columns = np.divmod(places, odds.shape[1])
    places, count = places[np.lexsort((columns // STRATUM_PX, rows // STRATUM_PX))], min(count, len(places))
    steps = (np.arange(count) + rng.uniform(0.01, 0.99)) * len(places) / max(count, 1)
    return places[np.searchsorted(odds.flat[places].cumsum(), steps)]


def _by_class(
    rendered: Sequence[tuple[Picture, Floats]], count: int, wanted: Floats | None
) -> tuple[Floats, Floats]:
    """By label: the most uncertainty allowed, and the chance that a pixel within it is kept.

    They hold for the whole flight, since an image's surest pixels of a class that it lacks are all wrong.
    """
    labels, doubts = (
        np.concatenate([one[part].ravel()[::SAMPLED_EVERY] for one in rendered]) for part in (0, 1)
    )
    sizes = np.bincount(labels.astype(int), minlength=UNLABELLED + 1)[:UNLABELLED] * SAMPLED_EVERY
    shares = sizes**BALANCE if wanted is None else np.pad(wanted, (0, UNLABELLED - len(wanted)))
    quotas = count * len(rendered) * shares / max(shares.sum(), 1e-9)
    limits, chances = np.zeros((2, UNLABELLED + 1), np.float32)
    for kind in np.flatnonzero(sizes):
        own = doubts[labels == kind].astype(np.float32)
        sure = SURE_SHARE if wanted is None else min(quotas[kind] / sizes[kind], 1)
        limits[kind] = np.sort(own)[int(sure * (len(own) - 1))]
        chances[kind] = quotas[kind] / (np.mean(own <= limits[kind]) * sizes[kind])
    return limits, chances


def _highest(scores: Floats, places: Ints, count: int) -> Ints:
    return places[np.argsort(-scores.ravel()[places], kind="stable")[:count]]


def _require(rule: str, rules: dict[str, str]) -> None:
    if rule not in rules:
        raise InputError(f"there is no selection rule {rule!r}; choose from {', '.join(rules)}")
