"""Any of the networks, alone or as an ensemble, behind one interface.

In training a member takes a batch, and gives one sample of logits for each picture. Afterwards it takes one
picture, and gives all of its samples: draws of its last layer, or dropout passes. The mean of all members'
samples is the prediction, and their disagreement the model's uncertainty.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from overfly.arrays import Floats, Picture
from overfly.errors import InputError
from overfly_export.segmenter.bayesian import PLACEMENTS, ChannelDropout, ERFNet, UNet
from overfly_export.segmenter.small import Small

MEAN, STD = 0.5, 0.25  # of every channel, on a scale from 0 to 1
MULTIPLE_PX = 16
NETWORKS = ("small", "erfnet", "unet")
USUAL_PASSES = 20


@dataclass(frozen=True)
class Shape:
    network: str = "small"
    members: int = 1
    placement: str = "all"  # of ERFNet's dropout
    dropout: float = 0.5
    passes: int | None = None  # by default 20, but one for each member of an ensemble, as in the thesis

    def __post_init__(self) -> None:
        for what, name, known in (
            ("network", self.network, NETWORKS),
            ("placement", self.placement, PLACEMENTS),
        ):
            if name not in known:
                raise InputError(f"there is no {what} {name!r}; choose from {', '.join(known)}")

    @property
    def samples_each(self) -> int:
        """Of the networks with dropout."""
        return self.passes or (USUAL_PASSES if self.members == 1 else 1)


class Network(nn.Module):
    temperature: Tensor

    def __init__(self, classes: tuple[str, ...], shape: Shape, seed: int = 0) -> None:
        super().__init__()
        self.classes, self.shape = classes, shape
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            members = [_member(len(classes), shape) for _ in range(shape.members)]
        self.members, self.stride = nn.ModuleList(members), members[0].stride
        self.register_buffer("temperature", torch.ones(()))
        self.use_passes(shape.passes)
        self.eval()

    def use_passes(self, passes: int | None) -> None:
        self.shape, generator = replace(self.shape, passes=passes), torch.Generator().manual_seed(0)
        for module in self.modules():
            if isinstance(module, ChannelDropout):
                module.draw(self.shape.samples_each, generator)

    def samples(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Logits [sample, class, row, column] before calibration, and the first member's latent vectors."""
        logits, latents = zip(*(member(image) for member in self.members), strict=True)
        return torch.cat(logits), latents[0].mean(0, keepdim=True)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """What is exported; see `outputs`."""
        logits, latent = self.samples(image)
        probabilities, information = agreed(logits / self.temperature)
        return (
            (probabilities, information, latent) if "uncertainty" in self.outputs else (probabilities, latent)
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        """A single sample has nothing to disagree with."""
        several = self.shape.network == "small" or self.shape.members * self.shape.samples_each > 1
        return ("probabilities", "uncertainty", "latent") if several else ("probabilities", "latent")

    def with_classes(self, classes: tuple[str, ...], seed: int = 0) -> "Network":
        """A copy to train further. The classes that it shares by name keep what they have learnt."""
        copy = Network(classes, self.shape, seed)
        shared = [name for name in classes if name in self.classes]
        old, new = ([names.index(name) for name in shared] for names in (self.classes, classes))
        weights = copy.state_dict()
        for name, weight in self.state_dict().items():
            if ".heads." in name or ".detail." in name:
                _by_class(weights[name], copy)[:, new] = _by_class(weight.cpu(), self)[:, old]
            elif name != "temperature":
                weights[name].copy_(weight)
        return copy


def agreed(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The samples' mean probabilities [1, class, row, column], and their mutual information in nats.

    Softmax is written out: onnxruntime's would transpose twice, and the entropies reuse its parts.
    """
    logits = logits - logits.amax(1, keepdim=True)
    powers = logits.exp()
    total = powers.sum(1, keepdim=True)
    each = powers / total
    entropies = total.log() - (each * logits).sum(1, keepdim=True)
    mean = each.mean(0, keepdim=True)
    return mean, (entropy(mean) - entropies.mean(0, keepdim=True)).relu()


def entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * (probabilities + 1e-8).log()).sum(1, keepdim=True)


def normalised(images: Picture) -> Floats:
    """[picture, row, column, 3] to [picture, 3, row, column], with the channels still last in memory."""
    scaled = np.multiply(images, np.float32(1 / (255 * STD)), dtype=np.float32)
    scaled -= np.float32(MEAN / STD)
    return scaled.transpose(0, 3, 1, 2)


def _member(classes: int, shape: Shape) -> Small | ERFNet | UNet:
    if shape.network == "erfnet":
        return ERFNet(classes, shape.placement, shape.dropout)
    return UNet(classes, shape.dropout) if shape.network == "unet" else Small(classes)


def _by_class(weight: Tensor, network: Network) -> Tensor:
    """A view of a last layer's weights, with the classes on its second axis."""
    if network.shape.network == "erfnet" and weight.ndim > 1:
        return weight
    return weight.unflatten(0, (1, len(network.classes), -1))
