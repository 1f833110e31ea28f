"""The loop that flies one mission of a paper's task. Every planner goes through this same loop.

Only the first waypoint of each route is flown, so a planner replans after every look, as in the papers.
"""

import time

import numpy as np

from overfly.arrays import Floats
from overfly.errors import OverflyError
from overfly.planners.base import Planner, Situation
from overfly.planners.horizon import ROUNDING
from overfly_hil.tasks.trial import Record, Trial
from overfly_tools.plugin import MakePlanner, find_planner


def fly(trial: Trial, planner: str | MakePlanner, *, most_steps: int = 10_000) -> Record:
    """Fly until the planner or the budget ends the mission. `cpu_s` counts building each view as planning."""
    lattice, position, ahead = trial.lattice, trial.start, np.empty((0, 3))
    make = find_planner(planner) if isinstance(planner, str) else planner
    waypoints, costs, cpu_s, scores = [], [], [], [trial.scores()]
    left = trial.budget + ROUNDING  # thirty steps of 0.2 add up to a little over 6

    def go(pose: Floats, planned_s: float) -> None:
        nonlocal position, left
        cost = float(lattice.cost(position, pose))
        trial.look(pose)
        position, left = pose, left - cost
        waypoints.append(pose.tolist())
        costs.append(cost)
        cpu_s.append(planned_s)
        scores.append(trial.scores())

    flown: Planner | None = None
    while len(waypoints) < most_steps:
        options = lattice.options(position)
        cost = lattice.cost(position, options)
        affordable = cost + lattice.finish(options) <= left + ROUNDING
        if not (affordable & (cost > 0)).any():
            break
        started_s = time.process_time()
        flown = flown or make(trial.task)
        route = np.asarray(flown.plan(trial.view(), Situation(position.copy(), ahead, 0, left)), float)
        planned_s = time.process_time() - started_s
        if not route.size:
            break
        choice = _choice(route, options)
        if not affordable[choice]:
            raise OverflyError(
                f"the planner chose {route[0].tolist()} with {left:.3g} of the budget left; "
                "moves.cost plus moves.finish must fit in situation.time_left_s"
            )
        go(options[choice], planned_s)
        ahead = route[1:]

    # As in flight, a planner may leave the way home to the loop.
    while lattice.finish(position) > 0:
        options = lattice.options(position)
        go(options[(lattice.cost(position, options) + lattice.finish(options)).argmin()], 0.0)

    return record_of(trial, waypoints, costs, cpu_s, scores)


def record_of(
    trial: Trial,
    waypoints: list[list[float]],
    costs: list[float],
    cpu_s: list[float],
    scores: list[dict[str, float]],
) -> Record:
    """Each list has an entry for each step, and `scores` one more, for the start."""
    curves = {name: [score[name] for score in scores] for name in scores[0]}
    record = {
        **{f"final_{name}": curve[-1] for name, curve in curves.items()},
        "flight_s_total": sum(costs),
        "cpu_s_total": sum(cpu_s),
        "cpu_s_per_replan": sum(cpu_s) / max(len(cpu_s), 1),
        "waypoints": waypoints,
        "flight_s": costs,
        "cpu_s": cpu_s,
        **curves,
    }
    return trial.totals(record) | record


def _choice(route: Floats, options: Floats) -> int:
    if route.ndim != 2 or route.shape[1] != 3:
        raise OverflyError(f"the planner returned an array of shape {route.shape}; return [waypoint, 3]")
    apart = np.abs(options - route[0]).max(axis=1)
    if not apart.min() < 1e-5:
        raise OverflyError(
            f"the planner chose {route[0].tolist()}, which is not one of moves.options(situation.position)"
        )
    return int(apart.argmin())
