"""Where a benchmark's results go. A path is checked before the run, which may take minutes."""

import json
import os
from pathlib import Path
from typing import Any

from overfly.errors import InputError


def require_writable(path: Path | None, option: str, suffix: str) -> None:
    """Only a file of the same kind is replaced, so that a slip of the hand cannot destroy an input."""
    if path is None:
        return
    folder = path.absolute().parent
    if path.is_dir() or not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"cannot write {path}; give {option} a file in a folder that exists")
    if path.is_file() and path.suffix.lower() != suffix:
        raise InputError(f"{option} would overwrite {path}; give it a {suffix} file")


def require_svg(curves: Path | None) -> None:
    require_writable(curves, "--curves", ".svg")
    if curves and curves.suffix.lower() != ".svg":
        raise InputError(f"--curves draws an SVG picture; name it {curves.with_suffix('.svg')}")


def write_json(path: Path, document: Any, indent: int | None = None) -> None:
    path.write_text(json.dumps(document, indent=indent) + "\n", encoding="utf-8")
