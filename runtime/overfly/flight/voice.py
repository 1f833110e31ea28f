"""What the flight tells the pilot and the journal. A ground station shows 50 characters, and every repeat."""

from collections import Counter
from typing import Any

from overfly.autopilot.link import Link
from overfly.flight.recorder import Recorder

REPEAT_S = 30.0


class Voice:
    def __init__(self, link: Link, recorder: Recorder) -> None:
        self._link, self._recorder = link, recorder
        self._said_s: dict[str, float] = {}
        self.latest = ""
        self.counts: Counter[str] = Counter()

    def say(self, now_s: float, text: str, *, warning: bool = False, aloud: bool = True) -> None:
        """Only what is `aloud` goes to the ground station."""
        self._said_s = {said: at_s for said, at_s in self._said_s.items() if now_s - at_s < REPEAT_S}
        if text in self._said_s:
            return
        self._said_s[text], self.latest = now_s, text
        self.note(now_s, "status", text=text)
        if aloud:
            self._link.say(f"overfly: {text}", warning=warning)

    def note(self, now_s: float, kind: str, **fields: Any) -> None:
        self._recorder.note(now_s, kind, **fields)
