"""What a reader of the manual brings to it, in small: files, an aircraft, a pilot and someone to label."""

import _thread
import json
import socket
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import cv2
import numpy as np
import pytest
import shapely
import yaml
from affine import Affine
from PIL import Image
from threadpoolctl import threadpool_limits

from overfly.autopilot.items import FENCE
from overfly.autopilot.vehicle import Mode
from overfly.autopilot.wire import mavlink
from overfly_hil.autopilot import BuiltinAutopilot, serve
from overfly_hil.faults.injection import fence_items
from overfly_tools import api
from overfly_tools.cli import run
from support.drawings import kml, placemark
from support.mission import FRAME, corners, lon_lat, mission_data, square, write_json, write_raster
from support.rig import Aircraft, wired
from support.scenes import patchwork, write_world

WEEDS_M2 = 1000
SMALL_CAMERA = {"fov_deg": 60, "pixels": [80, 64], "rate_hz": 2}
MISSION = mission_data(
    field={"boundary": corners(square(20))},
    sensor=SMALL_CAMERA,
    flight={"altitude_m": [10, 20], "budget_s": 130},
)
FOR_LABELS = {
    "interest": {"labels": True},
    "sensor": SMALL_CAMERA | {"kind": "segmentation", "model": "weeds", "pixels": [160, 128]},
}


def write_mission(path, **sections):
    path.write_text(yaml.safe_dump(MISSION | sections))


def write_plan(path):
    survey = {"complexItemType": "survey", "polygon": [[lat, lon] for lon, lat in lon_lat(square(20))[:-1]]}
    write_json(path, {"fileType": "Plan", "mission": {"items": [survey]}})


def write_farm(path):
    path.write_text(kml(placemark(square(20), "north"), placemark(square(20, 99), "south")))


def write_photos(folder):
    for kind, pixels in zip(("images", "masks"), patchwork(), strict=True):
        (folder / kind).mkdir(parents=True)
        Image.fromarray(np.tile(pixels, (2, 2, 1)[: pixels.ndim])).save(folder / kind / "a.png")


def write_other_scene(path):
    write_world(path, *(pixels[::-1, 100:] for pixels in patchwork()))


def fields_file(array, side):
    return lambda path: np.savez(
        path, **{array: np.broadcast_to(np.arange(side) > side / 2, (1, side, side))}
    )


def write_outline(path):
    write_json(path, {"type": "Polygon", "coordinates": [lon_lat(square(20))]})


def write_world_raster(path):
    write_raster(path, np.arange(1600.0).reshape(40, 40), Affine(1, 0, -20, 0, -1, 20), FRAME.crs)


def write_scene(path):
    write_world(path, *(pixels[:, 100:] for pixels in patchwork()))  # square, as `bench ch5` flies it


def fly_scalar(path):
    write_world_raster(Path("field.tif"))
    api.simulate(api.parse_mission(MISSION), api.load_world("field.tif"), path)


def fly_colour(path):
    sensor = SMALL_CAMERA | {"kind": "segmentation", "model": "weeds"}
    mission = MISSION | {"field": {}, "sensor": sensor, "interest": {"classes": ["weed"]}}
    api.simulate(api.parse_mission(mission), api.SceneWorld(api.generate_crops(0, WEEDS_M2)), path)


def draw_masks(folder):
    """What a person does in Labelme."""
    for picture in folder.glob("*.jpg"):
        with Image.open(picture) as image:
            size = {"imageWidth": image.width, "imageHeight": image.height}
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[left, 5], [left + 30, 55]]}
            for label, left in (("soil", 5), ("weed", 45))
        ]
        write_json(picture.with_suffix(".json"), {"imagePath": picture.name, "shapes": shapes, **size})


def fly_and_label(path):
    fly_colour(path)
    assert run(["label", str(path), "--export", "drawn", "--count", "2"]) == 0
    draw_masks(Path("drawn"))
    assert run(["label", str(path), "--import", "drawn", "--source", "model"]) == 0


# Each is made when a command first names it, unless an earlier command has made it.
BROUGHT = {
    **dict.fromkeys(("mission.yaml", "MISSION"), write_mission),
    "field.geojson": write_outline,
    "field.plan": write_plan,
    "farm.kml": write_farm,
    "photos": write_photos,
    "flights/001": fly_scalar,
    "ch4_fields.npz": fields_file("split", 15),
    "catnipp_benchmark.npz": fields_file("fields", 30),
    "waterberry_tylcv.npz": fields_file("fields", 31),
    **dict.fromkeys(("field.tif", "thermal.tif", "RASTER"), write_world_raster),
    **dict.fromkeys(("labels/", "north-field", "south-field", "new-site", "town", "coast"), write_scene),
    **dict.fromkeys(("island", "OTHER"), write_other_scene),
    **dict.fromkeys(("beet", "WORLD"), lambda path: write_world(path, *upright())),
}


def upright():
    """With every class in the north and in the southern third."""
    return [np.concatenate([pixels] * 3) for pixels in patchwork()]


def edit_mission(name, **sections):
    path = Path(name)
    mission = yaml.safe_load(path.read_text(encoding="utf-8"))
    for section, keys in sections.items():
        mission[section] |= keys
    path.write_text(yaml.safe_dump(mission))
    return mission


def plug_in_a_camera(mission):
    """A video that pans over a crop."""
    width, height = edit_mission(mission, sensor={"source": "film.avi", "mount": "gimbal"})["sensor"][
        "pixels"
    ]
    crop = api.generate_crops(0, WEEDS_M2).image[..., ::-1]
    writer = cv2.VideoWriter("film.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (width, height))
    for top in range(0, 200, 5):
        writer.write(np.ascontiguousarray(crop[top : top + height, 100 : 100 + width]))
    writer.release()


class Piloted(Aircraft):
    """It has a fence, and a pilot who starts when overfly is ready, and stops the service after a flight."""

    def __init__(self):
        super().__init__()
        fence = fence_items(shapely.box(-90, -90, 90, 90))
        self._send(mavlink.MAVLink_mission_count_message(1, 1, len(fence), FENCE))
        for number, item in enumerate(fence):
            self._send(mavlink.MAVLink_mission_item_int_message(1, 1, number, *item, FENCE))

    def receive(self, data):
        before = len(self.heard)
        super().receive(data)
        told = " ".join(getattr(message, "text", "") for message in self.heard[before:])
        if "is saved" in told:
            _thread.interrupt_main()
        elif "arm and select Mission" in told:
            for command, *values in (
                (mavlink.MAV_CMD_DO_SET_MODE, 1, *Mode.MISSION.value),
                (mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1, 0, 0),
            ):
                self._send(mavlink.MAVLink_command_long_message(1, 1, command, 0, *values, 0, 0, 0, 0))

    def _send(self, message):
        BuiltinAutopilot.receive(self, message.pack(mavlink.MAVLink(None, 255, 190)))
        self.ground_output()


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def link_like(url, aircraft):
    """A URL of the same kind that leads to `aircraft`: a pty for a serial port, and otherwise loopback."""
    if url.startswith("/dev/"):
        with wired(aircraft, speed=20) as ours:
            yield ours
    else:
        with serve(aircraft, ours := f"udpin:127.0.0.1:{free_port()}", speed=20):
            yield ours


@contextmanager
def cluster():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        threadpool_limits(1),
        distributed.LocalCluster(1, processes=False, protocol="tcp", **loopback) as local,
    ):
        yield local.scheduler_address


def answer_and_stop(url):
    """What a person does on the labelling page: some answers, and then Ctrl-C."""

    def ask(name, body=None):
        request = Request(
            url + name, body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    try:
        while "reading" in (state := ask("state")):
            time.sleep(0.05)
        for label in state["classes"] * 3:
            state = ask("move", {"turn": state["turn"], "action": "answer", "label": label})
    finally:
        _thread.interrupt_main()
