"""A mission as a network sees it: a list of candidate moves, and what each would lead to.

The network scores whichever moves it is given, so one network serves a benchmark's lattice and free flight.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from overfly.arrays import Floats, Mask


class Inputs(NamedTuple):
    """float32, as `features.describe` fills them. A batch has one more leading axis."""

    view: Floats  # [VIEW_LAYERS, VIEW_SIDE, VIEW_SIDE]
    moves: Floats  # [move, MOVE_FEATURES]; the first feature is 1 for a legal move, and 0 for padding
    status: Floats  # [STATUS]


Evaluate = Callable[[Inputs], tuple[Floats, Floats]]  # a batch's logits [state, move] and values [state]


def stack(inputs: Sequence[Inputs]) -> Inputs:
    return Inputs(*(np.array(part) for part in zip(*inputs, strict=True)))


class State(Protocol):
    """Never changed once made. Every state of a task has the same number of moves, some of them illegal.

    A move earns `rewards[move]`, and any rise in `potential`. The state's value by that move is what it
    earns plus `discounts[move] * value(after(move))`, and 0 with no legal move.
    """

    @property
    def pose(self) -> Floats: ...

    @property
    def poses(self) -> Floats:
        """[move, 3]: where each move ends."""

    @property
    def legal(self) -> Mask: ...

    @property
    def rewards(self) -> Floats:
        """[move], as far as the map can tell."""

    @property
    def discounts(self) -> Floats: ...

    @property
    def potential(self) -> float:
        """A part of the reward that is too costly to work out for moves that are not taken."""

    @property
    def inputs(self) -> Inputs: ...

    def after(self, move: int) -> "State":
        """With the move's looks imagined."""
