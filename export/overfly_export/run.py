"""The files of any run of training: the model, its learning curve, and a checkpoint beside them.

Each is replaced whole or not at all, and the model only at the end. A checkpoint is a .npz file of arrays and
one JSON tree that names them, so it holds no pickle and is safe to open whoever sent it.
"""

import csv
import io
import json
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from overfly.errors import InputError
from overfly.files import write_whole
from overfly.models.manifest import read_manifest
from overfly.planners.laip.table import NPZ_ERRORS

LONGEST_WAIT_S = 30.0
SAVING_SHARE = 0.05  # of the time

State = dict[str, Any]  # tensors, arrays, numbers and text, in dicts, lists and tuples


class Run:
    def __init__(self, out: Path, planner: str, stamp: str, *, resume: bool = False) -> None:
        """Refuses what would fail or lose work later. `stamp` is all that decides the result."""
        self._require_path(out, planner)
        self.checkpoint = out.with_suffix(".checkpoint.npz")
        self._about = {"planner": planner, "stamp": stamp}
        self._due_s = 0.0
        if resume and not self.checkpoint.exists():
            raise InputError(f"there is no {self.checkpoint} to resume; leave out --resume")
        saved = read_checkpoint(self.checkpoint) if self.checkpoint.exists() else None
        if saved and not resume and not saved["finished"]:
            raise InputError(f"{self.checkpoint} holds an unfinished run; add --resume, or delete it")
        if saved and resume and saved["stamp"] != stamp:
            raise InputError(
                f"{self.checkpoint} is from `{saved['stamp']}`; give the same options, or delete it"
            )
        self.resumed = saved if resume else None

    def _require_path(self, out: Path, planner: str) -> None:
        require_model_path(out, planner)

    @property
    def due(self) -> bool:
        """After every round, unless rounds are so short that saving would slow the run."""
        return time.monotonic() >= self._due_s

    def save(self, state: State, *, finished: bool = False) -> None:
        began_s, file = time.monotonic(), io.BytesIO()
        arrays: dict[str, Any] = {}
        tree = json.dumps(_packed(state | self._about | {"finished": finished}, arrays))
        np.savez(file, tree=np.frombuffer(tree.encode(), np.uint8), **arrays)
        write_whole(self.checkpoint, file.getvalue())
        self._due_s = began_s + min((time.monotonic() - began_s) / SAVING_SHARE, LONGEST_WAIT_S)


def require_place(out: Path, suffix: str) -> None:
    folder = out.absolute().parent
    if out.suffix.lower() != suffix or out.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        kind = f"{'an' if suffix == '.onnx' else 'a'} {suffix} file"
        raise InputError(f"cannot write a model to {out}; give --out {kind} in a folder that exists")


def require_model_path(out: Path, planner: str) -> None:
    """Only a model of the same planner is replaced."""
    require_place(out, ".json")
    if out.exists():
        try:
            found = read_manifest(out, planner).planner
        except InputError:
            raise InputError(f"{out} exists and is not a model; give --out another name") from None
        if found != planner:
            raise InputError(f"{out} is a model for {found}, not {planner}; give --out another name")


def read_checkpoint(path: Path) -> State:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
            state: State = _unpacked(json.loads(saved["tree"].tobytes()), saved)
        if {"planner", "stamp", "finished"} <= state.keys():
            return state
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except (*NPZ_ERRORS, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is damaged, or is not a checkpoint; train from the start, without it")


def curve_path(out: Path) -> Path:
    return out.with_suffix(".curve.csv")


def write_curve(out: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """A row may leave columns out."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list({name: 0 for row in rows for name in row}), lineterminator="\n")
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {name: f"{cell:.6g}" if isinstance(cell, float) else cell for name, cell in row.items()}
        )
    write_whole(curve_path(out), text.getvalue().encode())


def _packed(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, dict):
        return {"dict": [[key, _packed(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return {"list" if isinstance(value, list) else "tuple": [_packed(item, arrays) for item in value]}
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "shape"):
        name, is_array = f"array{len(arrays)}", isinstance(value, np.ndarray)
        arrays[name] = value if is_array else value.cpu().numpy()
        return {"array" if is_array else "tensor": name}
    return value


def _unpacked(tree: Any, arrays: Mapping[str, Any]) -> Any:
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "dict":
        return {key: _unpacked(item, arrays) for key, item in content}
    if kind == "array":
        return arrays[content]
    if kind == "tensor":
        import torch

        return torch.from_numpy(arrays[content])
    return {"list": list, "tuple": tuple}[kind](_unpacked(item, arrays) for item in content)
