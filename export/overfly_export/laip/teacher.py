"""The outer loop: tasks made from one outbreak, lessons on each, and an examination after every round.

A round draws from its own seed, so a run that is resumed ends as it would have without the break.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from overfly.arrays import Floats, Mask
from overfly.planners.laip import rules
from overfly_export.laip.student import episode
from overfly_hil.outbreak import SIDE, spread

TASKS, EXAM_TASKS, EPISODES = 16, 64, 6
RATE, EXPLORE = (0.1, 0.01), (0.6, 0.05)  # in the first round, and in the last
DISCOUNT = 0.7
SAMPLE_DAYS = 14
BUDGETS = (240, 400)


@dataclass(frozen=True)
class Course:
    version: str = "mended"
    seed: int = 0
    rounds: int = 100
    off_path_reward: int = 30

    @property
    def command(self) -> str:
        return (
            f"overfly train laip --version {self.version} --seed {self.seed} --rounds {self.rounds} "
            f"--off-path-reward {self.off_path_reward}"
        )


def augment(draw: np.random.Generator, outbreak: Mask) -> Mask:
    """One to three copies, each shifted, turned and stretched a little."""
    field, middle = np.zeros(outbreak.shape, bool), np.argwhere(outbreak).mean(axis=0)[::-1]
    for _ in range(draw.integers(1, 4)):
        warp = cv2.getRotationMatrix2D((0, 0), draw.uniform(0, 360), 1) * draw.uniform(0.7, 1.3, (2, 1))
        warp[:, 2] = draw.uniform(0, SIDE - 1, 2) - warp[:, :2] @ middle
        field |= cv2.warpAffine(outbreak.astype(np.uint8), warp, (SIDE, SIDE), flags=cv2.INTER_NEAREST) > 0
    return field


class Teacher:
    def __init__(self, course: Course) -> None:
        self._course = course
        draw, first = np.random.default_rng([course.seed, 0]), np.zeros((SIDE, SIDE), bool)
        first[SIDE // 2, SIDE // 2] = True
        self._outbreak = max((spread(draw, first, SAMPLE_DAYS) for _ in range(3)), key=np.sum)  # some die out
        self._exam = [augment(draw, self._outbreak) for _ in range(EXAM_TASKS)]

    def teach(self, q: Floats, round_: int) -> None:
        draw = np.random.default_rng([self._course.seed, 1 + round_])
        done = round_ / max(self._course.rounds - 1, 1)
        rate, explore = (first * (last / first) ** done for first, last in (RATE, EXPLORE))
        for _ in range(TASKS):
            task = augment(draw, self._outbreak)
            for lesson in range(EPISODES):
                fading = 1 - lesson / EPISODES / 2
                self._run(
                    q, task, int(draw.choice(BUDGETS)), rate * fading, explore * fading, draw.integers(2**31)
                )

    def examine(self, q: Floats) -> tuple[float, float]:
        """The mean reward, and the mean share of diseased tiles found, on tasks that are never taught."""
        marks = [self._run(q, task, BUDGETS[i % 2], 0.0, 0.0, 0) for i, task in enumerate(self._exam)]
        reward, found = np.mean(marks, axis=0)
        return float(reward), float(found)

    def _run(
        self, q: Floats, task: Mask, budget: int, rate: float, explore: float, seed: int | np.integer
    ) -> tuple[float, float]:
        course, walk = self._course, rules.from_corner(task, budget)
        mended, off_path = course.version == "mended", float(course.off_path_reward)
        total = episode(
            walk, q, mended, np.pad(task, 1).ravel(), off_path, DISCOUNT, rate, explore, int(seed)
        )
        return total, int(np.count_nonzero(walk.known == rules.DISEASED)) / max(int(task.sum()), 1)
