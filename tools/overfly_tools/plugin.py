"""Planners by name, or from a file of the user's.

A file travels as its text, so that a worker on another machine needs no copy of it, and every mission of a
campaign runs the same version even if the file is edited meanwhile.
"""

import hashlib
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from overfly.errors import InputError

if TYPE_CHECKING:
    from overfly.planners.base import Planner

MakePlanner = Callable[[Any], "Planner"]  # from a Task; in flight the task is a Survey


@dataclass(frozen=True)
class PlannerFile:
    path: str
    source: bytes

    def __call__(self, task: Any) -> "Planner":
        return _planner_class(self)(task)


def is_file(name: str) -> bool:
    return name.lower().endswith(".py")


def find_planner(name: str) -> MakePlanner:
    """A built-in planner, or the one class with a `plan` method in the Python file `name`."""
    if is_file(name):
        try:
            file = PlannerFile(name, Path(name).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the planner {name}: {error.strerror}; check the path") from None
        _planner_class(file)
        return file

    from overfly.planners.registry import PLANNERS

    if name not in PLANNERS:
        raise InputError(
            f"there is no planner {name!r} in this version; use {', '.join(PLANNERS)} or a .py file"
        )
    return PLANNERS[name]


@cache
def _planner_class(file: PlannerFile) -> MakePlanner:
    module = ModuleType(f"overfly_planner_{hashlib.sha256(file.source).hexdigest()[:12]}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(file.source, file.path, "exec"), module.__dict__)
    except Exception as error:
        raise InputError(f"cannot load the planner {describe_failure(file.path, error)}") from None
    found = {
        value
        for name, value in vars(module).items()
        if isinstance(value, type)
        and value.__module__ == module.__name__
        and hasattr(value, "plan")
        and not name.startswith("_")
    }
    if len(found) != 1:
        raise InputError(
            f"{file.path} defines {len(found)} classes with a plan method; define exactly one, "
            "and start the names of any others with _"
        )
    return found.pop()


def describe_failure(path: str, error: Exception) -> str:
    """The error, with the last line of the file `path` that it passed through."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
    return f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
