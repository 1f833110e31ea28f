"""The actor-critic. It scores each of a list of moves, so one network fits tasks with any set of moves.

It is small on purpose: on a laptop, what can be learned is bounded by the number of steps played.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from overfly.planners.learned.features import (
    HISTORY_LAYERS,
    HISTORY_STATUS,
    MOVE_FEATURES,
    STATUS,
    VIEW_LAYERS,
    VIEW_SIDE,
)
from overfly.planners.learned.state import Inputs
from overfly.planners.registry import SHAPES
from overfly_export.onnx_export import Axes

CHANNELS = 16
SIDE = VIEW_SIDE // 2  # of the view, after the first convolution
ILLEGAL = -1e9

INPUT_AXES: Axes = dict(zip(Inputs._fields, SHAPES, strict=True))
OUTPUT_AXES: Axes = {"logits": ("batch", "moves"), "values": ("batch",)}


@dataclass(frozen=True)
class Shape:
    history: bool = True  # without it, the inputs that hold earlier steps are zeroed
    pooling: bool = True  # each block is biased by a summary of the whole view
    depth: int = 2  # residual blocks
    width: int = 64


class Block(nn.Module):
    def __init__(self, pooling: bool) -> None:
        super().__init__()
        self.first = nn.Conv2d(CHANNELS, CHANNELS, 3, padding=1)
        self.second = nn.Conv2d(CHANNELS, CHANNELS, 1)
        self.pooled = nn.Linear(2 * CHANNELS, CHANNELS) if pooling else None

    def forward(self, cells: Tensor) -> Tensor:
        inner = self.first(cells).relu()
        if self.pooled is not None:
            flat = inner.flatten(2)
            summary = torch.cat([flat.mean(2), flat.amax(2)], 1)
            inner = inner + self.pooled(summary)[:, :, None, None]
        return (cells + self.second(inner)).relu()


class ActorCritic(nn.Module):
    view_mask: Tensor
    status_mask: Tensor

    def __init__(self, shape: Shape = Shape()) -> None:
        super().__init__()
        self.shape = shape
        width, hidden = shape.width, 2 * shape.width // 3
        self.register_buffer("view_mask", torch.ones(VIEW_LAYERS, 1, 1), persistent=False)
        self.register_buffer("status_mask", torch.ones(STATUS), persistent=False)
        self.view_mask[HISTORY_LAYERS] = self.status_mask[HISTORY_STATUS] = 0

        self.stem = nn.Conv2d(VIEW_LAYERS, CHANNELS, 2, stride=2)
        self.blocks = nn.Sequential(*(Block(shape.pooling) for _ in range(shape.depth)))
        self.context = nn.Linear(CHANNELS * SIDE * SIDE + STATUS, width)
        self.move = nn.Linear(MOVE_FEATURES, width)
        self.move_context = nn.Linear(width, width)
        self.hidden = nn.Linear(width, hidden)
        self.logit = nn.Linear(hidden, 1)
        self.critic = nn.Linear(width + 2 * hidden, width)
        self.value = nn.Linear(width, 1)
        for layer in (self.stem, self.context, self.move, self.hidden, self.critic):
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        with torch.no_grad():
            self.logit.weight *= 0.1  # so that it begins by trying every move

    def forward(self, view: Tensor, moves: Tensor, status: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [B, M], very negative for an illegal move, and values [B], 0 where no move is legal."""
        if not self.shape.history:
            view, status = view * self.view_mask, status * self.status_mask
        cells = self.blocks(self.stem(view).relu())
        context = self.context(torch.cat([cells.flatten(1), status], 1)).relu()

        legal = moves[:, :, :1]
        hidden = (self.move(moves) + self.move_context(context)[:, None]).relu_()
        hidden = self.hidden(hidden).relu() * legal
        logits = (self.logit(hidden) + (1 - legal) * ILLEGAL).flatten(1)

        count = legal.sum(1)
        summary = torch.cat([context, hidden.sum(1) / count.clamp(min=1), hidden.amax(1)], 1)
        values = self.value(self.critic(summary).relu()) * count.clamp(max=1)
        return logits, values.flatten()

    def critic_parameters(self) -> list[nn.Parameter]:
        """Those that no logit depends on."""
        return [*self.critic.parameters(), *self.value.parameters()]
