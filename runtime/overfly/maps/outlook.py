"""What looks that have not been taken would gain. Searches try routes on this, never on the map itself."""

from typing import Protocol

from overfly.arrays import Floats


class Outlook(Protocol):
    """Poses are (x, y, height). By default a gain is the thesis's map-agnostic reward (Eq. 5.8): the share of
    each cell's uncertainty that the look removes, weighted by the chance that the cell is interesting.
    """

    def gains(self, poses: Floats) -> Floats:
        """[pose]: what each of [pose, 3] would gain as the next look."""

    def along(self, paths: Floats) -> Floats:
        """[path, step]: what each look of [path, step, 3] would gain after those before it on its path."""

    def after(self, pose: Floats) -> "Outlook":
        """A copy that has taken this look. It costs far less than a copy of the map."""
