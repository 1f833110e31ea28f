"""The optional parts of an installation, and what to say when one is missing.

The hint names this very interpreter. Its pip finds overfly installed, whether from a clone, a wheel or a git
URL, and so adds only the extra's libraries.
"""

import shlex
import sys
from importlib.util import find_spec

from overfly.errors import OverflyError

MODULES = {"cluster": ("distributed",), "ground": ("jinja2",), "train": ("onnx", "torch")}


def missing_extra(extra: str, needed_by: str) -> str | None:
    """What to tell the user, or None if it is installed. It imports nothing."""
    if all(map(find_spec, MODULES[extra])):
        return None
    command = shlex.join([sys.executable, "-m", "pip", "install", f"overfly[{extra}]"])
    return f"{needed_by} needs the {extra} extra: {command}"


def require_extra(extra: str, needed_by: str) -> None:
    if advice := missing_extra(extra, needed_by):
        raise OverflyError(advice)
