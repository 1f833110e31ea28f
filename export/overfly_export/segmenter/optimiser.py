"""Muon for the hidden convolutions, and Adam for the rest.

Muon steps along the momentum with its singular values levelled, so weak directions are learnt as fast as
strong ones. That matters most in a short run. Torch's own takes only matrices, in a type slow on a CPU.
"""

from typing import Any

import torch
from torch import Tensor, nn

MUON_RATE, ADAM_RATE, ADAM_ALONE_RATE = 0.02, 0.01, 0.005
MOMENTUM, SQUARE_MOMENTUM = 0.9, 0.99
MUON_DECAY, ADAM_DECAY = 0.03, 0.01
QUINTIC = (3.4445, -4.7750, 2.0315)  # of Jordan et al.'s Newton-Schulz iteration
ITERATIONS = 4


class Optimiser:
    def __init__(self, network: nn.Module, *, muon: bool = True) -> None:
        named = dict(network.named_parameters())
        hidden = [
            name for name in named if named[name].ndim == 4 and not name.startswith(("heads.", "detail."))
        ]
        self._hidden = [named.pop(name) for name in hidden if muon]
        self._momenta = [torch.zeros_like(parameter) for parameter in self._hidden]
        self._adam_rate, self.steps = ADAM_RATE if muon else ADAM_ALONE_RATE, 0
        self._adam = torch.optim.AdamW(
            named.values(), betas=(MOMENTUM, SQUARE_MOMENTUM), weight_decay=ADAM_DECAY, fused=True
        )

    @torch.no_grad()
    def step(self, pace: float) -> None:
        """Spends the gradients. `pace` is the share of the full learning rate."""
        self.steps += 1
        for parameter, momentum in zip(self._hidden, self._momenta, strict=True):
            gradient, parameter.grad = parameter.grad, None
            assert gradient is not None
            ahead = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).permute(0, 2, 3, 1)
            direction = _levelled(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
            parameter.mul_(1 - pace * MUON_RATE * MUON_DECAY).sub_(direction, alpha=pace * MUON_RATE)
        self._adam.param_groups[0]["lr"] = pace * self._adam_rate
        self._adam.step()
        self._adam.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps, "momenta": self._momenta, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        for own, saved in zip(self._momenta, state["momenta"], strict=True):
            own.copy_(saved)
        self._adam.load_state_dict(state["adam"])
        # The fused step walks memory in order, so each moment must be laid out as its parameter is.
        for parameter, moments in self._adam.state.items():
            for name in ("exp_avg", "exp_avg_sq"):
                moments[name] = torch.empty_like(parameter).copy_(moments[name])


def _levelled(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _levelled(matrix.T).T
    a, b, c = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
