"""Refuses a mission file that would take minutes or gigabytes to load, from its YAML events alone."""

import re
from pathlib import Path

import yaml

from overfly.errors import InputError
from overfly.mission.sections import read_text

LARGEST_MISSION_BYTES = 500_000
MOST_VALUES = 50_000
DEEPEST = 20


def mission_text(path: Path) -> str:
    """Other faults of its YAML are left for the loader to report."""
    text = read_text(path, LARGEST_MISSION_BYTES).replace("\N{NO-BREAK SPACE}", " ")
    if re.search(r"^ +name: +#\d", text, re.MULTILINE):
        raise InputError(f"{path}: '#' begins a comment, so field.name is empty; give the number without it")
    values = 0
    opened: list[tuple[str | None, int]] = []
    anchored: dict[str | None, int] = {}  # how many values an alias of each stands for
    try:
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                opened.append((event.anchor, values))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, before = opened.pop()
                anchored[anchor] = values - before
            values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if values > MOST_VALUES or len(opened) > DEEPEST:
                raise InputError(
                    f"{path} is past the limit of {MOST_VALUES:,} values or {DEEPEST} levels; "
                    "put long outlines in a file of their own"
                )
    except yaml.MarkedYAMLError as error:
        if "quoted scalar" in (error.context or "") and "\\" in text and error.problem_mark:
            raise InputError(
                f"{path} line {error.problem_mark.line + 1}: {error.problem}; "
                "close each quote, and put a path with backslashes in single quotes"
            ) from None
    except yaml.YAMLError:
        pass
    return text
