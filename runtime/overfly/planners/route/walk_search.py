"""Annealing a walk over a lattice of poses, with a look at every step.

A walk is held as the places that it heads for, in order; between them it takes the most direct steps, and it
ends where the budget does. So one change can swing a long stretch of a walk whose steps are short.
"""

import math
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.planners.horizon import ROUNDING
from overfly.planners.route.sketch import Sketch, look_along, workspace


class Graph(NamedTuple):
    xy: Floats  # [pose, 2]
    costs: Floats  # [from, to]; inf where there is no such step
    finish: Floats  # [pose]
    end: int  # -1 if the walk may end anywhere
    nearby: Ints  # [pose, rank]: the poses in order of distance
    hops: Ints  # [from, to]: the first step on the way; -1 until it is first needed


@kernel
def improve(
    aims: Ints,
    start: int,
    budget: float,
    most_steps: int,
    graph: Graph,
    sketch: Sketch,
    early: bool,
    heat: float,
    moves: int,
    seed: int,
) -> tuple[Ints, Ints, float]:
    """The best (aims, walk, score) met. The score is taken at the end, or if `early`, all along."""
    np.random.seed(seed)
    room = most_steps + 2
    current, trial = np.empty(room, np.int64), np.empty(room, np.int64)
    walk, times, gains = np.empty(most_steps, np.int64), np.empty(most_steps), np.empty(most_steps)
    work = workspace(sketch, most_steps)
    count = min(len(aims), most_steps)
    current[:count] = aims[:count]
    score = best_score = -np.inf
    best_aims, best_walk = aims, walk[:0]
    for move in range(moves + 1):
        trial[:count] = current[:count]
        length = _change(trial, count, start, graph) if move else count
        steps, length = _expand(trial, length, start, budget, graph, walk, times)
        look_along(sketch, work, walk, steps, gains)
        tried = _score(gains, times, steps, sketch, budget, early)
        if tried >= score + heat * (1 - move / (moves + 1)) * math.log(np.random.random() + 1e-300):
            current, trial, count, score = trial, current, length, tried
            if score > best_score:
                best_aims, best_walk, best_score = current[:count].copy(), walk[:steps].copy(), score
    return best_aims, best_walk, best_score


@kernel
def _score(gains: Floats, times: Floats, steps: int, sketch: Sketch, budget: float, early: bool) -> float:
    """Point readings cut the uncertainty by orders of magnitude, so their gains count on a log scale."""
    gained = level = mean = 0.0
    for step in range(steps):
        gained += gains[step] / sketch.unit
        if early or step == steps - 1:
            level = -math.log(max(1 - gained, 1e-9)) if len(sketch.among) else gained
            mean += level * ((times[step + 1] if step + 1 < steps else budget) - times[step]) / budget
    return mean if early else level


@kernel
def _hop(graph: Graph, here: int, aim: int) -> int:
    if graph.hops[here, aim] < 0:
        for pose in graph.nearby[aim]:
            if pose != here and graph.costs[here, pose] < np.inf:
                graph.hops[here, aim] = pose
                break
    return int(graph.hops[here, aim])


@kernel
def _expand(
    aims: Ints, count: int, start: int, budget: float, graph: Graph, walk: Ints, times: Floats
) -> tuple[int, int]:
    """Fill `walk` and `times`. Returns the number of steps, and of aims that the walk got as far as."""
    here, spent, steps, used, stopped = start, 0.0, 0, 0, False
    while used < count and not stopped:
        aim = aims[used]
        used += 1
        while here != aim:
            pose = _hop(graph, here, aim)
            if steps == len(walk) or spent + graph.costs[here, pose] + graph.finish[pose] > budget + ROUNDING:
                stopped = True
                break
            spent += graph.costs[here, pose]
            walk[steps], times[steps], here = pose, spent, pose
            steps += 1
    while graph.end >= 0 and here != graph.end and steps < len(walk):
        pose = _hop(graph, here, graph.end)
        if spent + graph.costs[here, pose] + graph.finish[pose] > budget + ROUNDING:
            pose = int(np.argmin(graph.costs[here] + graph.finish))
        spent += graph.costs[here, pose]
        walk[steps], times[steps], here = pose, spent, pose
        steps += 1
    return steps, min(used, len(walk))


@kernel
def _near(graph: Graph, pose: int, reach: float) -> int:
    """A pose close to this one, mostly very close; `reach` is the share of the lattice to draw from."""
    poses = len(graph.xy)
    return int(graph.nearby[pose, min(int(math.pow(3 + reach * poses, np.random.random())), poses - 1)])


@kernel
def _change(aims: Ints, count: int, start: int, graph: Graph) -> int:
    """Change `aims` in place, and return their new number."""
    kind, i, j = np.random.random(), int(np.random.random() * count), int(np.random.random() * count)
    if kind < 0.2 or count == 0:
        at = count if kind < 0.05 else i
        aims[at + 1 : count + 1] = aims[at:count].copy()
        aims[at] = _near(graph, aims[at - 1] if at else start, 1.0)
        return count + 1
    if kind < 0.55:
        aims[i] = _near(graph, aims[i], 0.2)
    elif kind < 0.62:
        aims[i : count - 1] = aims[i + 1 : count].copy()
        return count - 1
    elif kind < 0.72:  # shift a run together
        moved = _near(graph, aims[i], 0.02)
        east, north = graph.xy[moved, 0] - graph.xy[aims[i], 0], graph.xy[moved, 1] - graph.xy[aims[i], 1]
        for k in range(i, min(i + 2 + j % 4, count)):
            aims[k] = _shifted(graph, aims[k], east, north)
    elif kind < 0.86:
        first, end = min(i, j), max(i, j) + 1
        aims[first:end] = aims[first:end][::-1].copy()
    else:  # take one out, and put it or one near it elsewhere
        pose = aims[i] if kind < 0.93 else _near(graph, aims[j], 0.3)
        way = 1 if j > i else -1
        for k in range(i, j, way):
            aims[k] = aims[k + way]
        aims[j] = pose
    return count


@kernel
def _shifted(graph: Graph, pose: int, east: float, north: float) -> int:
    best, best_miss = pose, east**2 + north**2
    for other in graph.nearby[pose, :25]:
        miss = (graph.xy[other, 0] - graph.xy[pose, 0] - east) ** 2
        miss += (graph.xy[other, 1] - graph.xy[pose, 1] - north) ** 2
        if miss < best_miss:
            best, best_miss = other, miss
    return best
