"""Planners by name, or from a file of the user's.

A file travels as its text, so that a worker on another machine needs no copy of it, and every mission of a
campaign runs the same version even if the file is edited meanwhile.
"""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from overfly.errors import InputError, OverflyError

if TYPE_CHECKING:
    from overfly.arrays import Floats
    from overfly.maps.view import View
    from overfly.planners.base import Planner, Situation

MakePlanner = Callable[[Any], "Planner"]  # from a Task; in flight the task is a Survey


@dataclass(frozen=True)
class PlannerFile:
    path: str
    source: bytes
    failures: list[OverflyError] = field(default_factory=list, compare=False)

    def __call__(self, task: Any) -> "Planner":
        return _Traced(self, task)


class _Traced:
    """A user's planner, whose failures name the line of their file."""

    def __init__(self, file: PlannerFile, task: Any) -> None:
        self._file, make = file, _planner_class(file)
        with _blaming(self._file, OverflyError):
            self._planner = make(task)

    def plan(self, view: "View", situation: "Situation") -> "Floats":
        with _blaming(self._file, OverflyError):
            return self._planner.plan(view, situation)


def find_planner(name: str, *, files: bool = True) -> MakePlanner:
    """A built-in planner, or the one class with a `plan` method in the Python file `name`.

    A name from a mission file or a recording is looked up without `files`: data never runs code.
    """
    if files and name.lower().endswith(".py"):
        try:
            file = PlannerFile(name, Path(name).read_bytes())
        except OSError as error:
            raise InputError(f"cannot read the planner {name}: {error.strerror}; check the path") from None
        _planner_class(file)
        return file

    from overfly.planners.registry import PLANNERS

    if name not in PLANNERS:
        raise InputError(
            f"there is no planner {name!r} in this version; use {', '.join(PLANNERS)}, "
            "or give a .py file with --planner"
        )
    return PLANNERS[name]


def raise_failure(planner: MakePlanner) -> None:
    """After a flight, which comes home when its planner fails: the author still needs the cause."""
    if isinstance(planner, PlannerFile) and planner.failures:
        raise planner.failures[0]


@cache
def _planner_class(file: PlannerFile) -> MakePlanner:
    module = ModuleType(f"overfly_planner_{hashlib.sha256(file.source).hexdigest()[:12]}")
    module.__file__ = file.path
    sys.modules[module.__name__] = module  # dataclasses look their module up
    with _blaming(file, InputError):
        exec(compile(file.source, file.path, "exec"), module.__dict__)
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


@contextmanager
def _blaming(file: PlannerFile, failure: type[OverflyError]) -> Iterator[None]:
    """Turns any error into one line, with the last line of the file that it passed through."""
    try:
        yield
    except Exception as error:
        lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == file.path]
        where = f"{file.path}, line {lines[-1]}" if lines else file.path
        file.failures.append(failure(f"{where}: {type(error).__name__}: {error}"))
        raise file.failures[-1] from error
