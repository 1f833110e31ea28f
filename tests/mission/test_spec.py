import pytest

from overfly.errors import InputError
from overfly.mission.spec import Mission, load_mission, parse_mission
from support.mission import corners, mission, mission_data, square

CLEAN = """\
field:
  boundary: north.geojson
interest:
  above: 31.5
sensor:
  fov_deg: 60
  pixels: [640, 512]
flight:
  altitude_m: [10, 40]
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "mission.yaml").write_bytes(text.encode())
        return load_mission(tmp_path / "mission.yaml")

    return load


def test_defaults_and_paths_relative_to_the_file(load, tmp_path):
    loaded = load(CLEAN)
    assert loaded.field.boundary == tmp_path / "north.geojson"
    assert (loaded.flight.speed_mps, loaded.flight.budget_s, loaded.planner) == (5, 600, "route")
    assert (loaded.sensor.kind, loaded.sensor.mount, loaded.sensor.rate_hz) == ("scalar", None, 5)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("31.5", '"31.5"').replace("640", "'640'"),
        CLEAN.replace("31.5", "315e-1"),
        CLEAN.replace(" ", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("[10, 40]", "[010, 040]"),
        CLEAN.replace("640", "640.0"),
        CLEAN + "  budget_s:\n",
    ],
)
def test_other_spellings_mean_the_same(load, text):
    assert load(text) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("altitude_m", "altitude", "flight: unknown key 'altitude'; did you mean 'altitude_m'"),
        ("sensor:", "sensors:", "did you mean 'sensor'"),
        ("flight:", "speed_mps: 3\nflight:", "belongs under 'flight:'"),
        ("[10, 40]", "[40, 10]", r"inverted; put the lowest first: \[10, 40\]"),
        ("[10, 40]", "10", "should be two numbers"),
        ("[10, 40]", "[-10, 40]", "greater than or equal to 2"),
        ("31.5", ".nan", "interest.above"),
        ("31.5", "inf", "finite"),
        ("31.5", "yes", "valid number, not 'yes'"),
        ("31.5", "31,5", "valid number, not '31,5'"),
        ("31.5", "31.5\n  above: 3", "line 5: 'above' is given twice"),
        ("31.5", "31.5\n  below: 3", "exactly one"),
        ("above: 31.5", "highest_percent: 0", "greater than 0"),
        ("above: 31.5", "above:31.5", "space after each colon"),
        ("above: 31.5", "classes: [weed]", "set sensor.kind: segmentation"),
        ("  above: 31.5\n", "", "interest is missing"),
        ("  fov_deg: 60\n", "", "sensor.fov_deg is missing"),
        ("  fov_deg", "\tfov_deg", "line 6"),
        ("60", "60\n  kind: segmentation", "needs a model"),
        ("60", "60\n  mount: gimble", "'gimbal' or 'fixed'"),
        ("north.geojson", "[[47, 8], [47, 9], [48, 9]]", "write each corner as"),
        ("north.geojson", "[{lat: 1, lon: 2}, {lat: 2, lon: 2}]", "three corners"),
        ("north.geojson", "[{lat: 1, lon: 2}, {lat: 2, lon: 2}, {lat: 2}]", "lon is missing"),
        ("north.geojson", "a.geojson\n  home: {lat: 151, lon: -33}", "swapped"),
        (CLEAN, "", "not a mission file"),
    ],
)
def test_a_mistake_is_named_in_one_line(load, old, new, words):
    with pytest.raises(InputError, match=words) as refusal:
        load(CLEAN.replace(old, new))
    assert "\n" not in str(refusal.value)


def test_a_bool_is_not_a_number():
    with pytest.raises(InputError, match="should be a number"):
        parse_mission(mission_data(interest={"above": True}))


@pytest.mark.parametrize("boundary", ["/gone/north.geojson", corners(square(50))])
def test_it_round_trips_without_the_disk(boundary):
    original = mission(field={"boundary": boundary})
    assert Mission.model_validate(original.model_dump(mode="json")) == original
