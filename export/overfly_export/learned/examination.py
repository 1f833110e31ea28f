"""Judging a network on fields that it never trains on. They are the same fields every time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from overfly.planners.learned.state import stack
from overfly.planners.learned.tree import SearchSettings, search
from overfly_export.learned.games import EXAMINATION_SEEDS, GAMES
from overfly_export.learned.learner import Learner, Marks, shares
from overfly_export.learned.play import Snapshot


@dataclass(frozen=True)
class ExaminationSettings:
    episodes: int = 32  # of each game
    times: int = 4  # in each stage, the last of them at its end
    simulations: int = 0  # of the search for each move. With none, the actor's favourite is flown

    def follows(self, done: int, rounds: int) -> bool:
        return done * self.times // rounds > (done - 1) * self.times // rounds


def examine(learner: Learner, games: Sequence[str], settings: ExaminationSettings) -> Marks:
    """Each game's mean score."""
    jobs = [(game, share) for game in games for share in shares(EXAMINATION_SEEDS[: settings.episodes])]
    totals = dict.fromkeys(games, 0.0)
    results = learner.map(partial(_total, learner.snapshot(), settings.simulations), jobs)
    for (game, _), total in zip(jobs, results, strict=True):
        totals[game] += total
    return {game: total / settings.episodes for game, total in totals.items()}


def _total(snapshot: Snapshot, simulations: int, job: tuple[str, Sequence[int]]) -> float:
    (game, seeds), evaluate = job, snapshot.evaluator()
    episodes, rng = [GAMES[game](seed) for seed in seeds], np.random.default_rng(list(seeds))
    while live := [episode for episode in episodes if not episode.done]:
        states = [episode.state for episode in live]
        if simulations:
            trees = search(states, evaluate, SearchSettings(simulations=simulations, wave=4), rng)
            moves = [tree.best() for tree in trees]
        else:
            moves = evaluate(stack([state.inputs for state in states]))[0].argmax(1).tolist()
        for episode, move in zip(live, moves, strict=True):
            episode.step(move)
    return float(sum(episode.score for episode in episodes))


def best_of(examined: Sequence[Marks]) -> int:
    """Games score in different units, so each counts by its share of the way from its worst to its best."""
    scores = np.array([list(marks.values()) for marks in examined])  # [examination, game]
    merit = ((scores - scores.min(0)) / np.maximum(np.ptp(scores, axis=0), 1e-12)).sum(1)
    return int(np.flatnonzero(merit == merit.max())[-1])
