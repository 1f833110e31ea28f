"""Where networks learn. Playing, calibration and export are always on the CPU."""

import torch


def training_device() -> str:
    """A GPU if there is one, held to the convolutions that add up in the same order every time."""
    torch.backends.cudnn.deterministic = True
    return "cuda" if torch.cuda.is_available() else "cpu"
