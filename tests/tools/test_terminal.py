from overfly_tools.cli.terminal import print_result
from overfly_tools.report.words import clock
from support.exports import export, peaked, walled


def test_a_file_that_could_not_be_written_is_named_with_its_cause(tmp_path, capsys):
    place = walled(budget_s=70)
    print_result(export(tmp_path, place, peaked(place[1])))
    assert "revisit.plan was not written: no hot spot can be reached" in capsys.readouterr().err


def test_long_times_have_hours():
    assert [clock(s) for s in (-61, 3599.4, 3599.6, 344_416)] == ["−1:01", "59:59", "1:00:00", "95:40:16"]
