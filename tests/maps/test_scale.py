from overfly_tools.bench.scale import fly, targets


def test_each_target_is_judged_on_its_own():
    small = {"flight_s": 350, "frame_ms": 1, "replan_ms": 10, "whole_s": 5, "memory_mb": 300}
    large = {"flight_s": 350, "frame_ms": 1.6, "replan_ms": 29, "whole_s": 20, "memory_mb": 501}
    assert [row["met"] for row in targets(small, large)] == [None, False, True, True, False]


def test_a_flight_gives_every_figure():
    figures = fly(15, "scalar", 0)
    assert figures["cells"] == 225
    assert all(row["large"] > 0 for row in targets(figures, figures))
