"""The geometry of the chart of area inspected against time. It is drawn in percent, so it fits any width."""

from typing import Any

_TICK_STEPS_MIN = (0.5, 1, 2, 5, 10, 20, 30, 60, 120)
_MOST_POINTS = 600


def race_chart(simulation: dict[str, Any], flight_time_s: float) -> dict[str, Any] | None:
    runs = {"mower": simulation["lawnmower"], "ours": simulation}
    if not simulation["interesting_m2"] or not simulation["curve"]:
        return None
    span_s = max(flight_time_s, 30, *(run["curve"][-1][0] for run in runs.values() if run["curve"]))
    step_min = next((step for step in _TICK_STEPS_MIN if span_s / 60 / step <= 7), span_s // 300)
    lines = []
    for key, run in runs.items():
        curve = run["curve"][:: 1 + len(run["curve"]) // _MOST_POINTS] + run["curve"][-1:]
        points = " ".join(f"{100 * time_s / span_s:.2f},{100 - 100 * share:.2f}" for time_s, share in curve)
        lines.append({"key": key, "points": points})
    ticks = [step_min * n for n in range(int(span_s / 60 / step_min) + 1)]
    return {"span_s": span_s, "lines": lines, "ticks": {f"{t:g}": round(6000 * t / span_s, 2) for t in ticks}}
