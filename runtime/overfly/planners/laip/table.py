"""LAIP's table as a model: one array of Q-values in a .npz file, which holds no pickle."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from overfly.arrays import Floats
from overfly.models.manifest import SHIPPED, load_model, save_model
from overfly.planners.laip.rules import FEATURE_VERSION, STATES

NPZ_ERRORS = (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError)


class Table(NamedTuple):
    q: Floats  # float32 [state, move]
    mended: bool


def shipped(version: str) -> Path:
    return SHIPPED / f"laip-{version}.json"


def load_table(path: Path | None = None) -> Table:
    model = load_model(path or shipped("mended"), "laip", FEATURE_VERSION)
    version = str(model.manifest.inputs.get("version"))
    if version not in STATES:
        raise model.refusal(f"is of version {version!r}, not {' or '.join(STATES)}")
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(model.weights)) as saved:
            q = np.array(saved["q"], np.float32, order="C")
    except NPZ_ERRORS:
        raise model.refusal("holds no table of numbers") from None
    if q.shape != (STATES[version], 4) or not np.isfinite(q).all():
        raise model.refusal(f"does not hold the {STATES[version]} by 4 finite numbers of a {version} table")
    return Table(q, version == "mended")


def save_table(path: Path, q: Floats, version: str, **fields: Any) -> None:
    weights = io.BytesIO()
    np.savez_compressed(weights, q=q)
    about = {"planner": "laip", "feature_version": FEATURE_VERSION, "inputs": {"version": version}}
    save_model(path, weights.getvalue(), ".npz", **about, **fields)
