"""What a labels flight notes of each cell beyond its classes: what kind of ground it is, and the entropy.

Comparing every cell with every chosen image in latent space would cost more than the network. So a cell's
latent vector is hashed to one byte, by the side on which it lies of eight fixed planes (Charikar 2002).
Vectors that point alike tend to share a byte, and likeness becomes a look-up in a table of counts.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from overfly.arrays import Floats, Picture
from overfly.mission.grid import Grid
from overfly.sensing.camera import Camera, Pose
from overfly.sensing.projection import project_layers
from overfly.sensing.scores import entropy

KIND, ENTROPY, TRAINING = range(3)  # the layers. Only the look that a flight starts from has the last
BITS = 8
KINDS = 2**BITS
USUAL_COLOUR, COLOUR_SPREAD = 110.0, 30.0  # of 255


def colour_features(image: Picture) -> Floats:
    """[feature, row, column], for a model with no latent vectors. The constant moves the planes apart."""
    colours = np.moveaxis(image, 2, 0).astype(np.float32) - USUAL_COLOUR
    return np.concatenate([colours, np.full_like(colours[:1], COLOUR_SPREAD)])


def traits_of(
    features: Floats, probabilities: Floats, camera: Camera, pose: Pose, grid: Grid
) -> NDArray[np.uint8] | None:
    """[layer, row, column] on the frame's patch of the grid. `features` are centred on the usual ground."""
    planes = np.random.RandomState(0).standard_normal((BITS, len(features)))  # a stream that numpy froze
    doubt = cv2.resize(entropy(probabilities), features.shape[:0:-1], interpolation=cv2.INTER_AREA)
    layers = np.concatenate([np.tensordot(planes, features, 1), doubt[None]], dtype=np.float32)
    if (patch := project_layers(layers, camera, pose, grid)) is None:
        return None
    means = np.nan_to_num(patch.means)
    return np.stack([np.packbits(means[:-1] > 0, axis=0)[0], entropy_levels(means[-1], len(probabilities))])


def entropy_levels(nats: Floats, classes: int) -> NDArray[np.uint8]:
    return np.asarray(255 * np.sqrt(np.clip(nats / math.log(classes), 0, 1)) + 0.5).astype(np.uint8)


def entropy_nats(levels: NDArray[np.uint8], classes: int) -> Floats:
    return np.asarray(np.square(levels / np.float32(255)) * np.float32(math.log(classes)))
