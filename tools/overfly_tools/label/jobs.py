"""The work of `overfly label`. Each job checks all of its input before it writes anything."""

import json
import shlex
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import cast, get_args

import numpy as np

from overfly.errors import InputError
from overfly.files import write_whole
from overfly.flight.folder import IMAGES, SUMMARY, disk_errors
from overfly.flight.images import candidate_images, stored_images
from overfly.flight.recording import Recording
from overfly.sensing.segmenter import Segmenter
from overfly.text import printable
from overfly_export.learning.fingerprints import marked
from overfly_export.learning.flights import flown_model
from overfly_export.learning.label_set import LOG, Answer, LabelSet, Source, class_list
from overfly_export.learning.questions import MOST_IMAGES, Questions, choose_images
from overfly_export.segmenter.sources import CLASSES_FILE, class_names
from overfly_hil.crops import generate_crops
from overfly_hil.scene import UNLABELLED, load_scene
from overfly_hil.scene_world import SceneWorld
from overfly_tools.cli.progress import progress_bar
from overfly_tools.cli.terminal import announcing_compilation, open_in_browser
from overfly_tools.demo import WEEDS_AREA_M2
from overfly_tools.label.cache import cached_questions, counted
from overfly_tools.label.desk import Desk
from overfly_tools.label.server import PageServer
from overfly_tools.label.truth import Truth

DEMO = Path("demo")


class Labelling:
    def __init__(self, flight: Path, model: Path | None, classes: str | None = None) -> None:
        self._quoted, self._named = shlex.quote(str(flight)), classes
        self._flight, self._recording = flight, Recording(flight)
        if (card := self._recording.card) is None:
            raise InputError(f"{flight} has no colour images to label; fly with sensor.kind: segmentation")
        self._images = stored_images(flight)
        if not self._images:
            raise InputError(f"{flight / IMAGES} holds no images; copy them from the aircraft")
        self._offered = candidate_images(flight) or self._images
        self._model, self._given = model, Segmenter.load(model) if model else None
        self._labels = self._open(self._given.classes if self._given else card.classes)
        if damaged := self._labels.damaged_lines:
            _say(f"Left out {damaged} damaged line(s) of {self._labels.folder / LOG}.", progress=True)

    def serve(self, port: int, *, show: bool) -> None:
        """Until Ctrl-C, which is how it is meant to end."""
        segmenter, desk = self._segmenter(), Desk(self._flight.resolve().name, self._images, self._labels)
        with PageServer(desk, port) as server:
            self._keep_classes()
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                _say(f"Label at {server.url}")
                if show:
                    threading.Thread(target=open_in_browser, args=(server.url,), daemon=True).start()
                desk.questions = self._questions(segmenter, lambda *read: setattr(desk, "reading", read))
                _say("Each answer is saved at once. Stop with Ctrl-C.", progress=True)
                while True:  # a signal that another thread takes would never end one long wait
                    time.sleep(0.2)
            except KeyboardInterrupt:
                self._tally()
            finally:
                server.shutdown()

    def ask_world(self, path: Path, clicks: int) -> None:
        segmenter = self._segmenter()
        truth = Truth(self._world(path), self._recording, self._images, self._labels.classes)
        questions = self._questions(segmenter)
        self._keep_classes()
        with announcing_compilation(), progress_bar("Answering") as advance:
            for click in range(clicks):
                if (asked := questions.next(self._labels.answers)) is None:
                    _say("Nothing is left to ask.", progress=True)
                    break
                pixel = asked.image, asked.row, asked.column
                self._labels.add(Answer(*pixel, truth.label(*pixel), "truth"))
                advance(click + 1, clicks)
        self._tally()

    def export(self, folder: Path, count: int) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} is in use; give --export a new or empty folder")
        masked = self._labels.mask_sources
        if not (left := [image for image in self._offered if image.name not in masked]):
            raise InputError(f"every image that {self._flight} offers has a mask; run overfly retrain")
        segmenter = self._segmenter()
        with announcing_compilation(), progress_bar("Reading images") as advance:
            total = min(len(left), max(MOST_IMAGES, count))
            chosen = choose_images(counted(left, total, advance), segmenter, count)
        with disk_errors(folder):
            folder.mkdir(parents=True, exist_ok=True)
            write_whole(folder / CLASSES_FILE, class_list(self._labels.classes), durable=False)
            for image in chosen:
                name = marked(image.name, self._labels.fingerprint(image.name))
                write_whole(folder / name, (self._flight / IMAGES / image.name).read_bytes(), durable=False)
        self._keep_classes()
        _say(f"Wrote {len(chosen)} image(s) and {CLASSES_FILE} to {folder}. Keep their names and sizes.")
        _say(f"Then: overfly label {self._quoted} --import PATH")

    def take_in(self, paths: Sequence[Path], background: str | None, source: str) -> None:
        from overfly_export.learning.importers import read_labels  # with GDAL, which the page does without

        if source not in get_args(Source):
            raise InputError(f"there is no source {source!r}; use {', '.join(get_args(Source))}")
        sizes = {image.name: (image.camera.width_px, image.camera.height_px) for image in self._images}
        masks = read_labels(paths, sizes, self._labels.classes, background, self._labels.fingerprint)
        replaced = {name: self._labels.mask_path(name) for name in self._labels.mask_sources if name in masks}
        self._labels.add_masks(masks, cast(Source, source))
        self._keep_classes()
        share = np.mean([(mask != UNLABELLED).mean() for mask in masks.values()])
        _say(f"Imported {len(masks)} mask(s), which label {share:.1%} of their pixels.")
        for name, path in replaced.items():
            _say(f"The earlier mask of {name} is kept as {path}")

    def _open(self, models: Sequence[str]) -> LabelSet:
        """For the classes that were named, now or before, or else the model's; and any others with labels."""
        found = LabelSet.open(self._flight, ())
        named = self._named or (found.folder / CLASSES_FILE).is_file()
        names = class_names(found.folder, self._named) if named else models
        spelt = {name.casefold(): name for name in (*names, *models, *found.labelled_classes)}
        classes = [*(spelt[name.casefold()] for name in names), *found.labelled_classes]
        return LabelSet.open(self._flight, list(dict.fromkeys(classes)))

    def _keep_classes(self) -> None:
        if self._named:
            with disk_errors(self._labels.folder):
                self._labels.folder.mkdir(exist_ok=True)
                write_whole(self._labels.folder / CLASSES_FILE, class_list(self._labels.classes))

    def _segmenter(self) -> Segmenter:
        if self._given:
            return self._given
        segmenter = Segmenter.load(flown_model(self._recording))
        self._labels = self._open(segmenter.classes)
        return segmenter

    def _questions(
        self, segmenter: Segmenter, on_progress: Callable[[int, int], None] | None = None
    ) -> Questions:
        with announcing_compilation(), progress_bar("Reading images, once") as advance:

            def report(done: int, total: int) -> None:
                advance(done, total)
                if on_progress:
                    on_progress(done, total)

            model = self._model or flown_model(self._recording)
            return cached_questions(self._labels.folder, self._offered, segmenter, model, report)

    def _world(self, path: Path) -> SceneWorld:
        if path == DEMO and not (path / "world.yaml").exists():
            with announcing_compilation():
                scene = generate_crops(self._recording.seed, WEEDS_AREA_M2)
        else:
            scene = load_scene(path.parent if path.name == "world.yaml" else path)
        try:
            flown = json.loads((self._flight / SUMMARY).read_bytes())["simulation"]["world"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{self._flight} is no finished simulation, so no world can answer for it; leave out --truth"
            ) from None
        if flown != scene.name:
            raise InputError(f"{self._flight} flew over {flown}, not {scene.name}; give --truth that world")
        return SceneWorld(scene)

    def _tally(self) -> None:
        counts = Counter(answer.label for answer in self._labels.answers)
        by_class = ", ".join(f"{name} {counts[name]}" for name in self._labels.classes)
        _say(f"{counts.total()} clicks in all: {by_class}, skipped {counts[None]}.")
        model = f" --model {shlex.quote(str(self._model))}" if self._model else ""
        _say(f"Next: overfly retrain {self._quoted}{model} --out NEW.onnx")


def _say(text: str, *, progress: bool = False) -> None:
    print(printable(text), file=sys.stderr if progress else sys.stdout, flush=True)
