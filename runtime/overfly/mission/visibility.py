"""Shortest paths inside a polygon with holes.

A shortest path bends only at reflex corners, so the distances between all of those are worked out once, and
a query only has to find which corners its two ends can see.
"""

import numpy as np
import shapely
from shapely import Geometry

from overfly.arrays import Floats, Mask
from overfly.mission.shapes import rings


class VisibilityGraph:
    def __init__(self, room: Geometry, inner: Geometry) -> None:
        """Legs stay strictly within `room`, and bend at the corners of `inner`, which lies inside it."""
        self._walls = room.boundary
        shapely.prepare(self._walls)
        self._corners = _reflex_corners(inner)
        count = len(self._corners)
        first, second = np.triu_indices(count, 1)
        clear = self._clear(self._corners[first], self._corners[second])
        first, second = first[clear], second[clear]

        distance = np.full((count, count), np.inf)
        distance[first, second] = np.hypot(*(self._corners[first] - self._corners[second]).T)
        distance = np.minimum(distance, distance.T)
        np.fill_diagonal(distance, 0)
        towards = np.tile(np.arange(count), (count, 1))  # [from, to]: the next corner
        for via in range(count):
            detour = distance[:, via, None] + distance[via]
            shorter = detour < distance - 1e-9
            np.copyto(distance, detour, where=shorter)
            np.copyto(towards, towards[:, via, None].copy(), where=shorter)
        self._distance, self._towards = distance, towards

    def path(self, a: Floats, b: Floats) -> Floats | None:
        """[k, 2] from `a`, which is left out, to `b`; None if they are not connected."""
        if self._clear(a[None], b[None])[0]:
            return np.array([b])
        from_a, to_b = self._sight(a), self._sight(b)
        starts, ends = np.flatnonzero(np.isfinite(from_a)), np.flatnonzero(np.isfinite(to_b))
        total = from_a[starts, None] + self._distance[np.ix_(starts, ends)] + to_b[ends]
        if not np.isfinite(total).any():
            return None
        start, end = np.unravel_index(total.argmin(), total.shape)
        chain = [starts[start]]
        while chain[-1] != ends[end]:
            chain.append(self._towards[chain[-1], ends[end]])
        bends = self._corners[chain]
        apart = (np.hypot(*(bends - a).T) > 1e-6) & (np.hypot(*(bends - b).T) > 1e-6)
        return np.vstack([bends[apart], b])

    def _sight(self, xy: Floats) -> Floats:
        """[corner]: the distance to it, or inf if it is hidden."""
        clear = self._clear(np.broadcast_to(xy, self._corners.shape), self._corners)
        return np.where(clear, np.hypot(*(self._corners - xy).T), np.inf)

    def _clear(self, starts: Floats, ends: Floats) -> Mask:
        return ~shapely.intersects(self._walls, shapely.linestrings(np.stack([starts, ends], axis=1)))


def _reflex_corners(geometry: Geometry) -> Floats:
    found: list[Floats] = [np.empty((0, 2))]
    for ring in rings(geometry):
        leaving = np.diff(ring, axis=0)
        arriving = np.roll(leaving, 1, axis=0)
        turns_right = arriving[:, 0] * leaving[:, 1] < arriving[:, 1] * leaving[:, 0]
        found.append(ring[:-1][turns_right])
    return np.vstack(found)
