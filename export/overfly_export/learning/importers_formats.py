"""The files of Labelme, CVAT and Label Studio, read into drawings.

A file that lacks what its tool always writes raises one of DAMAGE, which the caller words once for all.
"""

import base64
import io
import json
import math
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from overfly_export.learning import importers_shapes as shapes
from overfly_export.learning.importers_shapes import Drawing, Paint

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, expat.ExpatError)


class Unsupported(Exception):
    """The file is whole, but of no use as it is. The message gives the cause and the fix."""


def read_json(data: bytes) -> list[Drawing]:
    document = json.loads(data.decode("utf-8-sig"))
    if isinstance(document, dict) and "shapes" in document:
        return [_labelme(document)]
    tasks = document if isinstance(document, list) else [document]
    if not all(isinstance(task, dict) and "data" in task for task in tasks):
        raise Unsupported("it is neither Labelme's JSON nor Label Studio's; in Label Studio, export as JSON")
    return [drawing for task in tasks for drawing in _label_studio(task)]


def read_cvat(data: bytes) -> list[Drawing]:
    root = _xml(data)
    if root.tag != "annotations" or root.find("track") is not None:
        raise Unsupported("it does not list CVAT's images; export as CVAT for images 1.1")
    drawings = []
    for image in root.findall("image"):
        size = int(image.attrib["width"]), int(image.attrib["height"])
        drawn = [shape for shape in image if shape.tag != "tag"]  # a tag is about the whole image
        drawn.sort(key=lambda shape: int(shape.get("z_order", 0)))
        painted = [(shape.attrib["label"], _cvat_shape(shape, size)) for shape in drawn]
        drawings.append(Drawing(image.attrib["name"], size, painted))
    return drawings


def _xml(data: bytes) -> Element:
    """Entities, which can swell without bound or read other files, need a DOCTYPE; CVAT writes none."""

    def refuse(*_: Any) -> None:
        raise Unsupported("it has a DOCTYPE, which CVAT never writes; export as CVAT for images 1.1")

    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.Parse(data, True)
    return tree.close()


def _no_shape(kind: str) -> Unsupported:
    return Unsupported(f"it has a shape of the kind {kind}; draw that as a polygon, a box or a mask")


def _cvat_shape(shape: Element, size: tuple[int, int]) -> Paint:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    turn_deg = float(shape.get("rotation", 0))
    if draw := {"polygon": shapes.polygon, "polyline": shapes.line, "points": shapes.dots}.get(shape.tag):
        return draw([point.split(",") for point in shape.attrib["points"].split(";")])
    if shape.tag == "box":
        return shapes.box(numbers("xtl", "ytl", "xbr", "ybr"), turn_deg)
    if shape.tag == "ellipse":
        return shapes.ellipse(numbers("cx", "cy"), numbers("rx", "ry"), turn_deg)
    if shape.tag != "mask":
        raise _no_shape(shape.tag)
    left, top, width, height = map(int, numbers("left", "top", "width", "height"))
    if not (0 < width <= size[0] + 1 and 0 < height <= size[1] + 1):
        raise ValueError("a mask is larger than its image")
    runs = [int(length) for length in shape.attrib["rle"].split(",")]
    return shapes.stencil(left, top, partial(shapes.alternating_runs, runs, width, height))


def _labelme(document: dict[str, Any]) -> Drawing:
    size = int(document["imageWidth"]), int(document["imageHeight"])
    painted = [(str(shape["label"]), _labelme_shape(shape, size)) for shape in document["shapes"]]
    return Drawing(str(document["imagePath"]), size, painted)


def _labelme_shape(shape: dict[str, Any], size: tuple[int, int]) -> Paint:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], np.float64)
    if kind in ("polygon", "oriented_rectangle") or (kind == "rectangle" and len(points) == 4):
        return shapes.polygon(points)
    if kind == "rectangle":
        return shapes.box(points)
    if kind == "circle":
        return shapes.ellipse(points[0], [math.dist(points[0], points[1])] * 2)
    if kind in ("line", "linestrip"):
        return shapes.line(points)
    if kind in ("point", "points"):
        return shapes.dots(points)
    if kind != "mask":
        raise _no_shape(kind)
    return shapes.stencil(int(points[0, 0]), int(points[0, 1]), partial(_embedded_png, shape["mask"], size))


def _embedded_png(text: str, size: tuple[int, int]) -> NDArray[np.bool_]:
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as png:
            if png.width > size[0] + 1 or png.height > size[1] + 1:
                raise ValueError("a mask is larger than its image")
            return np.asarray(png.convert("L")) > 0
    except (OSError, Image.DecompressionBombError):
        raise ValueError("a mask is no PNG") from None


def _label_studio(task: dict[str, Any]) -> Iterator[Drawing]:
    """The last annotation that was not cancelled. Drafts and a model's predictions are left out."""
    kept = [annotation for annotation in task.get("annotations", []) if not annotation.get("was_cancelled")]
    results = kept[-1]["result"] if kept else []
    # With a separate <Labels> tag, a region is two results of one id: its shape, and its label.
    labels = {
        result.get("id", index): names[0]
        for index, result in enumerate(results)
        if result["type"].endswith("labels") and (names := result["value"].get(result["type"]))
    }
    for index, result in enumerate(results):
        if result["type"] in ("labels", "choices", "textarea") or result.get("id", index) not in labels:
            continue
        data = task["data"]
        image = task.get("file_upload") or data.get("image") or next(iter(data.values()))
        size = int(result["original_width"]), int(result["original_height"])
        label = result["value"].get(result["type"]) if result["type"].endswith("labels") else None
        name = label[0] if label else labels[result.get("id", index)]
        yield Drawing(str(image), size, [(str(name), _label_studio_shape(result, size))])


def _label_studio_shape(result: dict[str, Any], size: tuple[int, int]) -> Paint:
    kind, value = result["type"].removesuffix("labels"), result["value"]
    percent_px = np.array(size) / 100

    def pixels(*names: str) -> NDArray[np.float64]:
        return np.array([value[name] for name in names], np.float64) * percent_px

    turn_deg = float(value.get("rotation") or 0)
    if kind == "polygon":
        return shapes.polygon(np.array(value["points"], np.float64) * percent_px)
    if kind == "rectangle":
        corner = pixels("x", "y")
        return shapes.box([corner, corner + pixels("width", "height")], turn_deg, pivot=corner)
    if kind == "ellipse":
        return shapes.ellipse(pixels("x", "y"), pixels("radiusX", "radiusY"), turn_deg)
    if kind == "keypoint":
        return shapes.dots(pixels("x", "y"))
    if "rle" not in value:
        raise _no_shape(kind)
    return shapes.stencil(0, 0, partial(shapes.brush_strokes, value["rle"], *size))
