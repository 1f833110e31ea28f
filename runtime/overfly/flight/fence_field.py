"""`field.boundary: autopilot`: the fence on the aircraft, written into the mission as corners.

The mission that is flown and stored then stands alone, so a replay needs no aircraft. The shapes are those
that the preflight list holds the field against, so the field never reaches past its own fence. Exclusions
become holes, which are kept out of like any zone. GF_MAX_HOR_DIST is left out: it moves with home, and the
next battery must find the same field.
"""

import numpy as np

from overfly.autopilot.items import Fence
from overfly.autopilot.transport import Transport
from overfly.errors import OverflyError
from overfly.flight.enquiry import fence_items
from overfly.mission.geodesy import LocalFrame
from overfly.mission.shapes import polygons
from overfly.mission.spec import Mission
from overfly.mission.spec_field import AUTOPILOT, LatLon

NO_FENCE = (
    "field.boundary is autopilot, but the aircraft has no inclusion fence: "
    "upload one from the ground station, or give a file as the boundary"
)


def with_autopilot_fence(mission: Mission, transport: Transport) -> Mission:
    """Any other mission comes back as it is, and the link is not touched."""
    if mission.field.boundary != AUTOPILOT:
        return mission
    items = [item for item in fence_items(transport) if item.x or item.y]
    if not items:
        raise OverflyError(NO_FENCE)
    frame = LocalFrame.around(*np.array([(item.x, item.y) for item in items]).T / 1e7)
    fence = Fence.of(items, frame)
    if not fence.inclusions:
        raise OverflyError(NO_FENCE)
    if not polygons(fence.allowed()):
        raise OverflyError(
            "the aircraft's fence leaves no ground, since PX4 keeps inside every inclusion "
            "and outside every exclusion: draw one inclusion round the field"
        )
    # No flight can pass from one piece to another.
    outline = max(polygons(fence.outline()), key=lambda piece: piece.area)
    holes = [part for zone in fence.exclusions for part in polygons(zone) if part.intersection(outline).area]
    rings = [outline.exterior, *outline.interiors, *(hole.exterior for hole in holes)]
    boundary = tuple(
        tuple(LatLon(lat=lat, lon=lon) for lat, lon in (frame.to_latlon(*xy) for xy in ring.coords[:-1]))
        for ring in rings
    )
    return mission.model_copy(update={"field": mission.field.model_copy(update={"boundary": boundary})})
