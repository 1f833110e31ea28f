"""The thesis's map-agnostic policy (ch. 5): the move that the network likes best, with no search."""

from overfly.planners.learned.flight import Learned
from overfly.planners.learned.state import State, stack


class Policy(Learned):
    name = "policy"

    def choose(self, state: State) -> int:
        logits, _ = self.network(stack([state.inputs]))
        return int(logits[0].argmax())
