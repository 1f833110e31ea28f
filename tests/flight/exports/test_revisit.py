import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import shapely

from overfly.flight.exports.tour import plan_tour
from overfly.mission.airspace import Airspace
from overfly.mission.geodesy import LocalFrame
from overfly.mission.grid import Grid
from overfly.mission.site import make_site
from overfly.mission.terrain import Terrain
from overfly_hil.autopilot.airframe import Origin
from overfly_hil.autopilot.commander import Mode
from support.exports import HOME_XY, PEAKS, POND, WALL, export, fence_of, peaked, route_of, walled
from support.px4_rig import builtin_rig
from support.record import FRAME, read_json, survey, write_flight


def as_uploaded(plan):
    """The mission and the fence, as a ground station would send them."""

    def item(frame, command, *params):
        p = [math.nan if value is None else value for value in params]
        return frame, command, *p[:4], round(p[4] * 1e7), round(p[5] * 1e7), p[6]

    fence = [
        item(0, 5001 if zone["inclusion"] else 5002, len(zone["polygon"]), 0, 0, 0, *corner, 0)
        for zone in plan["geoFence"]["polygons"]
        for corner in zone["polygon"]
    ]
    circles = (zone["circle"] for zone in plan["geoFence"]["circles"])
    fence += [item(0, 5004, circle["radius"], 0, 0, 0, *circle["center"], 0) for circle in circles]
    return [item(i["frame"], i["command"], *i["params"]) for i in plan["mission"]["items"]], fence


def test_the_built_in_autopilot_flies_the_plan_as_written(tmp_path):
    _, site = place = walled()
    facts = export(tmp_path, place, peaked(site))["exports"]["revisit.plan"]
    plan = read_json(tmp_path / "revisit.plan")
    items, fence = as_uploaded(plan)
    assert [item[1] for item in (*items[:2], items[-1])] == [22, 178, 20]
    with builtin_rig(Origin(*plan["mission"]["plannedHomePosition"]), wind_mps=(2, -2)) as rig:
        rig.boot()
        assert rig.upload(fence, kind=1).type == rig.upload(items).type == 0
        rig.set_mode(Mode.MISSION)
        rig.arm()
        rig.until(lambda: rig.armed)
        took_s = rig.until(lambda: rig.failsafe or not rig.armed, 600)
        assert not rig.failsafe
    track = np.array(rig.track)[:, 1:4] + (*HOME_XY, 0)
    line = shapely.LineString(track[:, :2])
    assert Airspace(site, HOME_XY).limit.covers(line)
    assert line.distance(WALL | POND) > 1.5
    for peak in PEAKS:
        assert np.linalg.norm(track - (*peak, 10), axis=1).min() < 2
    assert math.dist(track[-1], (*HOME_XY, 0)) < 1
    assert 0.7 * facts["time_s"] < took_s < facts["time_s"]


def test_every_leg_keeps_to_the_flights_fence_and_the_plans_is_no_wider(tmp_path):
    _, site = place = walled()
    fence = shapely.box(-80, -45, 55, 45) - shapely.box(-35, -12, -15, -8)
    facts = export(tmp_path, place, peaked(site), fence=fence)["exports"]["revisit.plan"]
    route, (allowed, items) = route_of(tmp_path), fence_of(tmp_path)
    assert Airspace(site, HOME_XY, fence).allows(route)
    assert route[[0, -1], :2] == pytest.approx(np.array([HOME_XY] * 2), abs=0.02)
    assert set(route[:, 2]) == {10}
    assert (route[1:, 3] >= 1).all()
    assert sorted(facts["ranks"]) == [1, 2, 3, 4, 5]
    assert route[route[:, 3] == 5, :2] == pytest.approx(
        np.array(PEAKS)[np.array(facts["ranks"]) - 1], abs=1.5
    )
    assert (allowed - (fence - WALL - POND)).area < 0.01
    assert allowed.buffer(-1.5).covers(shapely.LineString(route[:, :2]))
    assert (items, facts["fence_zones_left_out"]) == (13, 0)


def test_across_the_antimeridian_the_route_holds_and_no_fence_goes_round_the_earth(tmp_path):
    frame = LocalFrame(-17.0, 179.99999)
    _, site = place = walled(frame)
    facts = export(tmp_path, place, peaked(site))["exports"]["revisit.plan"]
    assert Airspace(site, HOME_XY).allows(route_of(tmp_path, frame))
    assert (len(facts["ranks"]), facts["fence_zones_left_out"], fence_of(tmp_path, frame)[1]) == (5, 2, 1)


def test_the_order_is_near_the_shortest():
    mission, site = survey()
    peaks = np.random.default_rng(1).uniform(-35, 35, (7, 2))
    tour = plan_tour(mission, Airspace(site, (0, 0)), peaks, None)
    visits = tour.waypoints[1:-1, :2]
    lengths_m = [
        sum(map(math.dist, [(0, 0), *order], [*order, (0, 0)])) for order in itertools.permutations(visits)
    ]
    assert len(visits) >= 6
    assert lengths_m[0] <= 1.05 * min(lengths_m)


def test_a_short_budget_keeps_the_best_spots_and_none_at_all_gives_no_plan(tmp_path):
    place = walled(budget_s=130)
    facts = export(tmp_path / "short", place, peaked(place[1]))["exports"]["revisit.plan"]
    assert 1 in facts["ranks"]
    assert len(facts["ranks"]) < 5
    assert facts["time_s"] <= 130
    facts = export(tmp_path / "none", walled(budget_s=70), peaked(place[1]))["exports"]["revisit.plan"]
    assert "flight.budget_s" in facts["error"]
    assert not (tmp_path / "none" / "revisit.plan").exists()


def test_a_spot_that_the_fence_shuts_off_is_not_visited(tmp_path):
    place = walled()
    summary = export(tmp_path, place, peaked(place[1]), fence=shapely.box(-80, -45, 2, 45))
    assert sorted(summary["exports"]["revisit.plan"]["ranks"]) == [1, 4, 5]


def test_without_a_recorded_home_there_is_no_plan(tmp_path):
    assert "took off" in write_flight(tmp_path, 30)["exports"]["revisit.plan"]["error"]
    assert not (tmp_path / "revisit.plan").exists()


def test_a_fence_too_large_for_px4_keeps_the_zones_by_the_route_and_says_so(tmp_path):
    mission, _ = survey()
    sheds = [shapely.box(x, y, x + 3, y + 1) for x in range(-90, 90, 30) for y in range(-50, 60, 30)]
    field = shapely.box(-100, -60, 100, 60) - shapely.union_all(sheds)
    site = make_site(mission, FRAME, field, field, shapely.union_all(sheds))
    facts = export(tmp_path, (mission, site), peaked(site, [(15, 0)]), home_xy=(-75, 0))["exports"]
    allowed, items = fence_of(tmp_path)
    assert (items, facts["revisit.plan"]["fence_zones_left_out"]) == (64, 9)
    line = shapely.LineString(route_of(tmp_path)[:, :2])
    assert not any(allowed.intersects(shed.centroid) for shed in sheds if shed.distance(line) < 15)


def test_an_outline_too_ragged_for_px4_becomes_a_rectangle_rather_than_no_fence(tmp_path):
    turn = np.linspace(0, 2 * math.pi, 200, endpoint=False)
    star = shapely.Polygon(np.column_stack([np.cos(turn), np.sin(turn)]) * np.resize([[36], [48]], (200, 1)))
    place = survey()
    facts = export(tmp_path, place, peaked(place[1], [(34, 0), (-34, 0)]), home_xy=(0, 0), fence=star)
    allowed, items = fence_of(tmp_path)
    assert (items, facts["exports"]["revisit.plan"]["fence_zones_left_out"]) == (4, 1)
    assert allowed.area < 100**2


def hills(x_m, y_m):
    return 300 + 0.1 * x_m + 12 * np.exp(-((x_m + 10) ** 2 + (y_m - 25) ** 2) / 200)


def hilly(west_m=-100):
    mission, site = walled()
    grid = Grid.covering((west_m, -60, 80, 60), 2.0)
    return mission, replace(site, terrain=Terrain.of(grid, hills(*grid.centres())))


def test_heights_follow_the_ground_between_the_visits_too(tmp_path):
    place = hilly()
    assert len(export(tmp_path, place, peaked(place[1]))["exports"]["revisit.plan"]["ranks"]) == 5
    legs = itertools.pairwise(route_of(tmp_path)[:, :3])
    x_m, y_m, height_m = np.vstack([np.linspace(a, b, 100) for a, b in legs]).T
    assert height_m + hills(*HOME_XY) - hills(x_m, y_m) == pytest.approx(10, abs=0.7)
    assert np.ptp(height_m) > 10


def test_no_plan_crosses_ground_of_unknown_height(tmp_path):
    assert "field.terrain" in export(tmp_path, hilly(-60), 30)["exports"]["revisit.plan"]["error"]
