"""A campaign's results as a table for the terminal, and as curves in one self-contained SVG file."""

import math
from html import escape
from typing import Any

import numpy as np

from overfly_tools.bench.campaign import Benchmark, Metric, Scenario

COLOURS = ("#1560d0", "#7d8790", "#b8860b", "#8c1230", "#1b8a5a", "#8a4fc7", "#e0620d", "#0f9bb0", "#17212b")
WIDTH, HEIGHT = 760, 330  # of one panel
LEFT, RIGHT, TOP, BOTTOM = 60, 540, 40, 280  # of its plot


def table(benchmark: Benchmark, results: dict[str, Any]) -> str:
    parts = [_table(benchmark, scenario, results) for scenario in benchmark.scenarios]
    key = "± is the 95% interval of the mean. Differences are paired, mission by mission."
    return "\n\n".join([*parts, "\n".join([key, *benchmark.notes])])


def _table(benchmark: Benchmark, scenario: Scenario, results: dict[str, Any]) -> str:
    published = results["published"].get(scenario.name, {})
    rows = results["summary"][scenario.name] | {f"published {name}": row for name, row in published.items()}
    first = scenario.metrics[0]
    columns = [["planner", *map(_printable, rows)]]
    for metric in scenario.metrics:
        columns.append([metric.heading, *(_cell(row, metric) for row in rows.values())])
    others = {
        "minus_greedy": "greedy",
        "minus_first_reward": results["rewards"][0],
        "minus_shipped": "shipped",
    }
    for key, less in others.items():
        if any(key in row for row in rows.values()):
            cells = [_cell(row.get(key, {}), first, "+") for row in rows.values()]
            columns.append([f"{first.heading} - {less}", *cells])
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]
    return "\n".join([_printable(_title(benchmark, scenario)), *lines])


def _cell(row: dict[str, Any], metric: Metric, sign: str = "") -> str:
    if (figure := row.get(metric.key)) is None:
        return ""
    mean = f"{figure['mean'] * metric.scale:{sign}.{metric.digits}f}"
    timing = metric.key.startswith("cpu_s")
    return (
        mean
        if timing or figure["ci95"] is None
        else f"{mean} ± {figure['ci95'] * metric.scale:.{metric.digits}f}"
    )


def _title(benchmark: Benchmark, scenario: Scenario) -> str:
    count = len(scenario.trials)
    return f"{benchmark.title}, {scenario.name}: {count} mission{'s' * (count > 1)}"


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def curves_svg(benchmark: Benchmark, results: dict[str, Any]) -> str:
    """A panel for each scenario: the mean over missions, in a band that is its 95% interval."""
    across = min(len(benchmark.scenarios), 2)
    width, height = across * WIDTH, math.ceil(len(benchmark.scenarios) / across) * HEIGHT
    panels = [
        f'<g transform="translate({index % across * WIDTH} {index // across * HEIGHT})">\n'
        f"{_panel(benchmark, scenario, results['summary'][scenario.name])}\n</g>"
        for index, scenario in enumerate(benchmark.scenarios)
    ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" fill="#17212b" '
        'font-family="system-ui, sans-serif" font-size="13">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *panels, "</svg>\n"])


def _panel(benchmark: Benchmark, scenario: Scenario, rows: dict[str, Any]) -> str:
    scale = scenario.curve.scale
    highest = scale * max(max(row["curve"]["mean"]) for row in rows.values())

    def x(spent: Any) -> Any:
        return LEFT + (RIGHT - LEFT) * np.asarray(spent) / scenario.budget

    def y(value: Any) -> Any:
        return BOTTOM - (BOTTOM - TOP) * np.clip(value / highest, 0, 1)

    parts = [
        _text(LEFT, TOP - 16, _title(benchmark, scenario), 'font-size="15" font-weight="600"'),
        _text((LEFT + RIGHT) / 2, BOTTOM + 38, benchmark.spent, 'text-anchor="middle"'),
        _text(
            -(TOP + BOTTOM) / 2, 18, scenario.curve.heading, 'text-anchor="middle" transform="rotate(-90)"'
        ),
    ]
    parts += [_text(x(at), BOTTOM + 18, f"{at:g}", 'text-anchor="middle"') for at in _ticks(scenario.budget)]
    for at in _ticks(highest):
        parts.append(f'<path d="M{LEFT} {y(at):.1f}H{RIGHT}" stroke="#dfe3e6"/>')
        parts.append(_text(LEFT - 8, y(at) + 4, f"{at:g}", 'text-anchor="end"'))

    colour = -1
    for line, (label, row) in enumerate(rows.items()):
        dashed = "minus_first_reward" in row  # the planner of the row before, with the other reward
        colour += not dashed
        ink, curve = COLOURS[colour % len(COLOURS)], row["curve"]
        pen = f'fill="none" stroke="{ink}" stroke-width="2" stroke-dasharray="{"5 3" if dashed else "none"}"'
        across, mean, half = (
            x(curve["spent"]),
            scale * np.array(curve["mean"]),
            scale * np.array(curve["ci95"] or 0),
        )
        band = f"{_points(across, y(mean + half))} {_points(across[::-1], y(mean - half)[::-1])}"
        parts += [
            f'<polygon points="{band}" fill="{ink}" opacity="0.1"/>',
            f'<polyline points="{_points(across, y(mean))}" {pen}/>',
            f'<path d="M{RIGHT + 14} {TOP + 19 * line}h22" {pen}/>',
            _text(RIGHT + 42, TOP + 19 * line + 4, label if len(label) <= 26 else f"…{label[-25:]}"),
        ]
    return "\n".join(parts)


def _ticks(highest: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(size * unit for size in (1, 2, 5, 10) if highest / (size * unit) <= 6)
    return [step * index for index in range(int(highest / step + 1e-6) + 1)]


def _points(xs: Any, ys: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(_printable(words))}</text>'
