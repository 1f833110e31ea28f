"""A flight's questions, kept beside its labels so that the slow first step is made once.

Flight folders are passed around, so the cache may name only the few classes that questions are made of.
It is made again if it is damaged, or if the images, the model or the code that made it have changed.
"""

import contextlib
import hashlib
import io
import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from overfly.arrays import Picture
from overfly.files import write_whole
from overfly.flight.folder import disk_errors
from overfly.models.segmenter import model_file
from overfly.sensing.posed import PosedImage
from overfly.sensing.segmenter import Segmenter
from overfly_export import learning
from overfly_export.learning.questions import MOST_IMAGES, Questions
from overfly_export.learning.views import View

CACHE = "questions.cache"
DIGEST_BYTES = 32
_ARRAY_MAKERS = (np.zeros(1).__reduce__()[0], np.float32(0).__reduce__()[0], np.ndarray, np.dtype)
_PARTS: tuple[Any, ...] = (Questions, View, *_ARRAY_MAKERS)


class _OnlyQuestions(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        for part in _PARTS:
            if (part.__module__, part.__name__) == (module, name):
                return part
        raise pickle.UnpicklingError(name)


def cached_questions(
    folder: Path,
    images: Sequence[PosedImage],
    segmenter: Segmenter,
    model: Path,
    on_progress: Callable[[int, int], None],
) -> Questions:
    """`on_progress` is given how many images have been read, of how many."""
    code = sorted(Path(learning.__file__).parent.glob("*.py"))
    key = hashlib.sha256(repr((images, segmenter.manifest, np.__version__)).encode())
    for path in (model_file(model), *code):
        key.update(path.read_bytes())

    def sealed(body: bytes) -> bytes:
        return hashlib.sha256(key.digest() + body).digest() + body

    with contextlib.suppress(OSError, pickle.UnpicklingError):
        kept = (folder / CACHE).read_bytes()
        if kept == sealed(kept[DIGEST_BYTES:]):
            return _OnlyQuestions(io.BytesIO(kept[DIGEST_BYTES:])).load()
    questions = Questions(counted(images, min(len(images), MOST_IMAGES), on_progress), segmenter)
    with disk_errors(folder):
        folder.mkdir(exist_ok=True)
        write_whole(folder / CACHE, sealed(pickle.dumps(questions, protocol=4)), durable=False)
    return questions


def counted(
    images: Sequence[PosedImage], total: int, on_progress: Callable[[int, int], None]
) -> list[PosedImage]:
    """The same images, which say when they are read."""
    done: set[str] = set()

    def watched(image: PosedImage) -> PosedImage:
        def read() -> Picture:
            done.add(image.name)
            on_progress(min(len(done), total), total)
            return image.read()

        return replace(image, read=read)

    return [watched(image) for image in images]
