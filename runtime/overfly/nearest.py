"""Fills a raster's gaps from the nearest cell that has a value."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats, Ints, Mask


def nearest_known(known: Mask) -> tuple[Floats, Ints]:
    """For each cell, how many cells away the nearest `known` one is, and its index in `values[known]`."""
    distance, labels = cv2.distanceTransformWithLabels(
        (~known).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return np.asarray(distance), np.asarray(labels) - 1


def filled_from_nearest(values: NDArray[Any], known: Mask) -> NDArray[Any]:
    """Some cell must be `known`."""
    return values[known][nearest_known(known)[1]]
