"""How much flying the interest on a map will take, which decides whether scouting for more pays."""

import math

import numpy as np

from overfly.maps.pooling import pool
from overfly.maps.view import View
from overfly.planners.base import Survey

USUAL_NEED = 0.3  # share of a field that a low tour covers at least, assumed until enough is seen
USUAL_WEIGHT = 0.03  # that assumption counts as much as seeing this share of the field
DETOURS = 1.25  # a tour of scattered tiles takes this much longer than mowing as many
LOWEST_SCOUT = 1.5  # times the inspection height
SCOUT_MARGIN = 1.3  # scouting must save this many times what it costs
CHOICE_MARGIN = 1.5  # and more for a wider choice, since a tour cannot fly to every better tile


def scouting_top_m(task: Survey, cell_m: float) -> float:
    """From any higher, a pixel would be wider than a cell."""
    return min(task.high_m, task.camera.focal_px * cell_m)


def scouting_pays(need: float, low_m: float, top_m: float) -> bool:
    return top_m >= LOWEST_SCOUT * low_m and 1 - need >= SCOUT_MARGIN * low_m / top_m


def tour_need(view: View, swath_m: float, mow_s: float, time_s: float) -> tuple[float, float]:
    """The share of the ground that a low tour will have to cover, and the seconds of that already known."""
    block = max(1, round(swath_m / view.grid.cell_m))
    found = pool(view.chance * (view.seen & (view.chance > 0.1)), block)
    ranked = np.sort(found[found > 0])
    needed = found >= (
        ranked[np.searchsorted(ranked.cumsum(), 0.1 * ranked.sum())] if ranked.size else np.inf
    )
    seen, inspected = (pool(layer, block) for layer in (view.seen, view.inspected & view.seen))
    assumed = USUAL_WEIGHT * min(float(view.inside.sum()), 2 * time_s / mow_s)
    usual = max(USUAL_NEED, math.sqrt(float(view.chance.sum()) / float(view.inside.sum())))
    cells, all_seen = float(seen[needed].sum()), float(seen.sum())
    share = (min(DETOURS * cells, (cells + all_seen) / 2) + usual * assumed) / (all_seen + assumed)
    left = cells - float(inspected[needed].sum())
    # A good tour of n random places in an area A is about 0.7 √(nA) long.
    return share, max(DETOURS * left, 0.7 * math.sqrt(left * all_seen)) * mow_s


def choice_pays(view: View, swath_m: float, mow_s: float, time_s: float, scout_s: float) -> bool:
    """Whether to scout on, at `scout_s` a cell, when the battery cannot inspect all that has been found.

    More ground then only widens the choice. A tenth more adds a tenth to what the chosen tiles hold beyond
    the poorest of them, and its time is taken from tiles like that poorest one.
    """
    block, left = max(1, round(2 * swath_m / view.grid.cell_m)), view.seen & ~view.inspected
    cells, found = pool(left, block).ravel(), pool(view.chance * left, block).ravel()
    richness = found / np.maximum(cells, 1)
    best = np.argsort(-richness)
    chosen = best[: np.searchsorted(cells[best].cumsum() * DETOURS * mow_s, time_s) + 1]
    poorest = richness[chosen[-1]]
    surplus = float(found[chosen].sum() - poorest * cells[chosen].sum())
    return bool(surplus * mow_s >= CHOICE_MARGIN * poorest * scout_s * cells.sum())
