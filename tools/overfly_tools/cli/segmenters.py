"""The work of `train segmenter`, which needs the train extra."""

import sys
import time
from pathlib import Path
from typing import Any

from overfly_export.workers import usable_cores
from overfly_tools.cli.networks import LINE_EVERY_S, require_extra
from overfly_tools.cli.terminal import announcing_compilation

MOST_THREADS = 8  # a batch is too small to share among more


def train(out: Path, shape: dict[str, Any], *, resume: bool, jobs: int | None, **options: Any) -> None:
    began_s = time.monotonic()
    require_extra()
    import torch

    from overfly_export.run import curve_path
    from overfly_export.segmenter.course import Course
    from overfly_export.segmenter.fit import Fit
    from overfly_export.segmenter.train import train as train_course

    torch.set_num_threads(jobs or min(usable_cores(), MOST_THREADS))
    shown_s = None

    def show(fit: Fit) -> None:
        nonlocal shown_s
        if shown_s is None:
            print(f"Learning {', '.join(fit.network.classes)} ({fit.device}).", file=sys.stderr)
        elif fit.done < 1 and time.monotonic() - shown_s < LINE_EVERY_S:
            return
        shown_s = time.monotonic()
        minutes, seconds = divmod(int(shown_s - began_s), 60)
        print(
            f"{minutes:3d}:{seconds:02d}  {fit.done:4.0%}  step {fit.steps}, loss {fit.loss:.3f}",
            file=sys.stderr,
        )

    with announcing_compilation():
        course = Course(shape=shape, **options)
        scores = train_course(course, out, resume=resume, began_s=began_s, on_step=show).scores
    print(
        f"On the ground held back: mIoU {scores['miou']:.3f}, "
        f"calibration error {scores['calibration_error']:.3f}."
    )
    for name, score in scores["iou"].items():
        print(f"  {name:<16} " + ("not met there" if score is None else f"IoU {score:.3f}"))
    print(f"Wrote {out} ({scores['precision']}), its manifest, and the learning curve {curve_path(out)}.")
