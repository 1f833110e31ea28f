"""The thesis's networks, ERFNet (Romera et al. 2018) and U-Net, with Monte Carlo dropout.

The masks of the passes are drawn once, so a flight replays exactly and an export can be checked. The passes
lie along the batch axis, which broadcasting opens at the first dropout: the layers before it run only once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from overfly_export.segmenter.small import doubled, layer

FIRST_GAIN = 0.1  # a block starts near the identity, or a network this deep learns little in a few minutes

# The share of the dropout rate in each of ERFNet's 13 encoder blocks and 4 decoder blocks.
PLACEMENTS: dict[str, Sequence[float]] = {
    "all": [1] * 17,
    "standard": [0.1] * 5 + [1] * 8 + [0] * 4,
    "center": [0] * 9 + [1] * 6 + [0] * 2,
    "classifier": [0] * 16 + [1],
}


class ChannelDropout(nn.Module):
    masks: Tensor  # [pass, channel, 1, 1]

    def __init__(self, channels: int, rate: float) -> None:
        super().__init__()
        self.channels, self.rate, self.passes = channels, rate, 1
        self.register_buffer("masks", torch.ones(0), persistent=False)

    def draw(self, passes: int, generator: torch.Generator) -> None:
        """A single pass is the plain network's, without dropout."""
        kept = torch.rand(passes, self.channels, 1, 1, generator=generator) >= self.rate
        self.passes, self.masks = passes, (kept / (1 - self.rate)).to(self.masks.device)

    def forward(self, features: Tensor) -> Tensor:
        if not self.rate:
            return features
        if self.training:
            return functional.dropout2d(features, self.rate)
        return features * self.masks if self.passes > 1 else features


class _Down(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(before, after - before, 3, 2, 1)
        self.norm = nn.BatchNorm2d(after)

    def forward(self, features: Tensor) -> Tensor:
        both = torch.cat([self.convolution(features), functional.max_pool2d(features, 2)], 1)
        return functional.gelu(self.norm(both))


class _Factorised(nn.Module):
    """ERFNet's non-bottleneck-1D block."""

    def __init__(self, channels: int, dilation: int, rate: float) -> None:
        super().__init__()

        def pair(step: int) -> list[nn.Module]:
            down = nn.Conv2d(channels, channels, (3, 1), padding=(step, 0), dilation=(step, 1))
            across = nn.Conv2d(channels, channels, (1, 3), padding=(0, step), dilation=(1, step))
            if step > 1:  # a tap that reaches past a training crop is never learnt, so it must add no noise
                down.weight.data[:, :, ::2] = across.weight.data[..., ::2] = 0
            return [down, nn.GELU(), across, nn.BatchNorm2d(channels)]

        first, second = pair(1), pair(dilation)
        nn.init.constant_(second[-1].get_parameter("weight"), FIRST_GAIN)
        self.branch = nn.Sequential(*first, nn.GELU(), *second, ChannelDropout(channels, rate))

    def forward(self, features: Tensor) -> Tensor:
        return functional.gelu(features + self.branch(features))


def _up(before: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.ConvTranspose2d(before, after, 3, 2, 1, 1), nn.BatchNorm2d(after), nn.GELU())


class ERFNet(nn.Module):
    stride = 1

    def __init__(self, classes: int, placement: str, rate: float) -> None:
        super().__init__()
        shares = iter(PLACEMENTS[placement])

        def blocks(channels: int, dilations: list[int]) -> list[nn.Module]:
            return [_Factorised(channels, dilation, rate * next(shares)) for dilation in dilations]

        self.encoder = nn.Sequential(
            _Down(3, 16), _Down(16, 64), *blocks(64, [1] * 5), _Down(64, 128), *blocks(128, [2, 4, 8, 16] * 2)
        )
        self.decoder = nn.Sequential(_up(128, 64), *blocks(64, [1, 1]), _up(64, 16), *blocks(16, [1, 1]))
        self.heads = nn.ConvTranspose2d(16, classes, 2, 2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        latent = self.encoder(image)
        return self.heads(self.decoder(latent)), latent


class UNet(nn.Module):
    """A quarter of the original's width, which makes it about ERFNet's size. Dropout is in the inner half."""

    stride = 1
    WIDTHS = (16, 32, 64, 128, 256)

    def __init__(self, classes: int, rate: float) -> None:
        super().__init__()

        def stage(before: int, after: int) -> nn.Sequential:
            dropout = ChannelDropout(after, rate if after >= self.WIDTHS[2] else 0)
            return nn.Sequential(layer(before, after), layer(after, after), dropout)

        narrow, wide = self.WIDTHS[-2::-1], self.WIDTHS[:0:-1]
        self.encoder = nn.ModuleList(map(stage, (3, *self.WIDTHS), self.WIDTHS))
        self.narrow = nn.ModuleList(nn.Conv2d(a, b, 1) for a, b in zip(wide, narrow, strict=True))
        self.decoder = nn.ModuleList(map(stage, wide, narrow))
        self.heads = nn.Conv2d(self.WIDTHS[0], classes, 1)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        skips: list[Tensor] = []
        for stage in self.encoder:
            skips.append(stage(functional.max_pool2d(skips[-1], 2) if skips else image))
        features = latent = skips.pop()
        for narrow, stage in zip(self.narrow, self.decoder, strict=True):
            features = doubled(narrow(features))
            features = stage(torch.cat([features, skips.pop().expand_as(features)], 1))
        return self.heads(features), latent
