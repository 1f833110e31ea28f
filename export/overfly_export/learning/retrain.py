"""A whole run of `overfly retrain`: checks first, then learning, the comparison, and the model last.

Pseudo-labels, if asked for, join half way, from the map that the network then makes: on a new site the old
model's would be wrong just where labels were needed.
The model is finished in a temporary folder, so an interrupted run leaves nothing.
"""

import os
import shlex
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overfly.errors import InputError
from overfly.flight.recording import Recording
from overfly.models.segmenter import LearnedFrom, model_file, save_segmenter
from overfly.sensing.segmenter import Segmenter
from overfly_export.learning.comparison import Comparison, compare
from overfly_export.learning.flights import LabelledFlight, card_of, classes_for, flown_model, whereabouts
from overfly_export.learning.pseudo import pseudo_labels
from overfly_export.learning.teaching import Material
from overfly_export.learning.views import Labels, evenly
from overfly_export.run import require_place
from overfly_export.segmenter.examples import COARSER, Example
from overfly_export.segmenter.fit import Budget
from overfly_export.segmenter.lesson import Lesson
from overfly_export.segmenter.model import as_segmenter, read_network
from overfly_export.segmenter.network import Network, Shape
from overfly_export.segmenter.train import LEAST_LEARNING, finishing_s

MOST_UNLABELLED, MOST_PSEUDO = 150, 80  # images, of all the flights together
FIRST_SHARE = 0.5  # of the time for learning
REMAP_S, REMAP_PASSES = 2.0, 1.5  # what the maps cost: once, and for each image in passes of the network
SPARE = 0.03  # of the time


@dataclass(frozen=True)
class Request:
    flights: tuple[Path, ...]
    out: Path
    model: Path | None = None  # by default, the one that the last flight flew with
    minutes: float = 3.0
    steps: int | None = None  # instead of the minutes
    seed: int = 0
    earlier: bool = True  # learn again from the label sets that the old model remembers
    pseudo: bool = False
    command: str | None = None


@dataclass
class Retrained:
    old: Path
    comparisons: list[Comparison] = field(default_factory=list)
    trained: dict[Path, set[str]] = field(default_factory=dict)  # each flight's labelled images, for `remap`


def retrain(request: Request, say: Callable[[str], None], began_s: float | None = None) -> Retrained:
    """It leaves time for `remap`, out of minutes that count from `began_s` on the monotonic clock."""
    began_s = time.monotonic() if began_s is None else began_s
    folders = list({folder.resolve(): folder for folder in request.flights}.values())
    recordings = [Recording(folder) for folder in folders]
    for recording in recordings:
        card_of(recording)
    path = request.model or flown_model(recordings[-1])
    _require_new(request.out)
    old = Segmenter.load(path)
    here, before, lost = _flights(folders, old, path, say)
    learnt = [*here, *before] if request.earlier else here
    classes = here[0].classes
    _require_labels(here, learnt, say)
    held = {flight: flight.to_score() for flight in (*here, *before)}
    learning = _Learning(request, learnt, [one for flight in learnt for one in held[flight]], say)
    passes = REMAP_PASSES * sum(len(flight.stored) for flight in learnt) + 2 * sum(map(len, held.values()))
    network = learning.run(_start(path, say), began_s, REMAP_S + passes * _pass_s(old, learnt))

    say(f"Exporting a model of {', '.join(classes)}, and comparing it with {path}.")
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, request.out.name)
        manifest = learning.lesson.save(network, draft)
        new, graph = Segmenter.load(draft), draft.read_bytes()
    place = ", ".join(str(flight.folder) for flight in here)
    result = Retrained(
        path, [compare(place, False, [one for flight in here for one in held[flight]], old, new)]
    )
    result.comparisons += [compare(str(flight.folder), True, held[flight], old, new) for flight in before]
    result.trained = {flight.folder: flight.labelled_images for flight in learnt}
    scores = manifest.scores if learning.held else {"precision": manifest.scores["precision"]}
    fields = {
        "trained_on": _trained_on(learnt, learning.pixels, path),
        "label_sets": [*lost, *(flight.entry(request.out) for flight in (*before, *here))],
        "scores": scores | {"compared": [one._asdict() for one in result.comparisons]},
        "command": request.command,
        "seed": request.seed,
    }
    _require_new(request.out)  # minutes have passed
    save_segmenter(request.out, graph, **dict(manifest) | fields)
    return result


class _Learning:
    def __init__(
        self,
        request: Request,
        flights: Sequence[LabelledFlight],
        held: list[Example],
        say: Callable[[str], None],
    ) -> None:
        self._request, self._flights, self.held, self._say = request, flights, held, say
        low = min(flight.band[0] for flight in flights)
        self._band = low, max(COARSER * low, *(flight.band[1] for flight in flights))
        self._prepare([{}] * len(flights))

    def run(self, start: Network | Shape, began_s: float, afterwards_s: float) -> Network:
        request, fit = self._request, self.lesson.fit(start, self._request.seed)
        allowed_s = 60 * request.minutes
        until_s = began_s + (1 - SPARE) * allowed_s - afterwards_s - finishing_s(self.lesson, fit)

        def budget(share: float, share_of_rest: float) -> Budget:
            if request.steps:
                return Budget(steps=max(round(share * request.steps), 1))
            return Budget(
                max(share_of_rest * (until_s - time.monotonic()), share * LEAST_LEARNING * allowed_s)
            )

        first = FIRST_SHARE if request.pseudo else 1.0
        self._say(f"Learning from {len(self._examples)} labelled images ({fit.device}).")
        fit.run(budget(first, first))
        if request.pseudo:
            segmenter, each = as_segmenter(fit.network), max(MOST_PSEUDO // len(self._flights), 1)
            chosen = [evenly(flight.images, each) for flight in self._flights]
            self._prepare([pseudo_labels(images, segmenter, seed=request.seed) for images in chosen])
            self._say(f"Learning on, with {self.pixels['pseudo']:,} pseudo-labels from the map.")
            fit = self.lesson.fit(fit.network, request.seed + 1)
            fit.run(budget(1 - first, 1.0))
        return fit.network

    def _prepare(self, pseudo: Sequence[dict[str, Labels]]) -> None:
        parts: list[Material] = [
            one.to_learn(labels) for one, labels in zip(self._flights, pseudo, strict=True)
        ]
        self._examples = [example for part in parts for example in part.examples]
        self.pixels: Counter[str] = sum((part.pixels for part in parts), Counter())
        if not self._examples:
            raise InputError(
                "every label lies on the ground that is held back; add more with `overfly label`"
            )
        # With nothing held back, calibration has only the training labels to go by.
        self.lesson = Lesson(
            self._examples, self._flights[0].classes, self._band, self.held or self._examples
        )


def _require_new(out: Path) -> None:
    require_place(out, ".onnx")
    for path in filter(os.path.lexists, (out, out.with_suffix(".json"))):
        raise InputError(f"{path} exists, and retraining never replaces a model; give --out a new name")


def _flights(
    folders: Sequence[Path], old: Segmenter, path: Path, say: Callable[[str], None]
) -> tuple[list[LabelledFlight], list[LabelledFlight], list[LearnedFrom]]:
    """Those named, those remembered and found, and the entries of those that are lost."""
    entries, named = old.manifest.label_sets or (), [folder.resolve() for folder in folders]
    places = [whereabouts(entry, model_file(path)) for entry in entries]
    found = list(dict.fromkeys(place for place in places if place and place.resolve() not in named))
    classes = classes_for([Recording(folder) for folder in (*folders, *found)], old.classes)
    known, flights = [entry.held for entry in entries], []
    for folder in (*folders, *found):
        flights.append(LabelledFlight(folder, classes, known, MOST_UNLABELLED // (len(folders) + len(found))))
        known.append(flights[-1].holdout.squares)
        for warning in flights[-1].warnings:
            say(warning)
    present = {flight.sha256 for flight in flights}
    lost = [
        entry
        for entry, place in zip(entries, places, strict=True)
        if not place and entry.sha256 not in present
    ]
    for entry in lost:
        say(
            f"{path} learned from {entry.flight}, which cannot be found. The new model may forget that site, "
            "and is not compared there. If it has moved, name it among the flights."
        )
    return flights[: len(folders)], flights[len(folders) :], lost


def _require_labels(
    here: Sequence[LabelledFlight], learnt: Sequence[LabelledFlight], say: Callable[[str], None]
) -> None:
    if not any(flight.labelled_classes for flight in here):
        folder = str(here[0].folder)
        raise InputError(f"{folder} has no labels; add some with `overfly label {shlex.quote(folder)}`")
    labelled = {name for flight in learnt for name in flight.labelled_classes}
    if len(labelled) < 2:
        raise InputError(
            f"every label says {labelled.pop()}, so there is nothing to tell it from; "
            "label a second class with `overfly label`"
        )
    if len({name.casefold() for name in here[0].classes}) < len(here[0].classes):
        raise InputError("the flights and the model spell a class in different cases; retrain them apart")
    for flight in learnt:
        if not flight.labelled_classes:
            say(f"{flight.folder} has no labels of its own.")
    if unlabelled := [name for name in here[0].classes if name not in labelled]:
        say(f"Nothing is labelled {' or '.join(unlabelled)}, so the new model will not find that.")


def _start(path: Path, say: Callable[[str], None]) -> Network | Shape:
    try:
        return read_network(path)
    except InputError:
        say(f"{path} was not trained by overfly, so the new model starts from random weights.")
        return Shape()


def _pass_s(segmenter: Segmenter, flights: Sequence[LabelledFlight]) -> float:
    """How long this machine takes to read an image and segment it."""
    images, began_s = evenly([image for flight in flights for image in flight.stored], 3), time.monotonic()
    for image in images:
        segmenter(image.read())
    return (time.monotonic() - began_s) / len(images)


def _trained_on(flights: Sequence[LabelledFlight], pixels: Counter[str], old: Path) -> str:
    sources: dict[str, Counter[str]] = {}
    for flight in flights:
        for source, counts in flight.counts.items():
            sources[source] = sources.get(source, Counter()) + counts
    given = "; ".join(
        f"{source}: {n['answers']} answers, {n['masks']} masks" for source, n in sources.items()
    )
    names = ", ".join(flight.folder.resolve().name for flight in flights)
    used = ", ".join(f"{pixels[kind]} {kind}" for kind in ("dense", "sparse", "spread", "pseudo"))
    return (
        f"{names}, after {old.name}. Labels by source, with those held back: {given}. Pixels learnt: {used}"
    )
