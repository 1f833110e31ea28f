"""The two pictures of a question. Both are small, so a browser shows them at once whatever the camera."""

import base64
import io
import math
from typing import Any

import numpy as np
from PIL import Image

from overfly.arrays import Picture
from overfly.models.segmenter_graph import MOST_PIXELS, shrunk

REACH_PX = 120  # from the pixel to the widest crop's edge, in pixels as the network sees them
WHOLE_PX = 480
QUALITY = 95


def pictures(rgb: Picture, row: int, column: int) -> dict[str, Any]:
    height, width = rgb.shape[:2]
    reach = round(REACH_PX * max(1, math.sqrt(height * width / MOST_PIXELS)))
    top, left = max(row - reach, 0), max(column - reach, 0)
    scale, step = WHOLE_PX / max(height, width), max(max(height, width) // (2 * WHOLE_PX), 1)
    whole = shrunk(rgb[::step, ::step], (math.ceil(width * scale), math.ceil(height * scale)))
    return {
        "near": _address(rgb[top : row + reach + 1, left : column + reach + 1]),
        "whole": _address(whole),
        "origin": (left, top),
        "reach": reach,
        "size": (width, height),
    }


def _address(rgb: Picture) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(rgb)).save(jpeg, "JPEG", quality=QUALITY, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
