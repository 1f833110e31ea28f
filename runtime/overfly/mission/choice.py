"""Which of a file's polygons is the field.

Nothing is guessed: a name that fits two features is refused, and the message gives words that pick each.
"""

import re
import unicodedata
from collections.abc import Sequence

from pyproj import Geod

from overfly.errors import InputError
from overfly.mission.drawing import Area, Feature, plain

ALL = "all"
MOST_LISTED = 12


class Choice:
    def __init__(self, areas: list[Area], origin: str, key: str) -> None:
        """`key` is how the user gives a name here, such as "field.name"."""
        self._areas, self._origin, self._key = areas, origin, key
        self._features = list(dict.fromkeys(area.feature for area in areas))
        self._label_key = _telling_attribute(self._features)

    def unnamed(self, *, together: bool) -> list[Area]:
        """With no name given. The parts of one feature are one field."""
        areas = [area for area in self._areas if not area.feature.is_limit] or self._areas
        if together or _one_feature(areas):
            return areas
        raise InputError(f"{self._origin} holds {len(self._areas)} polygons; {self.how_to_pick()}")

    def named(self, name: str) -> list[Area]:
        typed = _folded(name)
        if number := re.fullmatch(r"(?:number ?|#)(\d+)", typed):
            found = self._numbered(number[1])  # even if another is called that: each must be within reach
        else:
            found = list(dict.fromkeys(self._called(typed) + self._numbered(typed)))
        if not found and typed == ALL:
            return self.unnamed(together=True)
        found = found or [area for area in self._areas if _has_attribute(area.feature, typed)]
        if not found:
            raise InputError(f"{self._origin} has no polygon {plain(name)!r}; {self.how_to_pick()}")
        if not _one_feature(found):
            raise InputError(
                f"{plain(name)!r} fits {len(found)} polygons of {self._origin}; "
                f"set {self._key} to 'number N', for one of these: {self._listed(found)}"
            )
        return found

    def how_to_pick(self) -> str:
        return f"set {self._key} to a name, a number, ATTRIBUTE=VALUE or {ALL}: {self._listed(self._areas)}"

    def _called(self, typed: str) -> list[Area]:
        return [area for area in self._areas if typed and _folded(area.feature.name) == typed]

    def _numbered(self, typed: str) -> list[Area]:
        number = int(typed) if re.fullmatch(r"[1-9]\d{0,8}", typed) else 0
        return self._areas[number - 1 : number] if number else []

    def _listed(self, areas: Sequence[Area]) -> str:
        entries = [self._entry(area) for area in areas[:MOST_LISTED]]
        more = len(areas) - len(entries)
        return ", ".join(entries) + (f" and {more:,} more" if more else "")

    def _entry(self, area: Area) -> str:
        words, feature = [f"{self._areas.index(area) + 1}:"], area.feature
        if feature.name:
            words.append(repr(plain(feature.name)))
        if self._label_key is not None:
            words.append(repr(plain(f"{self._label_key}={feature.attributes[self._label_key]}")))
        try:
            rings = area.in_degrees(self._origin)
        except InputError:
            return " ".join([*words, "(damaged)"])
        outer_m2, *holes_m2 = (abs(Geod(ellps="WGS84").polygon_area_perimeter(*ring.T)[0]) for ring in rings)
        return " ".join([*words, f"({(outer_m2 - sum(holes_m2)) / 1e4:.2f} ha)"])


def _folded(text: object) -> str:
    """macOS and Windows spell an umlaut differently, and a table may hold 7.0 for 7."""
    if isinstance(text, float) and text.is_integer():
        text = int(text)
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def _one_feature(areas: Sequence[Area]) -> bool:
    return all(area.feature is areas[0].feature for area in areas)


def _has_attribute(feature: Feature, typed: str) -> bool:
    wanted_key, _, wanted = (part.strip() for part in typed.partition("="))
    for key, value in feature.attributes.items():
        spellings = (_folded(value), _folded(str(value)))
        if typed in spellings or (_folded(key) == wanted_key and wanted in spellings):
            return True
    return _folded(feature.name) == wanted and wanted_key == "name"


def _telling_attribute(features: list[Feature]) -> str | None:
    """The first that tells the features apart, if their names do not."""
    if len({feature.name for feature in features} - {""}) == len(features):
        return None
    for key in features[0].attributes:
        values = {str(feature.attributes.get(key)) for feature in features}
        if len(values - {"None", ""}) == len(features):
            return key
    return None
