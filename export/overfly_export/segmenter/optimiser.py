"""Muon for the hidden convolutions, and Adam for the rest.

Muon steps along the momentum with its singular values levelled, so weak directions are learnt as fast as
strong ones. That matters most in a short run. Torch's own takes only matrices, in a type that CPUs are slow at.
"""

from typing import Any

import torch
from torch import Tensor, nn

MUON_RATE, ADAM_RATE = 0.02, 0.01
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
DECAY = 0.03
QUINTIC = (3.4445, -4.7750, 2.0315)  # of Jordan et al.'s Newton-Schulz iteration
ITERATIONS = 4


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        named = list(network.named_parameters())
        hidden = {name for name, p in named if p.ndim == 4 and not name.startswith(("heads.", "detail."))}
        self._hidden = [parameter for name, parameter in named if name in hidden]
        self._others = [parameter for name, parameter in named if name not in hidden]
        self._momenta = [torch.zeros_like(parameter) for parameter in self._hidden]
        self._moments = torch.zeros(2, sum(map(torch.numel, self._others)), device=self._others[0].device)
        self.steps = 0

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """Spends the gradients. `pace` is the share of the full learning rate."""
        self.steps += 1
        for parameter, momentum in zip(self._hidden, self._momenta, strict=True):
            gradient = _taken(parameter)
            ahead = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).permute(0, 2, 3, 1)
            direction = _levelled(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
            parameter.mul_(1 - pace * MUON_RATE * DECAY).sub_(direction, alpha=pace * MUON_RATE)
        gradient = torch.cat([_taken(parameter).flatten() for parameter in self._others])
        mean = self._moments[0].lerp_(gradient, 1 - MOMENTUM) / (1 - MOMENTUM**self.steps)
        square = self._moments[1].lerp_(gradient**2, 1 - SQUARE_MOMENTUM) / (1 - SQUARE_MOMENTUM**self.steps)
        moves = (mean / (square.sqrt() + 1e-8)).split([parameter.numel() for parameter in self._others])
        for parameter, move in zip(self._others, moves, strict=True):
            parameter.sub_(move.view(parameter.shape), alpha=pace * ADAM_RATE)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "tensors": [*self._momenta, self._moments]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        for own, saved in zip([*self._momenta, self._moments], state["tensors"], strict=True):
            own.copy_(saved)


def _taken(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    assert gradient is not None
    return gradient


def _levelled(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _levelled(matrix.T).T
    a, b, c = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
