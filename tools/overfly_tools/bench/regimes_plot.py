"""The regimes benchmark as one SVG: a row for each regime, and a dot for each flight against each rival."""

import math
from typing import Any

from overfly_tools.bench.show import COLOURS, document, text

LEFT, RIGHT, TOP, ROW = 190, 730, 64, 24
LEAST, MOST = 0.5, 32.0
TIE = 0.05
LEGEND = {"lawnmower": (COLOURS[0], "against a lawnmower"), "sparse": (COLOURS[6], "against a sparse sample")}


def regimes_svg(results: dict[str, Any]) -> str:
    def x(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * math.log(min(max(ratio, LEAST), MOST) / LEAST, MOST / LEAST)

    bottom = TOP + ROW * len(results)
    parts = [
        text(LEFT, 22, "How many times as fast overfly is", 'font-size="15" font-weight="600"'),
        f'<path d="M{x(1 - TIE):.1f} {TOP}H{x(1 + TIE):.1f}V{bottom}H{x(1 - TIE):.1f}Z" fill="#c9ced3"/>',
        text(
            (LEFT + RIGHT) / 2,
            bottom + 40,
            "The grey band is a tie. Rings are means.",
            'text-anchor="middle"',
        ),
    ]
    for ratio in (2.0**power for power in range(-1, 6)):
        parts.append(f'<path d="M{x(ratio):.1f} {TOP}V{bottom}" stroke="#dfe3e6"/>')
        parts.append(text(x(ratio), bottom + 18, f"{ratio:g}×", 'text-anchor="middle"'))
    for row, name in enumerate(results):
        parts.append(text(LEFT - 12, TOP + ROW * (row + 0.7), name, 'text-anchor="end"'))
        parts.append(f'<path d="M{LEFT} {TOP + ROW * (row + 1)}H{RIGHT}" stroke="#eef0f2"/>')
    for index, (rival, (ink, words)) in enumerate(LEGEND.items()):
        parts.append(f'<circle cx="{LEFT + 5 + 190 * index}" cy="44" r="4" fill="{ink}"/>')
        parts.append(text(LEFT + 15 + 190 * index, 48, words))
        for row, regime in enumerate(results.values()):
            y = TOP + ROW * (row + 0.3 + 0.4 * index)
            parts += [
                f'<circle cx="{x(one[rival]):.1f}" cy="{y:.1f}" r="2.5" fill="{ink}"/>'
                for one in regime["flights"]
            ]
            parts.append(
                f'<circle cx="{x(regime[rival]):.1f}" cy="{y:.1f}" r="5" fill="none" stroke="{ink}"/>'
            )
    return document(RIGHT + 30, bottom + 54, parts)
