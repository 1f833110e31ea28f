"""How much the companion computer is asked to do: a profile, and whatever its owner has changed in it.

The installer writes the file that OVERFLY_BOARD names. Without one, a network gets one thread and any GPU
that works, and the mission's frame rate stands.
"""

import os
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from overfly.errors import InputError

MODEL_FILE = Path("/proc/device-tree/model")
LARGEST_FILE_BYTES = 10_000


class Board(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    profile: str = "generic"
    threads: int = Field(default=1, ge=1, le=64)  # of a segmentation network
    provider: Literal["cpu", "cuda", "tensorrt"] = "cuda"
    rate_hz: float = Field(default=60, ge=0.2, le=60)  # the most frames that a real flight takes


# The link, the camera and the disk keep two cores to themselves.
PROFILES = {
    board.profile: board
    for board in (
        Board(),
        Board(profile="pi4", threads=2, provider="cpu", rate_hz=5),
        Board(profile="pi5", threads=2, provider="cpu", rate_hz=10),
        Board(profile="jetson", threads=2, provider="cuda", rate_hz=10),
    )
}
_MODELS = {
    "pi5": ("Raspberry Pi 5", "Compute Module 5"),
    "pi4": ("Raspberry Pi",),
    "jetson": ("Jetson", "NVIDIA"),
}


def detect(model_file: Path = MODEL_FILE) -> Board:
    model = model_file.read_text(errors="replace") if model_file.exists() else ""
    names = (name for name, signs in _MODELS.items() if any(sign in model for sign in signs))
    return PROFILES[next(names, "generic")]


def profile_named(name: object) -> Board:
    if str(name) not in PROFILES:
        raise InputError(f"there is no board profile {name!r}; use one of {', '.join(PROFILES)}")
    return PROFILES[str(name)]


def describe(board: Board) -> str:
    """The text of a board file."""
    return (
        f"profile: {board.profile}\n"
        "# To change one of the profile's values, take away its #. `overfly bench board` measures.\n"
        f"# threads: {board.threads}\n"
        f"# provider: {board.provider}  # cpu, cuda or tensorrt\n"
        f"# rate_hz: {board.rate_hz:g}\n"
    )


def this_board() -> Board:
    if not (path := os.environ.get("OVERFLY_BOARD")):
        return Board()
    fix = f"it holds {', '.join(Board.model_fields)}, such as `profile: pi5`"
    try:
        if Path(path).stat().st_size > LARGEST_FILE_BYTES:
            raise InputError(f"{path} is over {LARGEST_FILE_BYTES} bytes; {fix}")
        data = yaml.safe_load(Path(path).read_bytes()) or {}
        return Board(**{**profile_named(data.get("profile", "generic")).model_dump(), **data})
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check OVERFLY_BOARD") from None
    except ValidationError as failure:
        problem = failure.errors()[0]
        raise InputError(f"{path}: {problem['loc'][0]}: {problem['msg'].lower()}; {fix}") from None
    except (yaml.YAMLError, AttributeError, TypeError):
        raise InputError(f"{path} is not a board file; {fix}") from None
