"""Reads a flight folder back. The journal is streamed, so memory does not grow with the flight."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly.flight.folder import FORMAT, HEADER, IMAGES, JOURNAL
from overfly.flight.journal import Record, read_records
from overfly.mission.site import Site
from overfly.mission.spec import Mission
from overfly.sensing.class_sensor import ModelCard


class Recording:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        missing = [name for name in (HEADER, JOURNAL) if not (self.folder / name).is_file()]
        if missing:
            raise InputError(
                f"{self.folder} is not a flight folder (it has no {missing[0]}): "
                "give the folder that overfly fly or sim wrote"
            )
        try:
            self._read_header(json.loads((self.folder / HEADER).read_text(encoding="utf-8-sig")))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self.folder / HEADER} is damaged: copy it from the aircraft again") from error

    def _read_header(self, header: dict[str, Any]) -> None:
        if header["format"] > FORMAT:
            raise InputError(
                f"{self.folder} is in flight format {header['format']}, and this overfly reads up to "
                f"format {FORMAT}: upgrade overfly"
            )
        self.seed: int = header["seed"]
        self.mission = Mission.model_validate(header["mission"])
        self.site = Site.from_json(header["site"])
        self.card: ModelCard | None = None
        if self.mission.sensor.kind == "segmentation":
            self.card = ModelCard(**{**header["segmenter"], "classes": tuple(header["segmenter"]["classes"])})

    def records(self, *kinds: str) -> Iterator[Record]:
        """The whole records of these kinds (of all, if none is named), oldest first."""
        return (record for record, _ in read_records(self.folder / JOURNAL, *kinds))

    def whole_bytes(self) -> int:
        """The journal's length without the torn tail that a power cut leaves."""
        return max((end for _, end in read_records(self.folder / JOURNAL)), default=0)

    def image_path(self, record: Record) -> Path | None:
        """The file of an "image" record, unless it is gone. A record can name nothing outside images/."""
        name = record.fields["name"]
        path = self.folder / IMAGES / name
        return path if re.fullmatch(r"\d+\.jpg", name) and path.is_file() else None
