"""The files for other tools in a replay, and in the report."""

import re
from pathlib import Path

from overfly_tools.replay import replay
from overfly_tools.report import build_report
from support.exports import route_of, through_gdal
from support.record import write_flight

EXPORTS = {"hotspots.csv", "hotspots.kml", "revisit.plan", "spray-zones.zip", "images/geo.txt"}


def links(page):
    return set(re.findall(r'<a href="([^"]*)"', page))


def test_a_replay_gives_an_old_flight_every_file_and_its_report_links_them(tmp_path):
    summary = replay(Path(__file__).parent / "format-1", tmp_path).summary
    assert summary["exports"].keys() == EXPORTS
    assert len(through_gdal(tmp_path / "spray-zones.zip")[1]) == 1
    assert len(route_of(tmp_path)) == 3
    page = build_report(tmp_path).read_text(encoding="utf-8")
    assert links(page) > EXPORTS
    assert all((tmp_path / link).is_file() for link in links(page))
    assert "visits 1 of 1 hot spot" in page


def test_the_report_says_why_a_file_is_missing(tmp_path):
    write_flight(tmp_path, 30)
    page = build_report(tmp_path).read_text(encoding="utf-8")
    assert EXPORTS - links(page) == {"revisit.plan"}
    assert "Not written: the recording does not say where" in page
