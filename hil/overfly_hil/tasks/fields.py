"""The papers' field generators. Fields are [row, column] in [0, 1]."""

import numpy as np

from overfly.arrays import Floats


def split(draw: np.random.Generator, side: int) -> Floats:
    """A high and a low constant, cut at about the middle third."""
    values = draw.permutation([draw.uniform(0.65, 1), draw.uniform(0, 0.35)])
    by_row = draw.random() < 0.5
    cut = draw.integers(side // 3 - (not by_row), 2 * side // 3, endpoint=True)
    line = np.where(np.arange(side) < cut, *values)
    return np.broadcast_to(line[:, None] if by_row else line, (side, side)).copy()


def gaussian(draw: np.random.Generator, side: int, slope: float = 2.5) -> Floats:
    """White noise whose amplitude falls with frequency to the power `slope`."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    frequency[0, 0] = np.inf
    return unit_range(np.fft.ifft2(np.fft.fft2(draw.normal(size=(side, side))) * frequency**-slope).real)


def hotspots(draw: np.random.Generator, side: int) -> Floats:
    """Two high squares on low ground. They may overlap."""
    field, half = np.full((side, side), draw.uniform(0, 0.3)), side // 5
    high = draw.uniform(0.7, 1)
    for row, column in draw.integers(half, side - half, (2, 2)):
        field[row - half : row + half + 1, column - half : column + half + 1] = high
    return field


def bumps(draw: np.random.Generator, side: int) -> Floats:
    """CAtNIPP's mixture, on points from 0 to 1."""
    count = draw.integers(8, 12, endpoint=True)
    return bump_field(draw.random((count, 2)), np.sqrt(draw.uniform(5e-5, 2e-4, (count, 2))), side)


def bump_field(centres: Floats, spreads: Floats, side: int) -> Floats:
    """Both are [bump, (x, y)]. As in the authors' code, a spread is not squared in the exponent."""
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, side)] * 2), axis=-1)[:, :, None]
    total = (np.exp(-0.5 * ((points - centres) ** 2 / spreads).sum(axis=-1)) / spreads.prod(axis=1)).sum(-1)
    return np.asarray(total / total.max())


def unit_range(values: Floats) -> Floats:
    return np.asarray((values - values.min()) / np.ptp(values))
