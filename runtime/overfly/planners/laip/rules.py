"""LAIP's state and step, which training, the benchmark and flight all share.

A board is [row, column] of tiles, with lanes along its rows. A walk holds it flat, inside a border of OUT.
Whatever changes the meaning of a state must raise FEATURE_VERSION.
"""

from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, Mask, kernel

FEATURE_VERSION = 1
UNKNOWN, HEALTHY, DISEASED, OUT = range(4)
NORTH, SOUTH, EAST, WEST, NOWHERE = range(5)
TILE, LAST_MOVE, REVISIT, STEPS_LEFT, SEARCHES = range(5)  # the entries of Walk.now

LANE_STEPS = 5  # the paper's y_steps
WIDEST = 8  # rows between the mended version's first lanes; later ones halve the gaps
LEAD_STEPS = 10  # the furthest that it is pointed back to an outbreak
SEARCH_SHARE = 3  # it starts on closer lanes if the steps left would fly them this many times

_LOCAL = 4 * 4**4
STATES = {"paper": _LOCAL * 5 * 2 * LANE_STEPS, "mended": _LOCAL * 5 * 5 * 2}


class Walk(NamedTuple):
    known: Ints  # [tile]
    width: int
    offsets: Ints  # [move]: what it adds to a tile's index
    unknown: Ints  # [row]: how many of its tiles are
    now: Ints
    searched: Ints  # [tile]: the last search that reached it
    queue: Ints  # [entry, (tile, first move, steps)]


def begin(board: Ints, row: int, column: int, steps: int, last_move: int = NOWHERE) -> Walk:
    """The tile stood on has been read already."""
    known = np.pad(board.astype(np.int8), 1, constant_values=OUT)
    width = known.shape[1]
    return Walk(
        known.ravel(),
        width,
        np.array([width, -width, 1, -1]),
        (board == UNKNOWN).sum(axis=1),
        np.array([(row + 1) * width + column + 1, last_move, 0, steps, 0]),
        np.zeros(known.size, np.int64),
        np.empty((known.size, 3), np.int64),
    )


def from_corner(diseased: Mask, readings: int) -> Walk:
    """The paper's start. The corner's reading is the first of the budget."""
    board = np.full(diseased.shape, UNKNOWN)
    board[0, 0] = DISEASED if diseased[0, 0] else HEALTHY
    return begin(board, 0, 0, readings - 1)


def follow(walk: Walk, q: Floats, mended: bool, diseased: Mask, most_steps: int) -> Ints:
    """[step, (row, column)] of the table's best moves, where the tiles read as `diseased` says."""
    tiles = _follow(walk, q, mended, np.pad(diseased, 1).ravel(), int(most_steps))
    return np.column_stack(np.divmod(tiles, walk.width)) - 1


@kernel
def _follow(walk: Walk, q: Floats, mended: bool, diseased: Mask, most_steps: int) -> Ints:
    tiles, count = np.empty(most_steps, np.int64), 0
    while count < most_steps and walk.now[STEPS_LEFT] > 0:
        state, pointed = observe(walk, mended)
        move = best_move(walk, q, mended, state, pointed)
        if move == NOWHERE:
            break
        step(walk, move, diseased)
        tiles[count] = walk.now[TILE]
        count += 1
    return tiles[:count]


@kernel
def step(walk: Walk, move: int, diseased: Mask) -> None:
    now = walk.now
    tile = now[TILE] + walk.offsets[move]
    now[TILE], now[LAST_MOVE], now[REVISIT] = tile, move, walk.known[tile] != UNKNOWN
    now[STEPS_LEFT] -= 1
    if not now[REVISIT]:
        walk.known[tile] = DISEASED if diseased[tile] else HEALTHY
        walk.unknown[tile // walk.width - 1] -= 1


@kernel
def can_move(walk: Walk, move: int) -> bool:
    return bool(walk.known[walk.now[TILE] + walk.offsets[move]] != OUT)


@kernel
def may_choose(walk: Walk, mended: bool, move: int, pointed: int) -> bool:
    """The mended version goes over old ground only where it is pointed, so it cannot go round in circles."""
    if mended:
        return bool(move == pointed or walk.known[walk.now[TILE] + walk.offsets[move]] == UNKNOWN)
    return can_move(walk, move)


@kernel
def best_move(walk: Walk, q: Floats, mended: bool, state: int, pointed: int) -> int:
    """A tie, as in a state that training never met, goes the way that is pointed."""
    best = pointed
    for move in range(4):
        if may_choose(walk, mended, move, pointed) and (best == NOWHERE or q[state, move] > q[state, best]):
            best = move
    return best


@kernel
def observe(walk: Walk, mended: bool) -> tuple[int, int]:
    """The state, and the move that keeps to the path: towards a lead if there is one, or along the lanes."""
    tile, left = walk.now[TILE], walk.now[STEPS_LEFT]
    state = 2 * (walk.known[tile] == DISEASED) + walk.now[REVISIT]
    for move in range(4):
        state = 4 * state + walk.known[tile + walk.offsets[move]]
    if not mended:
        up = (tile // walk.width - 1) % (2 * LANE_STEPS)
        along = EAST if up < LANE_STEPS else WEST
        if can_move(walk, along):
            lane = NOWHERE if up % LANE_STEPS else along
        else:
            lane = NORTH if can_move(walk, NORTH) else NOWHERE
        return (state * 5 + walk.now[LAST_MOVE]) * 2 * LANE_STEPS + up, lane

    spacing, to_mow = WIDEST, _to_mow(walk, WIDEST)
    while spacing > 1 and (to_mow == 0 or SEARCH_SHARE * _to_mow(walk, spacing // 2) <= left):
        spacing //= 2
        to_mow = _to_mow(walk, spacing)
    lane = _towards(walk, spacing, left)
    while lane == NOWHERE and spacing > 1:  # what is left of those lanes is out of reach
        spacing //= 2
        lane = _towards(walk, spacing, left)
    lead = _towards(walk, 0, min(left, LEAD_STEPS))
    return ((state * 5 + lane) * 5 + lead) * 2 + (left < to_mow), lane if lead == NOWHERE else lead


@kernel
def _is_lane(row: int, spacing: int) -> bool:
    return (row + WIDEST // 2) % spacing == 0


@kernel
def _to_mow(walk: Walk, spacing: int) -> int:
    count = 0
    for row in range(len(walk.unknown)):
        if _is_lane(row, spacing):
            count += walk.unknown[row]
    return count


@kernel
def _is_lead(walk: Walk, tile: int) -> bool:
    """More of the eight tiles around it are known to be diseased than healthy."""
    balance = 0
    for middle in (tile - walk.width, tile, tile + walk.width):
        for near in range(middle - 1, middle + 2):
            balance += int(walk.known[near] == DISEASED) - int(walk.known[near] == HEALTHY)
    return balance > 0


@kernel
def _towards(walk: Walk, spacing: int, most_steps: int) -> int:
    """The first move to the nearest unknown tile on lanes `spacing` apart, or with 0, to the nearest lead."""
    queue, known, searched = walk.queue, walk.known, walk.searched
    walk.now[SEARCHES] += 1
    search, head, tail = walk.now[SEARCHES], 0, 1
    queue[0, 0], queue[0, 1], queue[0, 2] = walk.now[TILE], NOWHERE, 0
    searched[queue[0, 0]] = search
    while head < tail and queue[head, 2] < most_steps:
        for move in (EAST, WEST, SOUTH, NORTH):
            tile = queue[head, 0] + walk.offsets[move]
            if known[tile] == OUT or searched[tile] == search:
                continue
            first = queue[head, 1] if head else move
            if known[tile] == UNKNOWN and (
                _is_lane(tile // walk.width - 1, spacing) if spacing else _is_lead(walk, tile)
            ):
                return int(first)
            searched[tile] = search
            queue[tail, 0], queue[tail, 1], queue[tail, 2] = tile, first, queue[head, 2] + 1
            tail += 1
        head += 1
    return NOWHERE
