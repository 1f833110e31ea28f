"""The default network: classes, model uncertainty and a latent vector from one pass.

It is made of plain convolutions, in widths that are multiples of 8, because a CPU runs and trains those near
its peak, and depthwise ones far below it. Its uncertainty is the disagreement of several heads on one trunk.
Each head reads its own half of the trunk's features and learns from its own crops, so they agree only where
the labels pin the answer down. A shortcut from the first layer keeps plants that are two pixels wide.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

HEADS = 4
HALF, QUARTER, EIGHTH, SIXTEENTH = 16, 32, 48, 64  # the channels at each resolution


def layer(before: int, after: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """With an even size, a stride of 2 keeps each output at the centre of its pixels."""
    convolution = nn.Conv2d(before, after, size, stride, dilation * ((size - 1) // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class Small(nn.Module):
    stride = 2
    reads: Tensor  # [head, feature]

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.to_half = layer(3, HALF, 4, 2)
        self.to_quarter = layer(HALF, QUARTER, 4, 2)
        self.to_eighth = layer(QUARTER, EIGHTH, 3, 2)
        self.at_eighth = layer(EIGHTH, EIGHTH)
        self.to_sixteenth = layer(EIGHTH, SIXTEENTH, 3, 2)
        self.context = nn.ModuleList(layer(SIXTEENTH, SIXTEENTH, dilation=step) for step in (1, 2))
        self.from_sixteenth = layer(SIXTEENTH, EIGHTH, 1)
        self.from_eighth = layer(EIGHTH, QUARTER)
        self.from_quarter = layer(QUARTER, QUARTER)
        self.heads = nn.Conv2d(QUARTER, HEADS * classes * self.stride**2, 1)
        self.detail = nn.Conv2d(HALF, classes, 1, bias=False)
        turn = (torch.arange(QUARTER) - torch.arange(HEADS)[:, None]) % HEADS
        self.register_buffer("reads", (turn < HEADS // 2).float(), persistent=False)
        nn.init.zeros_(self.detail.weight)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        half = self.to_half(image)
        quarter = self.to_quarter(half)
        eighth = self.to_eighth(quarter)
        eighth = eighth + self.at_eighth(eighth)
        latent = self.to_sixteenth(eighth)
        for block in self.context:
            latent = latent + block(latent)
        eighth = self.from_eighth(eighth + doubled(self.from_sixteenth(latent)))
        features = self.from_quarter(quarter + doubled(eighth))
        # A subtraction, because the trunk's additions are the ones that int8 takes over.
        return self._logits(features) - self.detail(half), latent

    def _logits(self, features: Tensor) -> Tensor:
        weights = self.heads.weight.reshape(HEADS, -1, QUARTER) * self.reads[:, None]
        assert self.heads.bias is not None
        if self.training:
            head = torch.arange(len(features)) % HEADS
            biases = self.heads.bias.reshape(HEADS, -1, 1)
            logits = torch.baddbmm(biases[head], weights[head], features.flatten(2))
            return functional.pixel_shuffle(logits.unflatten(2, features.shape[2:]), self.stride)
        logits = functional.conv2d(features, weights.reshape(-1, QUARTER, 1, 1), self.heads.bias)
        logits = logits.reshape(HEADS, self.classes * self.stride**2, *features.shape[2:])
        return functional.pixel_shuffle(logits, self.stride)
