"""Tree search steered by an actor-critic (thesis Alg. 4, with Wu's forced playouts and target pruning).

A call of the network costs little more for several states than for one, so the search goes in waves: every
tree is descended a few times, and all the new leaves are evaluated together. Within a wave, a descent leaves
a virtual visit on each move that it takes, which turns the next one aside.

The thesis's critic values the next few moves, and its search counts nothing past the horizon. Ours values
the whole rest of the mission, so at the horizon the critic has the last word.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from overfly.arrays import Floats, Ints, kernel
from overfly.planners.learned.state import Evaluate, State, stack

ROOT = 0
UNVISITED = -1
FORCED = 2.0  # a root move with prior p, once tried, is owed sqrt(FORCED * p * visits of the root) visits


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    simulations: int = 48
    horizon: int = 5  # in moves
    wave: int = 8  # descents of one tree for each call of the network
    c1: float = 2.0
    c2: float = 10_000.0
    least_spread: float = 0.5  # siblings' values that lie closer than this are not stretched to fill 0 to 1
    margin: float = 0.0  # by how much a move's value must beat that of the actor's favourite, to be flown
    noise_share: float = 0.0  # of the root's prior
    noise_alpha: float = 0.3
    forced_playouts: bool = False  # and their pruning from the policy


class _Table(NamedTuple):
    """All are [node, move], but for the last."""

    prior: Floats  # 0 for an illegal move, and throughout a node that awaits the network
    reward: Floats
    discount: Floats
    total: Floats  # the sum of the returns of the descents that took this move
    visits: Ints
    virtual: Ints
    child: Ints
    value: Floats  # [node]: the critic's, or NaN until it has answered


class Tree:
    """The search from one state. `search` grows it."""

    def __init__(self, root: State, settings: SearchSettings) -> None:
        if not root.legal.any():
            raise ValueError("there is nothing to search where no move is legal")
        self.settings, self.states = settings, [root]
        shape = (settings.simulations + 1, len(root.legal))
        prior, reward, discount, total = np.zeros((4, *shape))
        visits, virtual = np.zeros((2, *shape), np.int64)
        child, value = np.full(shape, UNVISITED, np.int64), np.full(shape[0], np.nan)
        self._table = _Table(prior, reward, discount, total, visits, virtual, child, value)
        self._rule = (float(settings.c1), float(settings.c2), float(settings.least_spread))
        self._paths: Ints = np.empty((0, settings.horizon, 2), np.int64)  # [descent, depth, (node, move)]
        self._favourite = 0

    @property
    def visits(self) -> Ints:
        return self._table.visits[ROOT]

    @property
    def values(self) -> Floats:
        """[move]: the mean return that was found, or NaN for a move never tried."""
        return self._table.total[ROOT] / np.where(self.visits > 0, self.visits, np.nan)

    @property
    def policy(self) -> Floats:
        """[move]: the share of the visits, less those that were only forced."""
        visits = _pruned(self._table, self._rule) if self.settings.forced_playouts else self.visits
        return visits / visits.sum()

    def best(self) -> int:
        """The most visited move, unless the evidence against the actor's favourite is too thin."""
        move = int(np.lexsort((np.nan_to_num(self.values), self.policy))[-1])
        lead = self.values[move] - self.values[self._favourite]
        return self._favourite if lead <= self.settings.margin else move

    def _stir(self, random: np.random.Generator) -> None:
        prior, legal, share = self._table.prior[ROOT], self.states[ROOT].legal, self.settings.noise_share
        self._favourite = int(prior.argmax())
        if share:
            noise = random.dirichlet(np.full(np.count_nonzero(legal), self.settings.noise_alpha))
            prior[legal] = (1 - share) * prior[legal] + share * noise

    def _descend(self) -> range:
        """Starts a wave, and returns its new nodes."""
        settings, first = self.settings, len(self.states)
        count = min(settings.wave, settings.simulations - int(self.visits.sum()))
        self._paths, sprouts = _descend(
            self._table, self._rule, first, count, settings.horizon, settings.forced_playouts
        )
        for node, move in sprouts.tolist():
            self.states.append(self.states[node].after(move))
            self._table.reward[node, move] += self.states[-1].potential - self.states[node].potential
        return range(first, len(self.states))


def search(
    roots: Sequence[State], evaluate: Evaluate, settings: SearchSettings, random: np.random.Generator
) -> list[Tree]:
    """A tree for each root. The roots are of one task, so that their inputs stack."""
    trees = [Tree(root, settings) for root in roots]
    _expand([(tree, ROOT) for tree in trees], evaluate)
    for tree in trees:
        tree._stir(random)
    while growing := [tree for tree in trees if tree.visits.sum() < settings.simulations]:
        _expand([(tree, node) for tree in growing for node in tree._descend()], evaluate)
        for tree in growing:
            _back_up(tree._table, tree._paths)
    return trees


def _expand(leaves: list[tuple[Tree, int]], evaluate: Evaluate) -> None:
    going = []
    for tree, node in leaves:
        tree._table.value[node] = 0.0
        if tree.states[node].legal.any():
            going.append((tree, node, tree.states[node]))
    if not going:
        return
    logits, values = evaluate(stack([state.inputs for *_, state in going]))
    legal = np.array([state.legal for *_, state in going])
    logits = np.where(legal, np.nan_to_num(logits).astype(float), -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)) + 1e-12 * legal
    priors = odds / odds.sum(axis=1, keepdims=True)
    for (tree, node, state), prior, value in zip(going, priors, np.nan_to_num(values), strict=True):
        table = tree._table
        table.prior[node], table.value[node] = prior, value
        table.reward[node], table.discount[node] = state.rewards, state.discounts


@kernel
def _terms(table: _Table, rule: tuple[float, float, float], node: int) -> tuple[Floats, Floats]:
    """A move's bound is its worth + its pull / (1 + its visits): Eq. 4.14 to 4.16.

    Worth is the mean return, scaled from 0 to 1 among siblings. An untried move is taken to be average.
    """
    c1, c2, least_spread = rule
    visits, total = table.visits[node], table.total[node]
    worth = np.full(len(visits), total.sum() / max(visits.sum(), 1))
    for move in range(len(visits)):
        if visits[move]:
            worth[move] = total[move] / visits[move]
    worth = (worth - worth.min()) / max(worth.max() - worth.min(), least_spread, 1e-9)
    count = 1 + visits.sum() + table.virtual[node].sum()
    return worth, table.prior[node] * (math.sqrt(count) * (c1 + math.log((count + c2 + 1) / c2)))


@kernel
def _select(table: _Table, rule: tuple[float, float, float], node: int, forced: bool) -> int:
    worth, pull = _terms(table, rule, node)
    prior, visits = table.prior[node], table.visits[node] + table.virtual[node]
    count, best, highest = visits.sum(), UNVISITED, -np.inf
    for move in range(len(visits)):
        if forced and 0 < visits[move] < math.sqrt(FORCED * prior[move] * count):
            return move
        bound = worth[move] + pull[move] / (1 + visits[move])
        if prior[move] > 0 and bound > highest:
            best, highest = move, bound
    return best


@kernel
def _descend(
    table: _Table, rule: tuple[float, float, float], nodes: int, count: int, horizon: int, forced: bool
) -> tuple[Ints, Ints]:
    """The paths taken, and the (node, move) from which each new node sprouts.

    A descent that ends on a leaf of this same wave has nothing to add, so only its virtual visits are kept.
    """
    paths, sprouts = np.full((count, horizon, 2), UNVISITED), np.empty((count, 2), np.int64)
    sprouted = 0
    for descent in range(count):
        node = ROOT
        for depth in range(horizon):
            move = _select(table, rule, node, forced and node == ROOT)
            if move == UNVISITED:
                break
            paths[descent, depth, 0], paths[descent, depth, 1] = node, move
            table.virtual[node, move] += 1
            if table.child[node, move] == UNVISITED:
                table.child[node, move] = nodes + sprouted
                sprouts[sprouted, 0], sprouts[sprouted, 1] = node, move
                sprouted += 1
                break
            node = table.child[node, move]
            if np.isnan(table.value[node]):
                paths[descent] = UNVISITED
                break
    table.virtual[:nodes] = 0
    return paths, sprouts[:sprouted]


@kernel
def _back_up(table: _Table, paths: Ints) -> None:
    for path in paths:
        depth, value = (path[:, 0] != UNVISITED).sum(), 0.0
        for step in range(depth - 1, -1, -1):
            node, move = path[step, 0], path[step, 1]
            if step == depth - 1:
                value = table.value[table.child[node, move]]
            value = table.reward[node, move] + table.discount[node, move] * value
            table.total[node, move] += value
            table.visits[node, move] += 1


@kernel
def _pruned(table: _Table, rule: tuple[float, float, float]) -> Ints:
    """Takes back each forced visit that the bound would not have chosen over the most visited move."""
    worth, pull = _terms(table, rule, ROOT)
    visits = table.visits[ROOT].copy()
    count, best = visits.sum(), visits.argmax()
    bar = worth[best] + pull[best] / (1 + visits[best])
    for move in range(len(visits)):
        if move == best:
            continue
        had = visits[move]
        least = max(had - math.ceil(math.sqrt(FORCED * table.prior[ROOT, move] * count)), 0)
        while visits[move] > least and worth[move] + pull[move] / visits[move] < bar:
            visits[move] -= 1
        if visits[move] == 1 and had > 1:
            visits[move] = 0
    return visits
