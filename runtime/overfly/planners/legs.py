"""Keeping a route's legs inside the airspace."""

import numpy as np

from overfly.arrays import Floats, kernel
from overfly.mission.airspace import Airspace

SAME_PLACE_M = 0.5


def join(airspace: Airspace, start: Floats, points: Floats) -> Floats:
    """A route from `start` through `points`, with the detours that holes and concave corners call for."""
    route = [np.asarray(start, np.float64)]
    for point in points:
        last = route[-1]
        if np.abs(point - last).max() < SAME_PLACE_M and len(route) > 1:
            continue
        if len(route) > 1 and not crosses(airspace.walls, last[0], last[1], point[0], point[1]):
            route.append(point)
            continue
        path = airspace.path(last[:2], point[:2])
        flown_m = np.cumsum(np.hypot(*np.diff(np.vstack([last[:2], path]), axis=0).T)) + 1e-9
        route.extend(np.column_stack([path, last[2] + (point[2] - last[2]) * flown_m / flown_m[-1]]))
        route[-1][2] = point[2]
    return np.array(route[1:]).reshape(-1, 3)


@kernel
def crosses(walls: Floats, ax: float, ay: float, bx: float, by: float) -> bool:
    """Whether the leg from a to b meets any of [wall, (x0, y0, x1, y1)]."""
    for i in range(len(walls)):
        x0, y0, x1, y1 = walls[i, 0], walls[i, 1], walls[i, 2], walls[i, 3]
        if ((bx - ax) * (y0 - ay) > (by - ay) * (x0 - ax)) != (
            (bx - ax) * (y1 - ay) > (by - ay) * (x1 - ax)
        ) and (
            ((x1 - x0) * (ay - y0) > (y1 - y0) * (ax - x0)) != ((x1 - x0) * (by - y0) > (y1 - y0) * (bx - x0))
        ):
            return True
    return False
