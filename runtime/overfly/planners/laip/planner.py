"""LAIP in flight. The paper's robot stops on each tile to choose the next, which an aircraft cannot afford.

So the table is followed some way ahead on the map as it stands, and the straight runs of that walk are the
route. The route is kept until interest turns up where the walk took there to be none.
"""

from itertools import pairwise

import numpy as np
import shapely

from overfly.arrays import Floats, Ints, Mask
from overfly.maps.view import View
from overfly.planners.base import HandOver, Situation, Survey
from overfly.planners.laip import rules
from overfly.planners.laip.table import Table, load_table
from overfly.planners.laip.tiles import Tiles
from overfly.planners.legs import join

AHEAD_S = 25.0  # a shorter route is extended
WALK_S = 60.0
TURN_S = 3.0  # a leg is left no sooner than this
READ_SHARE = 0.7  # a tile with this much of it inspected has been read
CORNERS = 1.5  # how much longer a step takes than one of a straight run
DROUGHT_SHARE = 1 / 3  # of all tiles, read in a row without a find


class Laip:
    def __init__(self, task: Survey) -> None:
        self._task = task
        self._table: Table = task.model or load_table()
        self._progress: _Progress | None = None

    def plan(self, view: View, situation: Situation) -> Floats:
        task, ahead = self._task, situation.ahead
        progress = self._progress = self._progress or _Progress(Tiles(task, view), situation)
        tiles, surprised = progress.tiles, progress.update(view, situation)
        if progress.dry_tiles > max(DROUGHT_SHARE * tiles.open.sum(), sum(tiles.shape)):
            raise HandOver("laip finds nothing more")

        kept = self._soonest(situation) if surprised else ahead
        track = np.vstack([situation.position, kept])
        kept_s = task.motion.times(track)[-1]
        if kept_s < AHEAD_S or surprised:
            path = self._walk(progress, track, situation.time_left_s - kept_s)
            if len(path):
                kept = self._extended(situation, kept, tiles.xy[tuple(path.T)])
        progress.track = np.vstack([situation.position, kept])
        return kept

    def _soonest(self, situation: Situation) -> Floats:
        """The least of the route in force that can be kept."""
        if situation.committed or not len(situation.ahead):
            return situation.ahead[: situation.committed]
        leg = situation.ahead[0] - situation.position
        share = min(TURN_S * self._task.motion.speed_mps / max(float(np.hypot(*leg[:2])), 1e-9), 1)
        xy = self._task.airspace.nearest((situation.position + share * leg)[:2])
        return np.array([[*xy, self._task.low_m]])

    def _walk(self, progress: "_Progress", track: Floats, left_s: float) -> Ints:
        """[step, (row, column)] from the end of `track`, as far as the last tile that is new."""
        task, tiles = self._task, progress.tiles
        read = progress.read | tiles.under(track)
        if read[tiles.open].all():
            return np.empty((0, 2), int)
        start = tiles.nearest(track[-1])
        board = np.where(read, rules.HEALTHY, rules.UNKNOWN)
        board[start] = rules.HEALTHY
        board[(board == rules.HEALTHY) & progress.interesting] = rules.DISEASED
        board[~tiles.open] = rules.OUT

        # The supervisor cuts the route to the budget, so the table only needs to know it roughly.
        step_s, across = tiles.side_m / task.motion.speed_mps, sum(tiles.shape)
        home_s = task.motion.return_s(float(np.hypot(*(track[-1, :2] - task.airspace.home_xy))), task.low_m)
        steps = max(int((left_s - home_s) / (CORNERS * step_s)), across)
        most = max(int(WALK_S / step_s), across)
        walk = rules.begin(board, *start, steps)
        path = np.vstack([start, rules.follow(walk, *self._table, progress.interesting, most)])
        _, firsts = np.unique(path, axis=0, return_index=True)
        new = firsts[~read[tuple(path[firsts].T)]]
        if not len(new):
            raise HandOver("laip reaches no new ground")
        return path[: new.max() + 1]

    def _extended(self, situation: Situation, kept: Floats, xy: Floats) -> Floats:
        """The last kept waypoint goes too, if it may, and lies on a straight run."""
        task = self._task
        fixed = kept[: max(situation.committed, len(kept) - 1)]
        start = fixed[-1] if len(fixed) else situation.position
        line = np.vstack([start[:2], kept[len(fixed) :, :2], xy])
        corners = _turns(line, task.camera.footprint_m(task.low_m)[0] / 10)
        points = np.column_stack([corners, np.full(len(corners), task.low_m)])
        return np.vstack([fixed, join(task.airspace, np.array([*start[:2], task.low_m]), points)])


def _turns(xy: Floats, tolerance_m: float) -> Floats:
    """The points after the first at which the line turns, or turns back, and its end."""
    turns = [xy[0]]
    for point, after in pairwise(xy[1:]):
        if shapely.LineString([turns[-1], after]).distance(shapely.Point(point)) > tolerance_m:
            turns.append(point)
    return np.array([*turns[1:], xy[-1]])


class _Progress:
    """Which tiles have been read. One that was flown over counts, so that bad frames cannot hold the walk."""

    def __init__(self, tiles: Tiles, situation: Situation) -> None:
        self.tiles, self.track = tiles, np.vstack([situation.position, situation.ahead])
        self.read: Mask = np.zeros(tiles.shape, bool)
        self.interesting: Mask = np.zeros(tiles.shape, bool)
        self._ever: Mask = np.zeros(tiles.shape, bool)
        self.dry_tiles = 0

    def update(self, view: View, situation: Situation) -> bool:
        """Whether a tile has turned out to be interesting."""
        tiles, before = self.tiles, int(self.read.sum())
        passed = self.track[: max(len(self.track) - len(situation.ahead), 1)]
        self.read |= tiles.under(np.vstack([passed, situation.position]))
        self.read |= tiles.count(view.inspected) >= READ_SHARE * np.maximum(tiles.cells, 1)
        self.interesting = tiles.count(view.seen & (view.chance > 0.5)) > 0
        found = bool((self.interesting & ~self._ever).any())
        self._ever |= self.interesting
        self.dry_tiles = 0 if found or not before else self.dry_tiles + int(self.read.sum()) - before
        return found
