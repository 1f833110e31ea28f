"""The papers' field generators, and their files of saved fields. Fields are [row, column] in [0, 1]."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError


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


def read_arrays(path: Path, wanted: str, prefixes: tuple[str, ...] = ()) -> dict[str, Floats]:
    """The array `wanted` of a .npz file, and those whose names start with one of `prefixes`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            if wanted not in saved:
                holds = ", ".join(saved.files[:6]) or "nothing"
                raise InputError(f"{path} holds {holds}, but no array {wanted!r}; save the fields as that")
            arrays = {name: saved[name] for name in saved if name == wanted or name.startswith(prefixes)}
            return {
                name: np.asarray(array).astype(float, casting="same_kind") for name, array in arrays.items()
            }
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}; check the path") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, TypeError, EOFError):
        raise InputError(f"{path} is not a .npz file of numbers; save it with numpy.savez") from None


def checked(path: Path, name: str, fields: Floats, side: int, missions: int | None) -> Floats:
    """The first `missions` of `fields` [field, side, side], or all of them."""
    if fields.shape[1:] != (side, side) or not len(fields):
        raise InputError(f"{path}: {name} has shape {fields.shape}; it must be (fields, {side}, {side})")
    if missions is not None and missions > len(fields):
        raise InputError(f"{path} holds {len(fields)} fields; ask for no more than that with --missions")
    fields = fields[:missions]
    if (gaps := np.isnan(fields).any(axis=(1, 2))).any():
        raise InputError(f"{path}: {name}[{gaps.argmax()}] has NaN cells; fill them, or drop that field")
    if (bad := ~((fields >= 0) & (fields <= 1 + 1e-9)).all(axis=(1, 2))).any():
        raise InputError(f"{path}: {name}[{bad.argmax()}] has values that are not from 0 to 1; rescale it")
    return fields
