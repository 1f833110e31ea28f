"""The loop that learns. It reads no file and writes none.

The learning rate follows the share of the budget that is spent, so a run of any length ends settled. Each
step draws from a seed of its own, so a budget in steps gives the same network even if it was interrupted.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from overfly.errors import OverflyError
from overfly_export.segmenter.examples import Band
from overfly_export.segmenter.network import Network, normalised
from overfly_export.segmenter.optimiser import Optimiser
from overfly_export.segmenter.sampler import Crop, Sampler
from overfly_hil.scene import UNLABELLED

# Crops in a batch, and their side in pixels. On a CPU the large networks learn more from many small steps.
BATCH, LARGE_BATCH, GPU_BATCH = (8, 96), (4, 64), (16, 192)
WARM_STEPS = 10
COOLING = 0.7  # the last share of the budget, over which the rate falls to nothing
RARITY = 0.25  # a class's weight in the loss is its share of the labels to minus this power
MOST_WEIGHT = 10.0


@dataclass(frozen=True)
class Budget:
    """Either `seconds` on `clock`, or `steps`, which repeat exactly on one machine and number of threads."""

    seconds: float = 0.0
    steps: int = 0
    clock: Callable[[], float] = time.monotonic


class Fit:
    def __init__(
        self, network: Network, sampler: Sampler, band: Band, seed: int, device: str = "cpu"
    ) -> None:
        self.network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._sampler, self._band, self._seed, self.device = sampler, band, seed, device
        kind = network.shape.network
        self.batch = GPU_BATCH if device != "cpu" else BATCH if kind == "small" else LARGE_BATCH
        muon = kind != "erfnet"  # which has so many layers that levelling them costs more than it gains
        self._optimisers = [Optimiser(member, muon=muon) for member in network.members]
        self._weights = np.zeros(UNLABELLED + 1, np.float32)
        rarity = sampler.shares.max() / np.maximum(sampler.shares, 1e-12)
        self._weights[: len(rarity)] = np.minimum(rarity**RARITY, MOST_WEIGHT)
        self.steps = 0
        self.done = 0.0  # the share of the budget
        self.loss = 0.0  # smoothed

    def run(self, budget: Budget, on_step: Callable[["Fit"], None] = lambda fit: None) -> None:
        """Steps count from the very start, and seconds from now. The members of an ensemble take turns."""
        began_s, before = budget.clock(), self.done
        self.network.train()
        with torch.random.fork_rng([]):
            while self.done < 1:
                self._step()
                if budget.steps:
                    self.done = self.steps / budget.steps
                else:
                    spent = (budget.clock() - began_s) / max(budget.seconds, 1e-9)
                    self.done = min(before + (1 - before) * spent, 1.0)
                on_step(self)
        self.network.eval().to("cpu")

    def state_dict(self) -> dict[str, Any]:
        return {
            "network": dict(self.network.state_dict()),
            "optimisers": [optimiser.state_dict() for optimiser in self._optimisers],
            "progress": (self.steps, self.done, self.loss),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
        self.steps, self.done, self.loss = state["progress"]

    def _step(self) -> None:
        rng, turn = np.random.default_rng([self._seed, self.steps]), self.steps % len(self._optimisers)
        generator = torch.default_generator if self.device == "cpu" else torch.cuda
        generator.manual_seed(int(rng.integers(2**31)))
        crops = self._sampler.varied(rng, *self.batch, self.network.stride, self._band)
        images = torch.from_numpy(normalised(np.stack([crop.image for crop in crops])))
        loss = self._loss(self.network.members[turn](images.to(self.device))[0], crops)
        if not loss.isfinite():
            raise OverflyError("training diverged; check the labels' weights, or try another seed")
        loss.backward()
        optimiser = self._optimisers[turn]
        optimiser.step(min((optimiser.steps + 1) / WARM_STEPS, (1 - self.done) / COOLING, 1.0))
        self.steps += 1
        self.loss += (loss.item() - self.loss) / min(self.steps, 50)

    def _loss(self, logits: Tensor, crops: list[Crop]) -> Tensor:
        labels = np.stack([crop.labels for crop in crops])
        weights = self._weights[labels] * np.stack([crop.weights for crop in crops])
        weights /= max(float(weights.sum()), 1e-9)
        targets = torch.from_numpy(labels).to(self.device).long()
        losses = functional.cross_entropy(
            logits.contiguous(), targets, ignore_index=UNLABELLED, reduction="none"
        )
        return (losses * torch.from_numpy(weights).to(self.device)).sum()
