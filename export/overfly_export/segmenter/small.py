"""The default network: classes, model uncertainty and a latent vector from one pass.

It is made of plain convolutions, in widths that are multiples of 8, because a CPU runs and trains those near
its peak, and depthwise ones far below it. A shortcut from the first layer keeps plants two pixels wide.

Its uncertainty treats the last layer as Bayesian linear regression does: the logits' variance is the leverage
of a pixel's features, which is large in the directions that training seldom met. That tells wrong pixels from
right ones better than the disagreement of several heads, and costs training nothing.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

MOST_SAMPLES = 8
USUAL_SPREAD = 0.5  # the standard deviation of a logit, on ground like that of training
MOMENTS_RATE, RIDGE = 0.05, 1e-3
HALF, QUARTER, EIGHTH, SIXTEENTH = 16, 32, 48, 64  # the channels at each resolution


def layer(before: int, after: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    """With an even size, a stride of 2 keeps each output at the centre of its pixels."""
    convolution = nn.Conv2d(before, after, size, stride, dilation * ((size - 1) // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class Small(nn.Module):
    stride = 2

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.to_half = layer(3, HALF, 4, 2)
        self.to_quarter = layer(HALF, QUARTER, 4, 2)
        self.to_eighth = layer(QUARTER, EIGHTH, 3, 2)
        self.at_eighth = layer(EIGHTH, EIGHTH)
        self.to_sixteenth = layer(EIGHTH, SIXTEENTH, 3, 2)
        self.context = nn.ModuleList(layer(SIXTEENTH, SIXTEENTH, dilation=step) for step in (1, 2))
        self.from_sixteenth = layer(SIXTEENTH, EIGHTH, 1)
        self.from_eighth = layer(EIGHTH, QUARTER)
        self.from_quarter = layer(QUARTER, QUARTER)
        self.heads = nn.Conv2d(QUARTER, classes * self.stride**2, 1)
        self.detail = nn.Conv2d(HALF, classes, 1, bias=False)
        self.doubt = _Doubt(QUARTER, classes)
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
        logits = functional.pixel_shuffle(self.heads(features), self.stride) - self.detail(half)
        return self.doubt(logits, features), latent


class _Doubt(nn.Module):
    """Turns logits into samples of them, at the corners of a simplex whose size is the pixel's leverage."""

    moments: Tensor  # [feature, feature]: a running mean of the features' outer products
    whitening: Tensor
    corners: Tensor  # [sample, class, 1, 1]

    def __init__(self, features: int, classes: int) -> None:
        super().__init__()
        samples = min(classes, MOST_SAMPLES)
        raised = torch.arange(classes) % samples == torch.arange(samples)[:, None]
        corners = raised * USUAL_SPREAD * (samples / features) ** 0.5
        self.register_buffer("corners", corners[..., None, None], persistent=False)
        self.register_buffer("moments", torch.eye(features))
        self.register_buffer("whitening", torch.eye(features)[..., None, None].clone())

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        if self.training:
            some = features.detach()[..., ::2, ::2].transpose(0, 1).flatten(1)
            self.moments.lerp_(some @ some.T / some.shape[1], MOMENTS_RATE)
            return logits
        white = functional.conv2d(features, self.whitening)
        return logits + self.corners * doubled((white * white).sum(1, keepdim=True).sqrt())

    def train(self, mode: bool = True) -> "_Doubt":
        if self.training and not mode:
            ridge = RIDGE * self.moments.diagonal().mean() * torch.eye(len(self.moments)).to(self.moments)
            self.whitening[..., 0, 0] = torch.linalg.cholesky(self.moments + ridge).inverse()
        return super().train(mode)
