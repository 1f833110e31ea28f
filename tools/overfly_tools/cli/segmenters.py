"""The work of `train segmenter`, which needs the train extra."""

from pathlib import Path
from typing import Any

from overfly.extras import require_extra
from overfly_export.workers import usable_cores
from overfly_tools.cli.progress import ProgressLines
from overfly_tools.cli.terminal import announcing_compilation

MOST_THREADS = 8  # a batch is too small to share among more


def start_torch(jobs: int | None) -> None:
    require_extra("train", "training a network")
    import torch

    torch.set_num_threads(jobs or min(usable_cores(), MOST_THREADS))


def train(out: Path, shape: dict[str, Any], *, resume: bool, jobs: int | None, **options: Any) -> None:
    lines = ProgressLines()
    start_torch(jobs)
    from overfly_export.run import curve_path
    from overfly_export.segmenter.course import Course
    from overfly_export.segmenter.fit import Fit
    from overfly_export.segmenter.train import train as train_course

    def show(fit: Fit) -> None:
        lines.show(
            f"Learning {', '.join(fit.network.classes)} ({fit.device}).",
            f"{fit.done:4.0%}  step {fit.steps}, loss {fit.loss:.3f}",
            important=fit.done >= 1,
        )

    with announcing_compilation():
        course = Course(shape=shape, **options)
        scores = train_course(course, out, resume=resume, began_s=lines.began_s, on_step=show).scores
    print(
        f"On the ground held back: mIoU {scores['miou']:.3f}, "
        f"calibration error {scores['calibration_error']:.3f}."
    )
    for name, score in scores["iou"].items():
        print(f"  {name:<16} " + ("not met there" if score is None else f"IoU {score:.3f}"))
    print(f"Wrote {out} ({scores['precision']}), its manifest, and the learning curve {curve_path(out)}.")
