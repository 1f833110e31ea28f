"""The segmentation networks side by side, and the studies of the thesis's chapter 6.

The studies share their trainings, and each training's figures are saved as it ends. So a run can be resumed,
and a later one can add a study without repeating anything.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from overfly.errors import InputError
from overfly_export.segmenter.bayesian import PLACEMENTS
from overfly_export.segmenter.network import USUAL_PASSES, Shape
from overfly_tools.bench.resuming import require_same, save, saved_run
from overfly_tools.bench.runner import run_jobs
from overfly_tools.bench.segmentation_trial import PASSES, Row, Setup, grounds, rows_of
from overfly_tools.bench.show import aligned

GENERATED, GENERATED_TEST = ("crops:2000-2011",), ("crops:3000-3005",)
USUAL_STUDIES = ("networks", "passes")
SMALL, ONE_PASS = "small", "ERFNet, 1 pass"
COLUMNS = {"calibration_error": "ECE", "auroc": "AUROC", "entropy_auroc": "entropy"}
NOTES = (
    "ECE is the calibration error. AUROC tells wrong pixels by mutual information, and `entropy` by entropy,",
    "which is all that a lone pass of ERFNet or U-Net has.",
    "Times are for 400×400 pixels in float32, in onnxruntime on one core.",
)

Trainings = dict[str, dict[str, Row]]  # [training][samples]


@dataclass(frozen=True)
class Entry:
    shape: Shape
    samples: int  # passes or members

    @property
    def training(self) -> str:
        return " ".join(map(str, asdict(self.shape).values()))


def studies(passes: int, rates: Sequence[float], members: int) -> dict[str, dict[str, Entry]]:
    erfnet, unet = Shape("erfnet", passes=passes), Shape("unet", passes=passes)
    usual, ensemble = min(passes, USUAL_PASSES), Shape("erfnet", members, "standard", passes=1)
    placed = {
        f"{placement}, p = {rate:g}": Entry(Shape("erfnet", 1, placement, rate, passes), passes)
        for rate in rates
        for placement in PLACEMENTS
    }
    plain = {
        f"non-Bayesian, p = {rate:g}": Entry(placed[f"standard, p = {rate:g}"].shape, 1) for rate in rates
    }
    counts = [1, *(count for count in PASSES if count < passes), passes]
    return {
        "networks": {
            SMALL: Entry(Shape(), 1),
            f"ERFNet, {usual} passes": Entry(erfnet, usual),
            ONE_PASS: Entry(erfnet, 1),
            f"U-Net, {usual} passes": Entry(unet, usual),
            "U-Net, 1 pass": Entry(unet, 1),
        },
        "placement": plain | placed,
        "passes": {f"ERFNet, T = {count}": Entry(erfnet, count) for count in counts},
        "ensemble": {
            f"{count} ERFNet{'s' * (count > 1)}": Entry(ensemble, count) for count in range(1, members + 1)
        },
    }


def bench_segmentation(
    setup: Setup,
    names: Sequence[str],
    rates: Sequence[float],
    members: int,
    path: Path | None = None,
    *,
    resume: bool = False,
    jobs: int | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """The JSON document. It is written to `path` after each training, and `resume` goes on from there."""
    known = studies(setup.passes, rates, members)
    for name in set(names) - {*known, "all"}:
        raise InputError(f"there is no study {name!r}; choose from {', '.join(known)} or all")
    if not all(number > 0 for number in (setup.minutes, *rates)):
        raise InputError("nan is no amount; give --minutes and --dropout a number")
    chosen = {name: study for name, study in known.items() if name in names or "all" in names}
    trainings = _earlier(path, setup) if resume else {}
    grounds(setup)
    entries = [entry for study in chosen.values() for entry in study.values()]
    left = {entry.training: entry.shape for entry in entries if entry.training not in trainings}
    timed = {entry.shape for entry in known["networks"].values()}
    work = [partial(rows_of, setup, shape, shape in timed) for shape in left.values()]
    on_progress(0, len(left))
    for done, (training, rows) in enumerate(zip(left, run_jobs(work, jobs=jobs), strict=True), 1):
        trainings[training] = rows
        save(path, _document(setup, chosen, trainings))
        on_progress(done, len(left))
    return save(path, _document(setup, chosen, trainings))


def table(document: dict[str, Any]) -> str:
    setup = document["setup"]
    tested = ", ".join(setup["test"]) or "the southern third, which was cut off first"
    lines = [
        f"Each trained for {setup['minutes']:g} CPU minutes on {', '.join(setup['scenes'])}.",
        f"Tested on {tested}.",
    ]
    for study, rows in document["studies"].items():
        classes = list(next(iter(rows.values()))["iou"])
        cells = [[study, "mIoU", *classes, *COLUMNS.values(), "ms", "steps"]]
        for name, row in rows.items():
            shares = [row["miou"], *row["iou"].values(), *(row[key] for key in COLUMNS)]
            cells.append([name, *map(_shown, shares), _shown(row["frame_ms"], 1), str(row["steps"])])
        lines += ["", *aligned(cells)]
    if found := document["small_against_erfnet"]:
        lines += [
            "",
            f"The small network against ERFNet: mIoU {_shown(found['miou'], sign='+')}, "
            f"AUROC {_shown(found['auroc'], sign='+')}, and {found['speedup']:.0f} times as fast.",
        ]
    return "\n".join([*lines, "", *NOTES])


def _shown(number: float | None, places: int = 3, sign: str = "") -> str:
    return "-" if number is None else f"{number:{sign}.{places}f}"


def _document(setup: Setup, chosen: dict[str, dict[str, Entry]], trainings: Trainings) -> dict[str, Any]:
    whole = {
        study: {name: trainings[entry.training][str(entry.samples)] for name, entry in entries.items()}
        for study, entries in chosen.items()
        if all(entry.training in trainings for entry in entries.values())
    }
    against = _against(whole["networks"], min(setup.passes, USUAL_PASSES)) if "networks" in whole else None
    about = {"benchmark": "segmentation", "setup": asdict(setup)}
    return about | {"studies": whole, "small_against_erfnet": against, "trainings": trainings}


def _against(rows: dict[str, Row], passes: int) -> dict[str, float | None]:
    """ERFNet is given the faster of its passes in one graph, and one after another."""
    small, erfnet = rows[SMALL], rows[f"ERFNet, {passes} passes"]
    erfnet_ms = min(passes * rows[ONE_PASS]["frame_ms"], erfnet["frame_ms"] or float("inf"))
    gaps = {
        key: None if None in (small[key], erfnet[key]) else small[key] - erfnet[key]
        for key in ("miou", "auroc")
    }
    return gaps | {"speedup": erfnet_ms / small["frame_ms"]}


def _earlier(path: Path | None, setup: Setup) -> Trainings:
    with saved_run(path, "segmentation benchmark") as document:
        saved_setup, trainings = Setup(**document["setup"]), dict(document["trainings"])
    require_same(path, asdict(saved_setup), asdict(setup))
    return trainings
