"""`board` and `selftest`: what this computer has, and whether overfly works with it."""

import importlib
import re
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from overfly.board import describe, detect, profile_named, this_board
from overfly.board_heat import Heat, read_heat
from overfly.errors import OverflyError

AREA_M2 = 2500
PIXELS = (160, 128)
CAMERA = {"fov_deg": 60, "pixels": PIXELS}
MISSION: dict[str, Any] = {
    "interest": {"highest_percent": 5},
    "sensor": CAMERA,
    "flight": {"altitude_m": [10, 40], "budget_s": 240},
}
# Only rehearsed, which compiles what they need.
OTHERS: list[dict[str, Any]] = [
    {"flight": {"altitude_m": [10, 10], "budget_s": 240}},
    {"sensor": {"kind": "point"}},
    {"sensor": {**CAMERA, "kind": "segmentation", "model": "weeds"}, "interest": {"classes": ["weed"]}},
]
LEAST_INSPECTED = 0.8
VIDEO_WAIT_S = 20


def describe_profile(name: str) -> None:
    print(describe(detect() if name == "detect" else profile_named(name)), end="")


def heat_words(heat: Heat) -> str:
    temperature = "unknown" if heat.temperature_c is None else f"{heat.temperature_c:.0f} °C"
    return f"{temperature}, throttled" if heat.throttled else temperature


def show_board() -> None:
    board = this_board()
    print(f"profile: {board.profile}")
    print(f"asks for: threads {board.threads}, provider {board.provider}, rate_hz {board.rate_hz:g}")
    for name in ("numpy", "cv2", "onnxruntime"):
        module = importlib.import_module(name)
        print(f"{name}: {module.__version__}, in {Path(str(module.__file__)).parent}")
    import cv2

    from overfly.mission.spec_sensor import SHIPPED_SEGMENTER
    from overfly.models.segmenter import load_graph
    from overfly_tools.cli.terminal import provider_line

    print(f"GStreamer: {'yes' if re.search(r'GStreamer: +YES', cv2.getBuildInformation()) else 'no'}")
    print(provider_line(load_graph(SHIPPED_SEGMENTER).provider))  # it must give its stored answer to load
    print(f"temperature: {heat_words(read_heat())}")


def selftest() -> None:
    show_board()
    from overfly.flight.surveyor import Surveyor
    from overfly.mission.spec import parse_mission
    from overfly_hil.generate import generate_world
    from overfly_hil.simulation import simulate
    from overfly_hil.worlds import site_on
    from overfly_tools.cli.terminal import announcing_compilation

    sys.stdout.flush()
    mission, world = parse_mission(MISSION), generate_world(1, AREA_M2)
    with tempfile.TemporaryDirectory() as scratch, announcing_compilation():
        _read_a_video(Path(scratch, "grey.avi"))
        summary = simulate(mission, world, Path(scratch, "flight"))
        if (share := summary["simulation"]["inspected_share"]) < LEAST_INSPECTED:
            raise OverflyError(f"the self-test inspected only {share:.0%} of the hot ground: do not fly this")
        print(f"A simulated survey inspected {share:.0%} of the hot ground.", flush=True)
        for sections in OTHERS:
            Surveyor(parse_mission(MISSION | sections), site_on(mission, world)).warm_up()
    print("The self-test passed.")


def _read_a_video(path: Path) -> None:
    """Through the code that reads a camera, since a board's OpenCV may be years older than pip's."""
    import cv2
    import numpy as np

    from overfly.mission.spec import parse_mission
    from overfly.sensing.capture import open_camera

    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, PIXELS)
    for _ in range(20):
        writer.write(np.full((*PIXELS[::-1], 3), 120, np.uint8))
    writer.release()
    sensor = parse_mission(MISSION | {"sensor": {**CAMERA, "source": str(path)}}).sensor
    with closing(open_camera(sensor, time.monotonic)) as camera:
        until_s = time.monotonic() + VIDEO_WAIT_S
        while not (frame := camera.read(time.monotonic())) and time.monotonic() < until_s:
            time.sleep(0.05)
    if not frame or abs(float(frame.image.mean()) - 120) > 5:
        raise OverflyError(
            f"OpenCV {cv2.__version__} does not read back a video: install another build of it"
        )
