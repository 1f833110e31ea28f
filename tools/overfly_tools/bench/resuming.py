"""A long benchmark rewrites its JSON document after every job, and `--resume` goes on from that."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.files import write_whole


def save(path: Path | None, document: dict[str, Any]) -> dict[str, Any]:
    if path:
        write_whole(path, json.dumps(document).encode() + b"\n")
    return document


@contextmanager
def saved_run(path: Path | None, benchmark: str) -> Iterator[Any]:
    """The document at `path`. A member that turns out missing or of the wrong type is the file's fault."""
    if path is None:
        raise InputError("--resume goes on from a run's figures; give their file with --json")
    try:
        yield json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, StopIteration):
        raise InputError(f"{path} holds no {benchmark} to go on from; leave out --resume") from None


def require_same(path: Path | None, saved: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    for key, value in json.loads(json.dumps(asked)).items():  # saved, a tuple has become a list
        if saved.get(key) != value:
            raise InputError(f"{path} is of a run with {key} {saved.get(key)}; give the same to resume it")
