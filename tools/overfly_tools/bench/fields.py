"""The papers' files of saved fields. Fields are [row, column] in [0, 1]."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from overfly.arrays import Floats
from overfly.errors import InputError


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
