"""What the learning benchmark's curves come to: paired figures, a table and a picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from overfly.arrays import Floats
from overfly.text import printable
from overfly_tools.bench import show
from overfly_tools.bench.campaign import interval

Curves = dict[str, list[dict[str, Any]]]  # a row for each seed and retraining

AXES = {"images": "labelled images", "pixels": "labelled pixels", "clicks": "clicks"}
NOTES = (
    "mIoU is in points, after the last flight. ± is the 95% interval of the mean, and differences are paired",
    "by seed. Dense labels' clicks are the corners of polygons that would draw them.",
)
RACE_NOTES = (
    "`share` is the images with which a method first reaches coverage's final mIoU, over coverage's, in the",
    "seeds where it does. `of means` is the same for the mean curves. `all along` is the curves' mean gap.",
)


def summary(
    curves: Curves, reference: str, pairs: Sequence[tuple[str, str]], *, races: bool
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for name, rows in curves.items():
        finals = {key: interval(_table(rows, key)[:, -1]) for key in ("miou", *AXES)}
        figures[name] = {"seeds": len(_table(rows, "seed")), **finals}
        if (paired := _paired(rows, curves[reference])) is not None:
            figures[name] |= _against(*paired) | (_race(*paired) if races else {})
    compared = {
        f"{name} - {other}": _against(*paired)["minus_reference"]
        for name, other in pairs
        if (paired := _paired(curves.get(name, []), curves.get(other, [])))
    }
    return {"reference": reference, "summary": figures, "differences": compared}


def images_to_reach(images: Floats, mious: Floats, goal: float) -> float | None:
    """Between two retrainings the curve is taken as straight. Before the first, nothing is known."""
    if mious.max() < goal:
        return None
    first = int(np.argmax(mious >= goal))
    around = slice(max(first - 1, 0), first + 1)
    return float(np.interp(goal, mious[around], images[around]))


def _table(rows: list[dict[str, Any]], key: str) -> Floats:
    """[seed, retraining]."""
    seeds = sorted({row["seed"] for row in rows})
    return np.array([[row[key] for row in rows if row["seed"] == seed] for seed in seeds], float)


def _paired(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> tuple[Floats, Floats] | None:
    """Each is [seed, (images, mIoU), retraining], for the seeds that both have flown."""
    seeds = {row["seed"] for row in ours} & {row["seed"] for row in theirs}

    def curves(rows: list[dict[str, Any]]) -> Floats:
        shared = [row for row in rows if row["seed"] in seeds]
        return np.stack([_table(shared, "images"), _table(shared, "miou")], 1)

    return (curves(ours), curves(theirs)) if seeds else None


def _against(ours: Floats, theirs: Floats) -> dict[str, Any]:
    last, their_last = ours[:, 1, -1], theirs[:, 1, -1]
    return {
        "minus_reference": interval(last - their_last),
        "of_reference": interval(last / np.maximum(their_last, 1e-9)),
    }


def _race(ours: Floats, theirs: Floats) -> dict[str, Any]:
    def share(own: Floats, other: Floats) -> float | None:
        images = images_to_reach(own[0], own[1], other[1, -1])
        return None if images is None else images / max(other[0, -1], 1)

    pairs = list(zip(ours, theirs, strict=True))
    shares = [share(*pair) for pair in pairs]
    reached = np.array([one for one in shares if one is not None])
    gaps = [np.mean(np.interp(other[0], *own) - other[1]) for own, other in pairs]
    return {
        "shares": shares,
        "share": interval(reached) if len(reached) else None,
        "share_of_means": share(ours.mean(axis=0), theirs.mean(axis=0)),
        "all_along": interval(np.array(gaps)),
    }


def table(document: dict[str, Any]) -> str:
    ground, setup, rows = document["ground"], document["setup"], document["summary"]
    races, reference = any("shares" in row for row in rows.values()), document["reference"]
    last = ["all along", "share", "seeds", "of means"] if races else [f"% of {reference}"]
    cells = [["method", *AXES, "mIoU", f"- {reference}", *last]]
    for name, row in rows.items():
        work = [f"{row[key]['mean']:,.0f}" for key in AXES]
        cells.append([name, *work, _cell(row["miou"]), _cell(row.get("minus_reference"), "+")])
        if races:
            shares, of_means = row.get("shares", []), row.get("share_of_means")
            cells[-1] += [
                _cell(row.get("all_along"), "+"),
                _cell(row.get("share"), scale=1, digits=2),
                f"{len(shares) - shares.count(None)} of {len(shares)}",
                "-" if of_means is None else f"{of_means:.2f}",
            ]
        else:
            cells[-1].append(_cell(row.get("of_reference")))
    lines = [
        f"{setup['flights']} flights of {ground['flight_s']} s over {ground['flown']}, which is "
        f"{ground['footprints']} images of {ground['image_px']} pixels square.",
        f"{setup['steps']} steps a retraining. Tested on {ground['tested_on']}.",
        "",
        *show.aligned(cells),
        *(f"{pair}: {_cell(figure, '+')}" for pair, figure in document["differences"].items()),
        "",
        *NOTES,
        *(RACE_NOTES if races else ()),
    ]
    return "\n".join(map(printable, lines))


def _cell(figure: dict[str, Any] | None, sign: str = "", scale: float = 100, digits: int = 1) -> str:
    if figure is None:
        return "-"
    spread = "" if figure["ci95"] is None else f" ± {scale * figure['ci95']:.{digits}f}"
    return f"{scale * figure['mean']:{sign}.{digits}f}{spread}"


def curves_svg(document: dict[str, Any]) -> str:
    """Pixels and clicks differ a thousandfold between methods, so their axes are logarithmic."""
    panels = []
    for key, heading in AXES.items():
        lines = []
        for name, rows in document["curves"].items():
            mious = interval(100 * _table(rows, "miou"))
            lines.append(show.Line(name, _table(rows, key).mean(axis=0), mious["mean"], mious["ci95"] or 0))
        most = max(1.0, *(max(line.across) for line in lines))
        title = f"Flown over {document['ground']['flown']}, tested on {document['ground']['tested_on']}"
        panels.append(show.panel(title, heading, "mIoU (%)", most, lines, logarithmic=key != "images"))
    return show.sheet(panels)
