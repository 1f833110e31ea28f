"""What the page shows, and what its keys do. It knows nothing of HTTP.

The next picture is sent only once the answer is on disk. To keep that wait short, the question that would
follow each possible answer is worked out, and its pictures cut, while the person is still looking.
"""

import contextlib
import hashlib
import threading
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from pydantic import BaseModel

from overfly.errors import InputError, OverflyError
from overfly.sensing.posed import PosedImage
from overfly_export.learning.label_set import Answer, LabelSet
from overfly_export.learning.questions import Question, Questions
from overfly_tools.label.pictures import pictures

MOST_AHEAD = 12  # answers that are prepared for


class Move(BaseModel):
    turn: str
    action: Literal["answer", "skip", "undo"]
    label: str | None = None


class Desk:
    def __init__(self, flight: str, images: Sequence[PosedImage], labels: LabelSet) -> None:
        self.reading = (0, 1)  # how many images have been read, of how many, until there are questions
        self.questions: Questions | None = None
        self._flight, self._labels = flight, labels
        self._images = {image.name: image for image in images}
        self._asked = lru_cache(4 * MOST_AHEAD)(self._ask)
        self._lock = threading.RLock()
        self._wanted = threading.Event()  # a request is waiting, so looking ahead gives way

    def state(self, note: str = "") -> dict[str, Any]:
        if self.questions is None:
            return {"flight": self._flight, "reading": self.reading}
        self._wanted.set()
        with self._lock:
            self._wanted.clear()
            answers, turn, question, shown = self._now()
        counts = Counter(answer.label for answer in answers)
        return {
            "flight": self._flight,
            "turn": turn,
            "note": note,
            "classes": self._labels.classes,
            "counts": [counts[name] for name in self._labels.classes],
            "skips": counts[None],
            "question": question and {**question._asdict(), **shown},
        }

    def play(self, move: Move) -> dict[str, Any]:
        if self.questions is None:
            return self.state()
        self._wanted.set()
        with self._lock:
            _, turn, question, _ = self._now()
            if move.turn != turn:
                return self.state("Not saved: the labels were changed elsewhere. This is the next question.")
            if move.action == "undo":
                undone = self._labels.undo()
                return self.state(f"Undone: {undone.label or 'a skip'}" if undone else "Nothing to undo")
            if question is None or (move.action == "skip") != (move.label is None):
                raise InputError("that answers no question; reload the page")
            self._labels.add(Answer(question.image, question.row, question.column, move.label, "person"))
            return self.state(f"Saved: {move.label}" if move.label else "Skipped")

    def look_ahead(self) -> None:
        threading.Thread(target=self._prepare, daemon=True).start()

    def _prepare(self) -> None:
        if self.questions is None:
            return
        with self._lock, contextlib.suppress(OverflyError):  # said when that question is really asked
            answers, _, question, _ = self._now()
            if question is None:
                return
            for label in list(dict.fromkeys([question.suggested, None, *self._labels.classes]))[:MOST_AHEAD]:
                if self._wanted.is_set():
                    return
                self._asked(
                    (*answers, Answer(question.image, question.row, question.column, label, "person"))
                )

    def _now(self) -> tuple[tuple[Answer, ...], str, Question | None, dict[str, Any]]:
        """The answers, a name for this turn that no other question has, the question, and its pictures."""
        self._labels.refresh()
        answers = tuple(self._labels.answers)
        question, shown = self._asked(answers)
        turn = repr((len(answers), answers[-1:], question and question[:3]))
        return answers, hashlib.sha256(turn.encode()).hexdigest()[:16], question, shown

    def _ask(self, answers: tuple[Answer, ...]) -> tuple[Question | None, dict[str, Any]]:
        assert self.questions
        if (question := self.questions.next(answers)) is None:
            return None, {}
        return question, pictures(self._images[question.image].read(), question.row, question.column)
