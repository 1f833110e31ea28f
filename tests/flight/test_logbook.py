import pytest

from overfly.flight.logbook import clear_unflown, next_folder, unfinished_at
from overfly.flight.recorder import Recorder
from overfly.mission.site import build_site
from overfly.sensing.camera import Pose
from support.mission import corners, mission, square


@pytest.fixture
def standing(tmp_path):
    """The recorder of a flight that stands ready. Closing it without `discard` is a power cut."""
    survey = mission(field={"boundary": corners(square(28))})
    recorder = Recorder(tmp_path / "009", survey, build_site(survey), seed=0, threaded=False)
    recorder.note(0.0, "utc", unix_s=1.8e9)
    return recorder


def test_numbers_go_on_from_the_highest(tmp_path):
    assert next_folder(tmp_path / "absent").name == "001"
    for name in ("002", "999", "1000", "1000-replay"):
        (tmp_path / name).mkdir()
    assert next_folder(tmp_path).name == "1001"


def test_a_power_cut_on_the_ground_leaves_no_folder(standing):
    standing.close()
    assert unfinished_at(standing.folder) is None
    clear_unflown(standing.folder)
    assert not standing.folder.exists()


@pytest.mark.parametrize(
    "sign",
    [
        lambda recorder: recorder.note(1.0, "takeoff"),
        lambda recorder: recorder.position(1.0, Pose(0, 0, 0)),
        lambda recorder: (recorder.folder / "previous-mission.plan").touch(),
        lambda recorder: (recorder.folder / "images/000001.jpg").touch(),
        lambda recorder: (recorder.close(), (recorder.folder / "journal.bin").write_bytes(bytes(50_000))),
    ],
)
def test_any_sign_of_a_flight_keeps_the_folder(standing, sign):
    sign(standing)
    standing.close()
    before = sorted(standing.folder.rglob("*"))
    clear_unflown(standing.folder)
    assert sorted(standing.folder.rglob("*")) == before
