"""Flight folders with a home and an airspace, and independent readers of what they export."""

import numpy as np
import pyogrio.raw
import shapely

from overfly.flight.outcome import Outcome
from overfly.flight.outputs import write_outputs
from overfly.flight.recorder import Recorder
from overfly.mission.site import make_site
from support.record import FRAME, given_map, read_json, survey

HOME_XY = (-70.0, -20.0)
WALL = shapely.box(-4, -40, 4, 25)
POND = shapely.Point(30, 0).buffer(6)
PEAKS = [(-30, -25), (31, -25), (41, 21), (-21, 21), (-41, 1)]


def walled(frame=FRAME, budget_s=600):
    """A field with a pond, and a wall from its southern edge that stands between home and some peaks."""
    mission = survey(flight={"altitude_m": [10, 40], "budget_s": budget_s})[0]
    field = shapely.box(-50, -40, 50, 40) - WALL - POND
    return mission, make_site(mission, frame, field, field, WALL | POND)


def peaked(site, peaks=PEAKS):
    """A map with a spot at each, the first the strongest."""
    x_m, y_m = site.grid.centres()
    return 20 + sum(
        (20 - n) * np.exp(-((x_m - x) ** 2 + (y_m - y) ** 2) / 12) for n, (x, y) in enumerate(peaks)
    )


def export(folder, place, mean, *, home_xy=HOME_XY, fence=None):
    recorder = Recorder(folder, *place, seed=0, threaded=False)
    recorder.note(0.0, "home", alt_amsl_m=488.0, xy=home_xy)
    recorder.note(0.0, "airspace", home_xy=home_xy, fence_wkb=fence and fence.wkb_hex)
    recorder.close()
    return write_outputs(folder, given_map(place[1], mean), Outcome("done", None, 0.0))


def through_gdal(path, **options):
    """The layer's description, its shapes, and its columns by name."""
    meta, _, shapes, columns = pyogrio.raw.read(path, **options)
    return meta, shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def in_metres(shape, frame=FRAME):
    return shapely.transform(shape, lambda lonlat: np.column_stack(frame.to_xy(lonlat[:, 1], lonlat[:, 0])))


def route_of(folder, frame=FRAME):
    """[waypoint, (x, y, height, hold)]"""
    items = read_json(folder / "revisit.plan")["mission"]["items"]
    params = [item["params"] for item in items if item["frame"] == 3]
    return np.array([(*frame.to_xy(p[4], p[5]), p[6], p[0]) for p in params])


def fence_of(folder, frame=FRAME):
    """Where the plan's fence allows flight, and how many items it takes."""
    fence = read_json(folder / "revisit.plan")["geoFence"]
    allowed, items = shapely.box(-1e4, -1e4, 1e4, 1e4), len(fence["circles"])
    for entry in fence["polygons"]:
        shape = shapely.Polygon([frame.to_xy(*corner) for corner in entry["polygon"]])
        allowed, items = (
            allowed & shape if entry["inclusion"] else allowed - shape,
            items + len(entry["polygon"]),
        )
    for entry in fence["circles"]:
        assert not entry["inclusion"]
        allowed -= shapely.Point(frame.to_xy(*entry["circle"]["center"])).buffer(
            entry["circle"]["radius"], 64
        )
    return allowed, items
