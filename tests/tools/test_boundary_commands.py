import itertools
import socket
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from overfly.autopilot.items import FENCE, Item
from overfly.autopilot.transport import open_transport
from overfly.autopilot.wire import mavlink
from overfly.errors import InputError
from overfly.flight import enquiry
from overfly.flight.fence_field import with_autopilot_fence
from overfly.mission.site import build_site
from overfly.mission.spec import Mission, load_mission
from overfly_hil.autopilot import serve
from overfly_tools.cli.planning import init
from support.drawings import kml, lat_lon, placemark
from support.mission import corners, mission, square
from support.rig import Aircraft, command_line

FROM_AIRCRAFT = {"boundary": "autopilot"}


@pytest.fixture
def overfly(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(enquiry, "SETTLE_S", 0.1)
    return command_line(tmp_path, monkeypatch, capsys)


def items(command, size, points_m):
    return [
        Item(0, command, param1=size, x=round(lat * 1e7), y=round(lon * 1e7))
        for lat, lon in lat_lon(points_m)
    ]


OUTLINE = items(mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_INCLUSION, 4, square(40))
POND = items(mavlink.MAV_CMD_NAV_FENCE_POLYGON_VERTEX_EXCLUSION, 4, square(10, x=40))
MAST = items(mavlink.MAV_CMD_NAV_FENCE_CIRCLE_EXCLUSION, 10, [(0, 15)])
RANGE = items(mavlink.MAV_CMD_NAV_FENCE_CIRCLE_INCLUSION, 35, [(0, 0)])


@contextmanager
def fenced(fence, **options):
    """The built-in autopilot on a loopback port, with this fence uploaded."""
    aircraft, codec = Aircraft(**options), mavlink.MAVLink(None, 255, 190)
    aircraft.advance(10)
    upload = [mavlink.MAVLink_mission_item_int_message(1, 1, n, *item, FENCE) for n, item in enumerate(fence)]
    for message in [mavlink.MAVLink_mission_count_message(1, 1, len(fence), FENCE), *upload]:
        aircraft.receive(message.pack(codec))
        aircraft.advance(aircraft.time_s + 0.1)
    aircraft.heard.clear()
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"udpin:127.0.0.1:{probe.getsockname()[1]}"
    with serve(aircraft, url, speed=10):
        yield url
    assert aircraft.changes() == []


@pytest.mark.parametrize(
    ("fence", "area_m2"),
    [(OUTLINE + POND + MAST, 6400 - 200 - 315), (OUTLINE + RANGE, 3824)],
    ids=["zones", "circle"],
)
def test_the_preflight_list_has_nothing_against_the_fence_that_is_the_field(overfly, fence, area_m2):
    with fenced(fence) as url:
        status, out, _ = overfly(f"check mission.yaml --connect {url}", field=FROM_AIRCRAFT)
    assert status == 0
    assert int(out.split()[1]) == pytest.approx(area_m2, abs=2)
    assert [line.split() for line in out.splitlines() if " fence " in line] == [
        ["ok", "fence", "in", "order"]
    ]


def test_the_fence_is_stored_with_the_mission_and_is_the_same_each_time(overfly):
    asked = mission(field=FROM_AIRCRAFT | {"keep_out": corners(square(5))})
    with fenced(OUTLINE + POND) as url, closing(open_transport(url)) as transport:
        first, second = (with_autopilot_fence(asked, transport) for _ in range(2))
    assert first == second == Mission.model_validate(first.model_dump(mode="json"))
    assert build_site(first).keep_out.area == pytest.approx(500, abs=1)
    assert with_autopilot_fence(first, None) is first


@pytest.mark.parametrize("fence", [[], POND], ids=["none", "exclusion"])
def test_an_aircraft_with_no_fence_is_refused(overfly, fence):
    with fenced(fence) as url:
        status, _, err = overfly(f"check mission.yaml --connect {url}", field=FROM_AIRCRAFT)
    assert status == 1
    assert "no inclusion fence" in err


def test_without_an_aircraft_the_rest_is_checked_and_nothing_is_flown(overfly):
    assert overfly("init autopilot --out new.yaml")[0] == 0
    status, out, _ = overfly("check new.yaml")
    assert status == 0
    assert "add --connect" in out
    assert "lawnmower" not in out
    assert overfly("check mission.yaml", field=FROM_AIRCRAFT | {"keep_out": "gone.kml"})[0] == 2
    status, _, err = overfly("sim new.yaml --world world.tif --out flown")
    assert (status, Path("flown").exists()) == (2, False)
    assert "save the fence as a .plan" in err


def test_init_lists_the_polygons_and_writes_the_one_picked(overfly):
    name = 'LAT: "süd" #1 \\ 🌾'
    Path("farm.kml").write_text(kml(placemark(square(20), "north"), placemark(square(30), name)), "utf-8")
    with pytest.raises(InputError, match=r"set --name .* 1: 'north' \(0.16 ha\)"):
        init(Path("farm.kml"), Path("new.yaml"))
    init(Path("farm.kml"), Path("new.yaml"), name)
    assert load_mission("new.yaml").field.name == name
    _, out, _ = overfly("check new.yaml")
    assert "area: 3600 m2" in out
    assert "note: other shapes in the file: 1" in out


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("CO2", 0, "Ready to fly"),
        ("CH4", 1, "names heard are CO2"),
        (None, 1, "needs sensor.source (the name"),
    ],
)
def test_a_real_point_sensor_must_be_heard_and_needs_no_mount(overfly, monkeypatch, source, status, words):
    monkeypatch.setattr(enquiry, "READING_S", 0.5)
    turns = itertools.cycle([False, True])

    def reading(message):
        if message.get_type() == "ATTITUDE" and next(turns):
            return mavlink.MAVLink_named_value_float_message(0, b"CO2", 410)
        return message

    with fenced(OUTLINE, simulating=False, edit=reading) as url:
        done, out, _ = overfly(
            f"check mission.yaml --connect {url}", sensor={"kind": "point", "source": source}
        )
    assert done == status
    assert words in out
    assert "mount" not in out
