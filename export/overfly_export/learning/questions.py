"""What to ask a person next, out of a whole flight.

Some thousands of candidate pixels are described once. After each answer a small Gaussian process is fitted to
the answers so far, which takes milliseconds where the network would take minutes. The next question is unlike
those answered, hard for the process and the network, on a large segment, and probably of a class that has few
answers. These are odds, and the question is drawn by them: always asking the best labels only oddities, which
teach a network less than random clicks do. The draw is seeded, so undoing and resuming need no state.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from overfly.arrays import Floats, Ints
from overfly.sensing.posed import PosedImage
from overfly.sensing.scores import unit_vectors
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.candidates import Candidate, candidates
from overfly_export.learning.label_set import Answer
from overfly_export.learning.segments import TOLERANCE
from overfly_export.learning.views import POSE_ERROR_M, View, carried, evenly, has_reading

MOST_IMAGES = 200
CANDIDATES, MOST_EACH = 6000, 300  # in all, and in one image
LATENT_AXES = 8
LANDMARKS = 128  # the rank of the process
NOISE = 0.15  # of an answer, as a variance
TRUST = 1.5  # what the opinion of a network that is always right counts for, beside the process's
AREA_POWER, RARITY_POWER, DOUBT_POWER = 0.1, 1.5, 0.25
NEAR_PX = 6  # around an answered segment, where nothing more is asked
ALIKE = 1.5 * np.array(TOLERANCE)  # in colour
GROUND_POINTS = 8  # along an image's side, to judge how much of it other images show


class Question(NamedTuple):
    """Rows and columns count the stored image's pixels."""

    image: str  # its name
    row: int
    column: int
    suggested: str
    outline: list[tuple[int, int]]  # (column, row) around the segment that the answer will surely label


class Questions:
    """It keeps neither the images nor the segmenter, and can be pickled."""

    def __init__(self, images: Sequence[PosedImage], segmenter: Segmenter, seed: int = 0) -> None:
        rng, self._classes = np.random.default_rng(seed), segmenter.classes
        self._views = {image.name: View(image) for image in images}
        chosen, found = evenly(images, MOST_IMAGES), list[Candidate]()
        self._images: list[str] = []
        for image in chosen:
            count = min(CANDIDATES // len(chosen), MOST_EACH)
            own = candidates(self._views[image.name].picture(image), segmenter, count, rng)
            found += own
            self._images += [image.name] * len(own)
        self._covered: dict[tuple[str, int, int], Ints] = {}
        if not found:
            return
        views = [self._views[name] for name in self._images]
        pairs = list(zip(views, found, strict=True))
        self._outlines = [one.outline for one in found]
        stored = [(view.name, view.to_stored(one.row, one.column)) for view, one in pairs]
        self._pixels = [(name, int(row), int(column)) for name, (row, column) in stored]
        self._numbers = {pixel: number for number, pixel in enumerate(self._pixels)}
        self._ground = np.array(
            [carried(view.to_ground, (one.column, one.row)) for view, one in pairs]
        ).T.copy()
        self._colours = np.array([one.looks[:3] for one in found])
        self._stands_for = np.array([one.stands_for for one in found])
        self._features = _features(found, rng)
        self._probabilities = np.array([one.probabilities for one in found])
        doubt = np.array([one.uncertainty for one in found])
        self._worth = (
            np.array([one.area_px for one in found]) ** AREA_POWER
            * (0.5 + np.searchsorted(np.sort(doubt), doubt) / len(doubt)) ** DOUBT_POWER
            / rng.exponential(size=len(found))  # the highest is then a draw in proportion to the scores
        )

    def next(self, answers: Sequence[Answer]) -> Question | None:
        """None when all the ground has been asked about. Answers about other flights count for rarity."""
        if not self._images:
            return None
        free = np.ones(len(self._images), bool)
        for answer in answers:
            if answer.image in self._views:
                free[self._same_ground((answer.image, answer.row, answer.column))] = False
        if not free.any():
            return None
        counts = Counter(answer.label for answer in answers if answer.label is not None)
        names = list(dict.fromkeys([*self._classes, *counts]))
        beliefs, variances = self._beliefs(answers, names)
        second, best = np.sort(beliefs, axis=1)[:, -2:].T
        # A class that nobody has confirmed may be absent, and must not draw every question.
        needs = np.array([counts[name] + 2 if counts[name] else max(len(answers) / 2, 2) for name in names])
        rarity = beliefs**2 @ needs**-RARITY_POWER / (beliefs**2).sum(axis=1)
        # Within a class, the questions should be as typical of it as its pixels are.
        kinds = beliefs.argmax(axis=1)
        typical = self._stands_for * np.bincount(kinds)[kinds] / np.bincount(kinds, self._stands_for)[kinds]
        scores = self._worth * rarity * typical * np.sqrt(variances) * (1.5 - (best - second))
        number = int(np.where(free, scores, -1).argmax())
        image, row, column = self._pixels[number]
        rows, columns = self._views[image].to_stored(*self._outlines[number].T[::-1])
        outline = list(zip(columns.tolist(), rows.tolist(), strict=True))
        return Question(image, row, column, names[kinds[number]], outline)

    def _beliefs(self, answers: Sequence[Answer], names: list[str]) -> tuple[Floats, Floats]:
        """[candidate, class], in rows that sum to 1, and the process's variance at each candidate."""
        known = [
            (self._numbers[pixel], names.index(answer.label))
            for answer in answers
            if answer.label is not None
            and (pixel := (answer.image, answer.row, answer.column)) in self._numbers
        ]
        numbers, kinds = np.array(known, int).reshape(-1, 2).T
        seen = self._features[numbers].astype(float)
        root = np.linalg.inv(np.linalg.cholesky(seen.T @ seen / NOISE + np.eye(seen.shape[1]))).T
        white = self._features @ root.astype(np.float32)
        means = white @ (white[numbers].T @ np.eye(len(names), dtype=np.float32)[kinds] / np.float32(NOISE))
        beliefs = np.maximum(means, 1e-3)
        said, count = self._probabilities[numbers].argmax(axis=1), len(self._classes)
        right = (np.bincount(said, said == kinds, count) + 1) / (np.bincount(said, minlength=count) + 2)
        beliefs[:, :count] += TRUST * right**3 * self._probabilities
        return beliefs / beliefs.sum(axis=1, keepdims=True), np.einsum("ij,ij->i", white, white)

    def _same_ground(self, pixel: tuple[str, int, int]) -> Ints:
        """The candidates in an answer's segment or beside it, in any image."""
        if pixel not in self._covered:
            view, number = self._views[pixel[0]], self._numbers.get(pixel)
            corners = [view.from_stored(*pixel[1:])[::-1]] if number is None else self._outlines[number]
            outline, near_m = carried(view.to_ground, corners), NEAR_PX * view.metres_per_pixel
            middle, reach = outline.mean(axis=0), np.ptp(outline, axis=0) + near_m + POSE_ERROR_M
            east, north = self._ground - middle[:, None]
            shape = (outline - middle).astype(np.float32)
            x_m, y_m = carried(view.to_ground, view.from_stored(*pixel[1:])[::-1]) - middle
            covered = []
            for other in np.flatnonzero((np.abs(east) <= reach[0]) & (np.abs(north) <= reach[1])):
                margin_m = near_m if self._images[other] == view.name else max(near_m, POSE_ERROR_M)
                # An outline takes in its segment's holes, such as the plants on a patch of soil.
                alike = (
                    number is None or (np.abs(self._colours[other] - self._colours[number]) <= ALIKE).all()
                )
                if math.hypot(east[other] - x_m, north[other] - y_m) <= near_m or (
                    alike and cv2.pointPolygonTest(shape, (east[other], north[other]), True) >= -margin_m
                ):
                    covered.append(other)
            self._covered[pixel] = np.array(covered, int)
        return self._covered[pixel]


def _features(found: Sequence[Candidate], rng: np.random.Generator) -> Floats:
    """[candidate, landmark], whose products approximate a Gaussian kernel (Nyström's method)."""
    looks, latents = np.array([one.looks for one in found]), np.array([one.latent for one in found])
    looks = (looks - looks.mean(axis=0)) / (looks.std(axis=0) + 1e-6) / math.sqrt(looks.shape[1])
    latents -= latents.mean(axis=0)
    latents = latents @ np.linalg.eigh(latents.T @ latents)[1][:, -LATENT_AXES:]
    points = np.hstack([looks, 0.7 * latents / (math.sqrt(latents.var(axis=0).sum()) + 1e-6)]).astype(float)
    landmarks = points[rng.permutation(len(points))[:LANDMARKS]]

    def kernel(these: Floats) -> Floats:
        squares = (these**2).sum(axis=1)[:, None] + (landmarks**2).sum(axis=1) - 2 * these @ landmarks.T
        return np.asarray(np.exp(-squares / 2))

    values, axes = np.linalg.eigh(kernel(landmarks))
    return unit_vectors(kernel(points) @ axes / np.sqrt(np.maximum(values, 1e-4)))


def choose_images(images: Sequence[PosedImage], segmenter: Segmenter, count: int) -> list[PosedImage]:
    """The images best labelled densely, best first: uncertain, unlike each other, and of different ground."""
    images = evenly(images, max(MOST_IMAGES, count))
    if not images:
        return []
    views, doubts, looks = [View(image) for image in images], [], []
    for view, image in zip(views, images, strict=True):
        rgb = view.picture(image)
        probabilities, uncertainty, _ = segmenter(rgb)
        reading = cv2.resize(has_reading(rgb).astype(np.float32), uncertainty.shape[::-1])
        doubts.append(float(((uncertainty + 1e-6) * reading).mean()))
        shades = cv2.calcHist([rgb], [0, 1, 2], None, [6] * 3, [0, 256] * 3).ravel()
        looks.append(np.sqrt(np.concatenate([shades / shades.sum(), probabilities.mean(axis=(1, 2))])))
    steps = (np.arange(GROUND_POINTS) + 0.5) / GROUND_POINTS
    grid = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    ground = np.array([carried(view.to_ground, grid * view.shape[::-1]) for view in views])
    fresh, unlike, chosen = np.ones(ground.shape[:2], bool), np.full(len(images), 2.0), list[int]()
    for _ in range(min(count, len(images))):
        scores = np.sqrt(doubts) * (fresh.mean(axis=1) + 0.01) * (unlike + 0.05)
        scores[chosen] = -1
        chosen.append(best := int(scores.argmax()))
        fresh &= ~views[best].holds(carried(views[best].from_ground, ground))
        unlike = np.minimum(unlike, np.linalg.norm(np.subtract(looks, looks[best]), axis=1))
    return [images[index] for index in chosen]
