"""A QGroundControl plan that visits the hot spots again, from the same home and within the same airspace."""

from typing import Any

import shapely
from shapely import Geometry

from overfly.arrays import Floats
from overfly.autopilot.wire import mavlink
from overfly.errors import OverflyError
from overfly.flight.exports.plan_fence import plan_fence
from overfly.flight.exports.tour import Tour, plan_tour
from overfly.flight.journal import Record
from overfly.flight.plan_file import plan_file, simple_item
from overfly.mission.airspace import MARGIN_M, Airspace
from overfly.mission.site import Site
from overfly.mission.spec import Mission

RADIUS_M = 1.0
_RELATIVE_TO_HOME = 1  # QGroundControl's AltitudeMode


def revisit_plan(
    mission: Mission, site: Site, peaks_xy: Floats, notes: dict[str, list[Record]]
) -> tuple[bytes, dict[str, Any]]:
    """The file, and what the summary says of it. `notes` has the "airspace", "home" and "ground" records."""
    if not notes["airspace"]:
        raise OverflyError("the recording does not say where the aircraft took off, or what its fence was")
    flown = notes["airspace"][-1].fields
    # Earlier releases kept only the fence as it was drawn in for the speed.
    fence: Geometry | None = shapely.from_wkb(flown.get("autopilot_fence_wkb", flown["fence_wkb"]))
    mission = _over_what_was_sounded(mission, notes["ground"])
    airspace = Airspace(site, flown["home_xy"], fence)
    tour = plan_tour(mission, airspace, peaks_xy, site.terrain.height_m if site.terrain else None)
    if site.terrain and not site.terrain.covers(shapely.LineString(tour.waypoints[:, :2]).buffer(MARGIN_M)):
        raise OverflyError("field.terrain has no heights for part of the way to the hot spots")
    geofence, left_out = plan_fence(site, airspace, fence, tour.waypoints)
    home_amsl_m = notes["home"][-1].fields["alt_amsl_m"] if notes["home"] else None
    plan = plan_file(
        _items(site, tour),
        [*site.frame.to_latlon(*airspace.home_xy), home_amsl_m or 0.0],
        geofence,
        globalPlanAltitudeMode=_RELATIVE_TO_HOME,
        hoverSpeed=tour.speed_mps,
        cruiseSpeed=tour.speed_mps,
    )
    facts = {"ranks": tour.ranks, "time_s": round(tour.time_s), "fence_zones_left_out": left_out}
    return plan, facts


def _over_what_was_sounded(mission: Mission, grounds: list[Record]) -> Mission:
    """The plan flies with no rangefinder, so all of it is raised by the most that the survey's one found."""
    rise_m = max((record.fields["rise_m"] for record in grounds), default=0.0)
    low_m, high_m = mission.flight.altitude_m
    if low_m + rise_m > high_m:
        raise OverflyError(
            f"the rangefinder found the ground {rise_m:.0f} m higher than was thought, and a plan that "
            "clears it would leave flight.altitude_m: give field.terrain for the next survey"
        )
    flight = mission.flight.model_copy(update={"altitude_m": (low_m + rise_m, high_m)})
    return mission.model_copy(update={"flight": flight})


def _items(site: Site, tour: Tour) -> list[dict[str, Any]]:
    places = []
    for index, (x_m, y_m, height_m, hold_s) in enumerate(tour.waypoints.tolist()):
        command = mavlink.MAV_CMD_NAV_WAYPOINT if index else mavlink.MAV_CMD_NAV_TAKEOFF
        lat_deg, lon_deg = (round(degrees, 7) for degrees in site.frame.to_latlon(x_m, y_m))
        height_m = round(height_m, 2)
        params = [hold_s, RADIUS_M if index else 0, 0, None, lat_deg, lon_deg, height_m]
        item = simple_item(mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT, command, params)
        places.append(
            {**item, "Altitude": height_m, "AltitudeMode": _RELATIVE_TO_HOME, "AMSLAltAboveTerrain": None}
        )
    speed = simple_item(
        mavlink.MAV_FRAME_MISSION, mavlink.MAV_CMD_DO_CHANGE_SPEED, [1, tour.speed_mps, -1, 0, 0, 0, 0]
    )
    back = simple_item(mavlink.MAV_FRAME_MISSION, mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH, [0] * 7)
    return [places[0], speed, *places[1:], back]
