"""World folders in the colours that the hand-made models tell apart, and a mission to fly over them."""

import numpy as np
from PIL import Image

from overfly.mission.spec import parse_mission
from support.segmenters import CLASSES, COLOURS


def patchwork():
    """60 by 40 m at 0.2 m: crop in the north, and weeds on 10 by 8 m of the south-east."""
    labels = np.zeros((200, 300), np.uint8)
    labels[:80] = 1
    labels[130:170, 210:260] = 2
    return COLOURS[labels], labels


def write_world(folder, image, labels, text=None):
    folder.mkdir(exist_ok=True)
    Image.fromarray(image).save(folder / "image.png")
    (labels if isinstance(labels, Image.Image) else Image.fromarray(labels)).save(folder / "labels.png")
    text = text or f"classes: [{', '.join(CLASSES)}]\nmetres_per_pixel: 0.2\n"
    (folder / "world.yaml").write_bytes(text.encode())
    return folder


def class_mission(model, wanted="weed"):
    return parse_mission(
        {
            "interest": {"classes": [wanted]},
            "sensor": {
                "kind": "segmentation",
                "model": model,
                "fov_deg": 60,
                "pixels": [96, 64],
                "rate_hz": 2,
            },
            "flight": {"altitude_m": [10, 30], "budget_s": 240},
        }
    )
