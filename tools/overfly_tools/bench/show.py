"""A campaign's results as a table for the terminal, and as curves in one self-contained SVG file."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from overfly.text import printable
from overfly_tools.bench.campaign import Benchmark, Metric, Scenario

COLOURS = ("#1560d0", "#7d8790", "#b8860b", "#8c1230", "#1b8a5a", "#8a4fc7", "#e0620d", "#0f9bb0", "#17212b")
WIDTH, HEIGHT = 760, 330  # of one panel
LEFT, RIGHT, TOP, BOTTOM = 60, 540, 40, 280  # of its plot


class Line(NamedTuple):
    label: str
    across: Any
    mean: Any
    half: Any  # the width of its band
    dashed: bool = False  # in the colour of the line before, of which it is a variant


def table(benchmark: Benchmark, results: dict[str, Any]) -> str:
    parts = [_table(benchmark, scenario, results) for scenario in benchmark.scenarios]
    key = "± is the 95% interval of the mean. Differences are paired, mission by mission."
    return "\n\n".join([*parts, "\n".join([key, *benchmark.notes])])


def _table(benchmark: Benchmark, scenario: Scenario, results: dict[str, Any]) -> str:
    published = results["published"].get(scenario.name, {})
    rows = results["summary"][scenario.name] | {f"published {name}": row for name, row in published.items()}
    first = scenario.metrics[0]
    columns = [["planner", *map(printable, rows)]]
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
    return "\n".join([printable(_title(benchmark, scenario)), *aligned(list(zip(*columns, strict=True)))])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Names to the left, and figures to the right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]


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


def curves_svg(benchmark: Benchmark, results: dict[str, Any]) -> str:
    """A panel for each scenario: the mean over missions, in a band that is its 95% interval."""
    panels = []
    for scenario in benchmark.scenarios:
        scale, lines = scenario.curve.scale, []
        for label, row in results["summary"][scenario.name].items():
            mean, half = (scale * np.array(row["curve"][key] or 0) for key in ("mean", "ci95"))
            lines.append(Line(label, row["curve"]["spent"], mean, half, dashed="minus_first_reward" in row))
        title = _title(benchmark, scenario)
        panels.append(panel(title, benchmark.spent, scenario.curve.heading, scenario.budget, lines))
    return sheet(panels)


def sheet(panels: Sequence[str]) -> str:
    across = min(len(panels), 2)
    width, height = across * WIDTH, math.ceil(len(panels) / across) * HEIGHT
    placed = [
        f'<g transform="translate({index % across * WIDTH} {index // across * HEIGHT})">\n{one}\n</g>'
        for index, one in enumerate(panels)
    ]
    return document(width, height, placed)


def document(width: int, height: int, parts: Sequence[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" fill="#17212b" '
        'font-family="system-ui, sans-serif" font-size="13">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def panel(
    title: str, below: str, beside: str, most: float, lines: Sequence[Line], *, logarithmic: bool = False
) -> str:
    """`below` and `beside` name the axes. The one below runs to `most`."""
    highest = max(max(line.mean) for line in lines) or 1.0
    first = math.floor(math.log10(max(min(min(line.across) for line in lines), 1)))
    last = max(math.ceil(math.log10(most)), first + 1)

    def x(spent: Any) -> Any:
        if logarithmic:
            return LEFT + (RIGHT - LEFT) * (np.log10(np.maximum(spent, 1)) - first) / (last - first)
        return LEFT + (RIGHT - LEFT) * np.asarray(spent) / most

    def y(value: Any) -> Any:
        return BOTTOM - (BOTTOM - TOP) * np.clip(value / highest, 0, 1)

    parts = [
        text(LEFT, TOP - 16, title, 'font-size="15" font-weight="600"'),
        text((LEFT + RIGHT) / 2, BOTTOM + 38, below, 'text-anchor="middle"'),
        text(-(TOP + BOTTOM) / 2, 18, beside, 'text-anchor="middle" transform="rotate(-90)"'),
    ]
    ticks = [10.0**power for power in range(first, last + 1)] if logarithmic else _ticks(most)
    parts += [text(x(at), BOTTOM + 18, f"{at:.10g}", 'text-anchor="middle"') for at in ticks]
    for at in _ticks(highest):
        parts.append(f'<path d="M{LEFT} {y(at):.1f}H{RIGHT}" stroke="#dfe3e6"/>')
        parts.append(text(LEFT - 8, y(at) + 4, f"{at:g}", 'text-anchor="end"'))

    colour = -1
    for row, (label, spent, means, half, dashed) in enumerate(lines):
        colour += not dashed
        ink, across, mean = COLOURS[colour % len(COLOURS)], x(spent), np.asarray(means)
        pen = f'fill="none" stroke="{ink}" stroke-width="2" stroke-dasharray="{"5 3" if dashed else "none"}"'
        band = f"{_points(across, y(mean + half))} {_points(across[::-1], y(mean - half)[::-1])}"
        parts += [
            f'<polygon points="{band}" fill="{ink}" opacity="0.1"/>',
            f'<polyline points="{_points(across, y(mean))}" {pen}/>',
            f'<path d="M{RIGHT + 14} {TOP + 19 * row}h22" {pen}/>',
            text(RIGHT + 42, TOP + 19 * row + 4, label if len(label) <= 26 else f"…{label[-25:]}"),
        ]
    return "\n".join(parts)


def _ticks(highest: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10(highest / 6))
    step = next(size * unit for size in (1, 2, 5, 10) if highest / (size * unit) <= 6)
    return [step * index for index in range(int(highest / step + 1e-6) + 1)]


def _points(xs: Any, ys: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(printable(words))}</text>'
