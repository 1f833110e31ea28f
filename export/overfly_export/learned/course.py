"""Everything that decides what a run of training gives, and the command that says all of it."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from overfly.errors import InputError
from overfly_export.learned.examination import ExaminationSettings
from overfly_export.learned.games import GAMES
from overfly_export.learned.imitation import Imitation, ImitationSettings
from overfly_export.learned.learner import Stage
from overfly_export.learned.network import Shape
from overfly_export.learned.ppo import Ppo, PpoSettings
from overfly_export.learned.selfplay import SelfPlay, SelfPlaySettings

SECTIONS = {
    "policy": ("shape", "imitation", "ppo", "examination"),
    "guided": ("shape", "imitation", "ppo", "selfplay", "examination"),
}
USUAL_GAMES = {"policy": ("ch5", "survey"), "guided": ("ch4", "survey")}
USUAL_SETTINGS: dict[str, dict[str, Any]] = {
    "policy": {"examination.episodes": 96},
    "guided": {"ppo.rounds": 100, "examination.simulations": 16, "examination.times": 2},
}

# A setting is at most MOST and, if it is a whole number, at least 1, unless its own name is here.
MOST = 100_000
LIMITS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("rounds", "critic_rounds"), (0, MOST)),
    **dict.fromkeys(("rate", "clip", "minor", "trace", "searched", "noise_share", "decay"), (0, 1)),
    "depth": (0, 16),
    "width": (4, 512),
    "batch": (1, 8192),
    "memory": (1, 10**6),
    "noise_alpha": (1e-3, MOST),
    "examination.simulations": (0, 10_000),
    "selfplay.simulations": (1, 10_000),
}


@dataclass(frozen=True)
class Course:
    planner: str
    seed: int = 0
    games: tuple[str, ...] = ()
    start: str | None = None  # a manifest's path, or the name of a planner for the model that ships
    shape: Shape = field(default_factory=Shape)
    imitation: ImitationSettings = field(default_factory=ImitationSettings)
    ppo: PpoSettings = field(default_factory=PpoSettings)
    selfplay: SelfPlaySettings = field(default_factory=SelfPlaySettings)
    examination: ExaminationSettings = field(default_factory=ExaminationSettings)

    @classmethod
    def of(cls, planner: str, seed: int = 0, games: Sequence[str] = (), start: str | None = None) -> "Course":
        """With the planner's usual settings."""
        for game in games:
            if game not in GAMES:
                raise InputError(f"there is no game {game!r}; use {', '.join(GAMES)}")
        games = tuple(dict.fromkeys(games or USUAL_GAMES[planner]))
        return cls(planner, seed, games, start).changed(USUAL_SETTINGS[planner])

    @property
    def settings(self) -> dict[str, Any]:
        sections = {section: asdict(getattr(self, section)) for section in SECTIONS[self.planner]}
        return {
            f"{section}.{name}": value for section, own in sections.items() for name, value in own.items()
        }

    def changed(self, changes: Mapping[str, Any]) -> "Course":
        """Names are those of `settings`. A value may be text, with commas between the parts of a pair."""
        course = self
        for name, value in changes.items():
            if name not in self.settings:
                raise InputError(f"there is no setting {name!r}; use {', '.join(self.settings)}")
            section, key = name.split(".")
            old = getattr(course, section)
            value = _checked(name, value, get_type_hints(type(old))[key], self.settings[name])
            course = replace(course, **{section: replace(old, **{key: value})})
        return course

    def stages(self) -> list[Stage]:
        stages: list[Stage] = [Imitation(self.imitation, self.games), Ppo(self.ppo, self.games)]
        if "selfplay" in SECTIONS[self.planner]:
            stages.append(SelfPlay(self.selfplay, self.games))
        return [stage for stage in stages if stage.rounds]

    @property
    def command(self) -> str:
        """It gives every setting that counts, so that it outlives a change of the defaults."""
        words = ["overfly", "train", self.planner, "--seed", str(self.seed)]
        words += [word for game in self.games for word in ("--game", game)]
        words += ["--start", self.start] if self.start else []
        settings = self.settings
        for name, value in settings.items():
            rounds = f"{name.split('.')[0]}.rounds"
            if name == rounds or settings.get(rounds, 1):
                words += ["--set", f"{name}={_text(value)}"]
        return shlex.join(words)


def _text(value: Any) -> str:
    return ",".join(map(_text, value)) if isinstance(value, tuple) else str(value).lower()


def _checked(name: str, given: Any, kind: Any, usual: Any) -> Any:
    is_pair = isinstance(usual, tuple)
    try:
        value = TypeAdapter(kind).validate_python(
            given.split(",") if is_pair and isinstance(given, str) else given
        )
    except ValidationError:
        raise InputError(f"{name} cannot be {given!r}; give a value like {_text(usual)}") from None
    for number in value if is_pair else [value]:
        least, most = LIMITS.get(name) or LIMITS.get(name.split(".")[1], (int(type(number) is int), MOST))
        if math.isnan(number) or not least <= number <= most:
            raise InputError(f"{name} cannot be {given}; give a value from {least} to {most}")
    return value
