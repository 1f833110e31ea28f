"""Calibration files as OpenCV, ROS and Kalibr write them.

All three hold a camera matrix, distortion coefficients and a size, under different names. OpenCV's own reader
takes neither of the others' files, so each is read as a plain tree of text, in which cameras are looked for.
"""

import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml
from pydantic import ValidationError

from overfly.errors import InputError
from overfly.mission.lens import Lens
from overfly.mission.sections import read_text

MOST_BYTES = 250_000
MATRIX = ("cameramatrix", "intrinsics", "k", "mtx")
DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "dist", "d")
MODELS = {
    **dict.fromkeys(("radtan", "plumb_bob", "rational_polynomial", "none"), "radtan"),
    **dict.fromkeys(("equidistant", "equi", "fisheye"), "fisheye"),
}


def read_calibration(path: Path, name: str | None = None, pixels: tuple[int, int] | None = None) -> Lens:
    """`name` picks one of several cameras. `pixels` is the size of the pictures, if not the file's."""
    try:
        lens = _lens(_choose(_tree(path), name), pixels)
        return lens.resized(pixels) if pixels and pixels != lens.pixels else lens
    except ValidationError as failure:
        error = failure.errors()[0]
        problem = error.get("ctx", {}).get("error") or (
            f"{error['loc'][0]} is implausible: it {error['msg'].removeprefix('Input ')}; calibrate again"
        )
        raise InputError(f"{path}: {problem}") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _tree(path: Path) -> Any:
    text = read_text(path, MOST_BYTES)
    try:
        if path.suffix.lower() == ".xml":
            return _from_xml(ElementTree.fromstring(text))
        # OpenCV's first line, `%YAML:1.0`, is not YAML.
        return next(yaml.load_all(re.sub(r"(?m)^%YAML.*", "", text).expandtabs(), yaml.BaseLoader), None)
    except (yaml.YAMLError, ElementTree.ParseError, RecursionError):
        raise ValueError("it is not YAML, JSON or XML, or is cut short; copy the calibration again") from None


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} or (element.text or "").strip()


def _keys(node: Any) -> dict[str, Any]:
    return {key.lower().replace("_", ""): node[key] for key in node} if isinstance(node, dict) else {}


def _first(camera: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((camera[name] for name in names if name in camera), None)


def _choose(tree: Any, name: str | None) -> dict[str, Any]:
    if _first(_keys(tree), MATRIX):
        return _keys(tree)
    nodes = tree if isinstance(tree, dict) else {}
    cameras = {key: _keys(node) for key, node in nodes.items() if _first(_keys(node), MATRIX)}
    if not cameras:
        raise ValueError("it has no camera_matrix or intrinsics; name a file from OpenCV, ROS or Kalibr")
    if name is None and len(cameras) == 1:
        (name,) = cameras
    if name not in cameras:
        topics = {key: _word(camera.get("rostopic")) for key, camera in list(cameras.items())[:12]}
        listed = ", ".join(repr(key[:40]) + (f" ({t!r})" if t else "") for key, t in topics.items())
        raise ValueError(f"it holds the cameras {listed}; choose one with sensor.calibration_camera")
    return cameras[name]


def _word(node: Any) -> str:
    return node.strip('" ')[:60] if isinstance(node, str) else ""


def _numbers(node: Any, what: str) -> list[float]:
    node = node.get("data") if isinstance(node, dict) else node
    rows = node.split() if isinstance(node, str) else node
    try:
        return [float(cell) for row in rows[:20] for cell in (row[:20] if isinstance(row, list) else [row])]
    except (TypeError, ValueError):
        raise ValueError(f"its {what} is missing, or is not numbers; copy the calibration again") from None


def _lens(camera: dict[str, Any], pixels: tuple[int, int] | None) -> Lens:
    if (kind := _word(camera.get("cameramodel")) or "pinhole") != "pinhole":
        raise ValueError(f"the camera model {kind!r} is not supported; calibrate as pinhole-equi or -radtan")
    match _numbers(_first(camera, MATRIX), "camera matrix"):
        case [fx, fy, cx, cy]:
            skew = 0.0
        case [fx, skew, cx, 0, fy, cy, 0, 0, 1]:
            pass
        case _:
            raise ValueError("its camera matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]; write it row by row")
    distortion = _numbers(_first(camera, DISTORTION), "list of distortion coefficients")
    values = {"fx": fx, "fy": fy, "cx": cx, "cy": cy, "skew": skew, "distortion": distortion}
    return Lens.model_validate(
        values | {"pixels": _size(camera, pixels), "model": _model(camera, distortion)}
    )


def _size(camera: dict[str, Any], pixels: tuple[int, int] | None) -> Any:
    sides = [_first(camera, (f"image{side}", side)) for side in ("width", "height")]
    if stated := _first(camera, ("resolution", "imagesize", "dim")) or (all(sides) and sides):
        return _numbers(stated, "picture size")
    if not pixels:
        raise ValueError("it does not say which picture size it is for; give that as sensor.pixels")
    return pixels


def _model(camera: dict[str, Any], distortion: list[float]) -> str:
    if len(distortion) not in (0, 4, 5, 8, 12, 14):
        raise ValueError(f"no lens model has {len(distortion)} distortion coefficients; copy the file again")
    if stated := _word(camera.get("distortionmodel")).lower():
        if stated not in MODELS:
            raise ValueError(f"the distortion model {stated!r} is not supported; use radtan or equidistant")
        return MODELS[stated]
    if flag := _word(camera.get("fisheyemodel")):
        return "radtan" if flag == "0" else "fisheye"
    if len(distortion) == 4:
        raise ValueError(
            "four distortion coefficients may be either model's; add the line distortion_model: fisheye "
            "if cv2.fisheye made them, or else distortion_model: radtan"
        )
    return "radtan"
