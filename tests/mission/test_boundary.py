import json
import math
import random
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

from overfly.errors import InputError
from overfly.mission.boundary import read_outlines
from overfly.mission.mission_limits import mission_text
from overfly.mission.site import build_site
from support.drawings import (
    coordinates,
    kml,
    placemark,
    plan,
    poly,
    shapefile_parts,
    waypoints,
    zipped,
    zipped_shapefile,
)
from support.mission import corners, lon_lat, mission, square

FIELD, POND = square(50), square(10, x=20)
KML, PARTS = kml(placemark(FIELD)), shapefile_parts({"north": FIELD})
DEGREES = shapefile_parts({"north": FIELD}, 4326)
PIN = "<Placemark><Point><coordinates>8.5,47.4</coordinates></Point></Placemark>"
LOOP = f"<Placemark><LineString>{coordinates(FIELD)}</LineString></Placemark>"
MOWING = [(x, 10 * row) for row in range(6) for x in ((0, 90) if row % 2 else (90, 0))]


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        content = json.dumps(content) if isinstance(content, dict) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def area_m2(path, name=None):
    outlines = read_outlines(path, name)
    return outlines.in_frame(outlines.frame())[0].area


def site_from(**field):
    return build_site(mission(field=field))


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "  \r\n") + "\r\n"


def collection(*features):
    """Each is (properties, polygons)."""
    shapes = [(about, [[lon_lat(ring)] for ring in rings]) for about, rings in features]
    return {
        "type": "FeatureCollection",
        "features": [
            {
                "type": "Feature",
                "properties": about,
                "geometry": {"type": "MultiPolygon", "coordinates": parts},
            }
            for about, parts in shapes
        ],
    }


REAL_FILES = {
    "qgc": "survey-with-fence.plan fence-circle-rally.plan survey-8-corners.plan rally-no-area.plan",
    "kml": "earth-pro-folder.kml campus.kmz multigeometry.kml hole.kml line-only.kml",
    "geojson": "farm-outline.geojson soil-multipolygon.geojson utm-crs.geojson xyz.geojson",
    "shapefile": "fields-sweden.zip fields-brazil.zip",
    "missionplanner": "boundary.poly outline.waypoints survey-legs.waypoints fence.fen",
}


@pytest.mark.parametrize(
    "name", [f"{kind}/{name}" for kind in REAL_FILES for name in REAL_FILES[kind].split()]
)
def test_real_files_give_their_expected_polygons(shared, name):
    path = shared / "user-files" / name
    expected = json.loads((shared / "user-files/expected.json").read_text())[name]
    keys = ("survey_polygons", "fence_polygons", "polygons", "first_polygons")
    wanted = [polygon for key in keys for polygon in expected.get(key, [])]
    wanted += filter(None, [expected.get("waypoints_after_home_as_polygon")])
    if not wanted:
        with pytest.raises(InputError, match="no area"):
            read_outlines(path)
        return
    for number, polygon in enumerate(wanted, 1):
        ((outer, *_),) = read_outlines(path, f"number {number}").polygons
        assert len(outer) - np.array_equal(outer[0], outer[-1]) == polygon["vertices"]
        assert outer[0] == pytest.approx(polygon["first_lon_lat"], abs=1e-7)
        assert area_m2(path, f"number {number}") == pytest.approx(polygon["area_m2"], rel=1e-4)
    for circle in expected.get("fence_circles", []):
        assert 0.99 < area_m2(path, "circle") / (math.pi * circle["radius_m"] ** 2) < 1
    if "total_area_m2" in expected:
        assert len(read_outlines(path, "all").polygons) == expected["polygon_count"]
        assert area_m2(path, "all") <= expected["total_area_m2"] * 1.001

    if name.startswith("geojson"):
        assert area_m2(path) == pytest.approx(expected["total_area_m2"], rel=1e-4)
    elif len(wanted) == 1 + len(expected.get("fence_circles", [])) == 1 or expected.get("survey_polygons"):
        assert area_m2(path) == pytest.approx(wanted[0]["area_m2"], rel=1e-4)
    else:
        with pytest.raises(InputError, match=r"holds \d+ polygons; set field.name .* 1: .* 2: "):
            read_outlines(path)


SAME_FIELD = {
    "a.kml": KML,
    "windows.KML": as_windows_saves(KML),
    "indented.kml": "\n  " + KML.replace(",", " , "),
    "utf16.kml": kml(placemark(FIELD), encoding="UTF-16").encode("utf-16"),
    "old-namespace.kml": KML.replace("www.opengis.net/kml/2.2", "earth.google.com/kml/2.0"),
    "undeclared-prefix.kml": KML.replace("<Document>", '<Document xsi:schemaLocation="kml.xsd">'),
    "with-pin.kml": kml(PIN, placemark(FIELD)),
    "closed-line.kml": kml(LOOP),
    "a.kmz": zipped({"files/icon.png": b"", "Doc.KML": KML, "__MACOSX/._Doc.KML": b"\0\5"}),
    "survey.plan": plan([FIELD], [(square(60), True)]),
    "fence.plan": as_windows_saves(json.dumps(plan(fences=[(FIELD, True)]), indent=1)),
    "a.poly": poly([*FIELD, FIELD[0]]),
    "windows.POLY": as_windows_saves(poly(FIELD).replace(".", ",")),
    "commas.poly": poly(FIELD).replace(" ", ", "),
    "a.fen": poly([(0, 0), *FIELD, FIELD[0]]),
    "a.waypoints": waypoints((22, 0, [(0, 0)]), (16, 0, FIELD)),
    "windows.waypoints": as_windows_saves(waypoints((16, 0, FIELD)).replace(".", ",")),
    "fence.waypoints": waypoints((5001, 4, FIELD)),
    "a.zip": zipped_shapefile(PARTS),
    "no-table.zip": zipped_shapefile(PARTS, without="dbf"),
    "no-prj.zip": zipped_shapefile(DEGREES, without="prj"),
    "mac.ZIP": zipped(
        {f"farm/F.{suffix.upper()}": data for suffix, data in PARTS.items()}
        | {"__MACOSX/farm/._F.SHP": b"\0\5", "farm/.DS_Store": b""}
    ),
}


@pytest.mark.parametrize("name", SAME_FIELD)
def test_every_format_gives_the_same_field(write, name):
    site = site_from(boundary=write(name, SAME_FIELD[name]))
    assert site.field.area == pytest.approx(10_000, abs=0.1)
    assert (site.frame.lat_deg, site.frame.lon_deg) == pytest.approx((47.4, 8.5), abs=1e-6)


def test_a_bare_shapefile_finds_its_parts_and_tells_what_it_assumes(write):
    assert "no .prj" in read_outlines(write("f.shp", DEGREES["shp"])).notes[0]
    write("F.PRJ", PARTS["prj"])
    write("f.DBF", PARTS["dbf"])
    assert area_m2(write("f.shp", PARTS["shp"]), "north") == pytest.approx(10_000)


def test_a_deleted_record_is_not_a_field(write):
    parts = shapefile_parts({"old": POND, "new": FIELD})
    parts["dbf"] = parts["dbf"].replace(b" old", b"*old")
    assert area_m2(write("a.zip", zipped_shapefile(parts))) == pytest.approx(10_000)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.kml", kml(placemark(POND), placemark(FIELD, "Süd"), encoding="windows-1252").encode("cp1252")),
        ("b.kml", kml(placemark(POND), placemark(FIELD, " su\u0308d\n"))),
        (
            "a.zip",
            zipped_shapefile(shapefile_parts({"a": POND, "Süd": FIELD}, 32632, "cp850") | {"cpg": b"850"}),
        ),
    ],
    ids=["declared", "decomposed", "code page"],
)
def test_a_name_is_found_in_any_encoding(write, name, content):
    assert area_m2(write(name, content), "Süd") == pytest.approx(10_000)


FARM = collection(
    ({"Name": "east", "id": 7.0, "crop": "rye"}, [square(5)]),
    ({"Name": "east", "id": 8, "crop": "rye"}, [square(10, x=100)]),
    ({"Name": "1", "id": 9, "crop": "oats"}, [square(15, x=200), square(20, x=300)]),
    (None, [square(25, x=400)]),
)


@pytest.mark.parametrize(
    ("name", "wanted_m2"),
    [
        (None, 5500),
        ("all", 5500),
        ("2", 400),
        ("number 1", 100),
        ("4", 1600),
        ("5", 2500),
        ("ID = 7", 100),
        ("oats", 2500),
        ("name=1", 2500),
    ],
)
def test_a_name_a_number_or_an_attribute_picks(write, name, wanted_m2):
    assert site_from(boundary=write("a.geojson", FARM), name=name).field.area == pytest.approx(
        wanted_m2, abs=1
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("east", r"fits 2 .* 1: 'east' \(0.01 ha\), 2: 'east'"),
        ("1", "fits 3"),
        ("rye", "fits 2"),
        ("0", "no polygon '0'"),
    ],
)
def test_a_doubtful_name_is_never_guessed(write, name, words):
    with pytest.raises(InputError, match=words):
        read_outlines(write("a.geojson", FARM), name)


def test_a_long_list_is_cut_and_its_names_stay_text(write):
    farm = collection(*[({"name": "\x1b[2J\n" + "x" * 999}, [square(5, x=5000 * n)]) for n in range(40)])
    with pytest.raises(InputError, match=r"spans 195 km; .* 12: .* and 28 more") as refusal:
        area_m2(write("a.geojson", farm))
    assert str(refusal.value).isprintable()
    assert len(str(refusal.value)) < 1100


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.plan", plan([FIELD], [(POND, False), (square(10, x=80), False)])),
        ("b.plan", plan([FIELD], [(POND, False)], structures=[square(10, x=80)])),
        ("a.waypoints", waypoints((5001, 4, FIELD), (5002, 4, POND), (5002, 4, square(10, x=80)))),
    ],
    ids=["exclusions", "structure", "waypoints"],
)
def test_exclusions_in_a_plan_are_kept_out_of_under_either_key(write, name, content):
    path = write(name, content)
    for field in ({"boundary": path}, {"boundary": corners(FIELD), "keep_out": path}):
        site = site_from(**field)
        assert (site.field.area, site.keep_out.area) == pytest.approx((9600, 800), abs=0.1)


def test_a_circle_errs_on_the_safe_side(write):
    site = site_from(boundary=write("a.plan", plan(circles=[((0, 0), 80, True), ((0, 0), 20, False)])))
    assert np.hypot(*site.field.exterior.xy).max() < 80.01
    assert 20 < site.keep_out.boundary.distance(site.keep_out.centroid) < 20.1


def test_one_file_can_hold_the_field_and_its_obstacles(write):
    path = write("a.kml", kml(placemark(FIELD, "field", hole=square(5, x=-20)), placemark(POND, "pond")))
    assert "obstacles only if field.keep_out" in read_outlines(path, "field").notes[0]
    assert site_from(boundary=path, name="field", keep_out=path).keep_out.area == pytest.approx(500, abs=0.1)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("pin.kml", kml(placemark(POND), PIN), "points or lines"),
        ("wire.kml", kml(placemark(POND), LOOP), "points or lines"),
        ("link.kml", kml(placemark(POND), "<NetworkLink/>"), "points or lines"),
        ("cut.kml", kml(placemark(POND), placemark(FIELD)).rpartition("<Polygon>")[0], "not KML"),
        ("cut.waypoints", waypoints((5002, 4, POND), (5002, 4, POND[:3])), "corners missing"),
        ("a.plan", plan([POND]), "no exclusion zone"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_no_obstacle_is_dropped(write, name, content, words):
    with pytest.raises(InputError, match=words):
        site_from(boundary=corners(FIELD), keep_out=write(name, content))


BAD = {
    "pin.kml": (kml(PIN), "no area, only points"),
    "empty.kml": ("", "not KML|empty"),
    "commas.kml": (KML.replace("8.", "8,").replace("47.", "47,"), "decimal points"),
    "undeclared.kml": (kml(placemark(FIELD, "Süd")).encode("cp1252"), "encoding"),
    "entities.kml": (KML.replace("<kml", '<!DOCTYPE kml [<!ENTITY a "b">]><kml'), "XML entities"),
    "busy.kml": (kml("<a/>" * 200_000), "200,000 XML elements"),
    "text.kmz": (KML, "not a whole zip"),
    "photos.zip": (zipped({"a.jpg": b""}), "no .shp or .kml"),
    "many.zip": (zipped({str(n): b"" for n in range(1001)}), "1,000 files"),
    "large.kmz": (zipped({"doc.kml": bytes(16_000_001)}), "unpacks to more than the limit of 16 MB"),
    "metres.zip": (zipped_shapefile(PARTS, without="prj"), "no .prj"),
    "cut.shp": (DEGREES["shp"][:100], "damaged"),
    "zones.plan": (plan(fences=[(POND, False)]), "only exclusion zones"),
    "two.plan": (plan([FIELD, POND]), "1: 'survey' .* 2: 'survey'"),
    "covered.plan": (plan([POND], [(FIELD, False)]), "cover the whole field"),
    "circle.plan": (plan([FIELD], circles=[((0, 0), -5, False)]), "radius -5"),
    "other.plan": ({"type": "Polygon"}, "not laid out"),
    "route.waypoints": (waypoints((16, 0, MOWING)), "a route, not an outline"),
    "doubtful.poly": ("47,4,8,5\n", "line 1 should be a latitude and a longitude"),
    "wide.poly": (poly(FIELD).encode("utf-16"), "not UTF-8"),
    "fine.poly": ("47.4 8.5\n" * 50_001, "50,000 corners"),
    "deep.geojson": ("[" * 100_000, "not laid out|not JSON"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_in_one_line(write, name):
    with pytest.raises(InputError, match=BAD[name][1]) as refusal:
        area_m2(write(name, BAD[name][0]))
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("suffix", ["geojson", "kml", "zip", "shp", "plan", "poly"])
def test_a_huge_file_is_refused_unread(tmp_path, suffix):
    with (tmp_path / f"a.{suffix}").open("wb") as file:
        file.truncate(10**9)
    with pytest.raises(InputError, match="limit of 16 MB"):
        read_outlines(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("name", ["a.kml", "a.kmz", "survey.plan", "a.poly", "fence.waypoints", "shp", "dbf"])
def test_a_damaged_file_gives_a_field_or_a_message(write, name):
    draw, content = random.Random(0), PARTS.get(name) or write(name, SAME_FIELD[name]).read_bytes()
    refused = 60
    for _ in range(60):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content))] = draw.choice(b"\0\xff\x7f-e9, ")
        path = (
            write("a.zip", zipped_shapefile(PARTS | {name: damaged}))
            if name in PARTS
            else write(name, damaged)
        )
        with suppress(InputError):
            assert area_m2(path) > 0
            refused -= 1
    assert refused > 0


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ({"boundary": "C:\\farm\\a.kml"}, "Windows drive"),
        ({"boundary": corners(FIELD), "name": "north"}, "remove name"),
        ({"keep_out": "autopilot"}, "always kept out of"),
        ({"home": {"lat": "47", "39": None, "lon": "8"}}, "point, not a comma"),
    ],
)
def test_a_mistaken_key_is_named(field, words):
    with pytest.raises(InputError, match=words):
        mission(field=field)


def test_backslashes_part_folders(write, tmp_path):
    write("a.kml", KML)
    assert site_from(boundary=f"{tmp_path}\\a.kml").field.area == pytest.approx(10_000)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#" * 500_001, "limit of 0.5 MB"),
        ("a: " + "[" * 2000, "20 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "50,000 values",
        ),
        ('field:\n  boundary: "farm\\south.kml"\n', "single quotes"),
        ("field:\n  name: #3\n", "begins a comment"),
    ],
    ids=["bytes", "depth", "aliases", "backslash", "hash"],
)
def test_a_mission_file_has_limits(write, text, words):
    with pytest.raises(InputError, match=words):
        mission_text(write("mission.yaml", text))


def test_readers_are_imported_only_when_used():
    code = "import sys, overfly.mission.site; print({'lxml', 'shapefile', 'rasterio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
