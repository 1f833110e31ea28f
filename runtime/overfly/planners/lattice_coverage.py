"""The lawnmower of the papers' tasks: lanes along y over square tiles, at the lattice's lowest height.

A lawnmower with the wrong spacing is a straw man, and a point sensor has no footprint to take one from. So
the spacing is the one that gains most on the map as it is at the start. After that the route is fixed.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from overfly.arrays import Floats
from overfly.maps.view import View
from overfly.planners.base import Situation, Task
from overfly.planners.horizon import ROUNDING


class LatticeCoverage:
    def __init__(self, task: Task, lanes: int | None = None) -> None:
        self._moves, self._lanes = task.moves, lanes
        self._planned = False

    def plan(self, view: View, situation: Situation) -> Floats:
        if self._planned:
            return situation.ahead
        self._planned = True
        if self._lanes:
            return self._route(view, situation, self._lanes)[0]
        routes = []
        for lanes in range(1, view.grid.columns + 1):
            route, complete = self._route(view, situation, lanes)
            routes.append(route)
            if not complete:  # closer lanes would only leave more out
                break
        return max(routes, key=lambda route: view.outlook.along(route[None]).sum() if len(route) else 0.0)

    def _route(self, view: View, situation: Situation, lanes: int) -> tuple[Floats, bool]:
        """As much of the pattern as the budget allows, then the way to the end; and whether all fits."""
        moves, route, left = self._moves, [situation.position], situation.time_left_s
        complete = True
        for pose in self._walk(situation.position, _tiles(view, situation.position, lanes)):
            cost = float(moves.cost(route[-1], pose))
            if cost + moves.finish(pose) > left + ROUNDING:
                complete = False
                break
            route.append(pose)
            left -= cost
        while moves.finish(route[-1]) > 0:
            options = moves.options(route[-1])
            costs = moves.cost(route[-1], options)
            route.append(options[np.where(costs > 0, costs + moves.finish(options), np.inf).argmin()])
        return np.array(route[1:]).reshape(-1, 3), complete

    def _walk(self, here: Floats, stops: list[tuple[float, float]]) -> Iterator[Floats]:
        """From stop to stop, always by the option that comes nearest."""
        low = self._moves.options(here)[:, 2].min()
        for stop in stops:
            target = np.array([*stop, low])
            while True:
                options = self._moves.options(here)
                away = np.linalg.norm(options - target, axis=1)
                if away.min() >= np.linalg.norm(here - target) - ROUNDING:
                    break
                here = options[away.argmin()]
                yield here


def _tiles(view: View, start: Floats, lanes: int) -> list[tuple[float, float]]:
    """Their centres in the order flown, from the corner nearest to `start`."""
    grid, centres = view.grid, []
    for axis, (edge_m, cells) in enumerate(((grid.west_m, grid.columns), (grid.south_m, grid.rows))):
        count = max(1, round(lanes * cells / grid.columns))
        along = (edge_m + (np.arange(count) + 0.5) * cells * grid.cell_m / count).tolist()
        centres.append(along if start[axis] <= edge_m + cells * grid.cell_m / 2 else along[::-1])
    xs, ys = centres
    return [(x, y) for x, lane in zip(xs, itertools.cycle([ys, ys[::-1]]), strict=False) for y in lane]
