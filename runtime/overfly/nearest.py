"""Fills a raster's gaps from the nearest cell that has a value."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Mask


def filled_from_nearest(values: NDArray[Any], known: Mask) -> NDArray[Any]:
    """Some cell must be `known`."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~known).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[known][nearest - 1]  # labels count the known cells in reading order
