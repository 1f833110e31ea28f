"""The inner loop: one episode of Q-learning under the paper's shaped rewards, as a kernel."""

import numpy as np

from overfly.arrays import Floats, Mask, kernel
from overfly.planners.laip.rules import (
    DISEASED,
    EAST,
    LANE_STEPS,
    LAST_MOVE,
    NORTH,
    NOWHERE,
    SOUTH,
    STEPS_LEFT,
    TILE,
    UNKNOWN,
    Walk,
    best_move,
    may_choose,
    observe,
    step,
)


@kernel
def reward(walk: Walk, move: int, on_path: bool, diseased: Mask, mended: bool, off_path: float) -> float:
    """For a move not yet made. Only a first visit earns anything, or pacing up and down would pay."""
    tile = walk.now[TILE] + walk.offsets[move]
    was_diseased = walk.known[walk.now[TILE]] == DISEASED
    total = -30.0 if move == SOUTH and not (mended or was_diseased) else 0.0
    if not (on_path or diseased[tile]):
        total -= 20.0
    if walk.known[tile] != UNKNOWN:
        return -1.0 if mended else total - (30.0 if move == SOUTH else 15.0)
    if on_path and (was_diseased or not diseased[tile]):
        total += 1.0
    if on_path and not mended and walk.now[LAST_MOVE] == NORTH and move >= EAST:
        total += 30.0 * LANE_STEPS
    if diseased[tile]:
        total += 10.0 * was_diseased + (30.0 * mended if on_path else off_path)
    return total


@kernel
def episode(
    walk: Walk,
    q: Floats,
    mended: bool,
    diseased: Mask,
    off_path: float,
    discount: float,
    rate: float,
    explore: float,
    seed: int,
) -> float:
    """The total reward. With no `rate` and no `explore`, it is an examination."""
    np.random.seed(seed)
    total = 0.0
    state, pointed = observe(walk, mended)
    while walk.now[STEPS_LEFT] > 0:
        move = best_move(walk, q, mended, state, pointed)
        if np.random.random() < explore:
            move = int(4 * np.random.random())
            if not may_choose(walk, mended, move, pointed):
                continue
        earned = reward(walk, move, move == pointed, diseased, mended, off_path)
        step(walk, move, diseased)
        after, pointed = observe(walk, mended)
        then = best_move(walk, q, mended, after, pointed)
        if then == NOWHERE:
            return total + earned
        # The end of the budget is no outcome of the move, so the future counts there too.
        q[state, move] += rate * (earned + discount * q[after, then] - q[state, move])
        state = after
        total += earned
    return total
