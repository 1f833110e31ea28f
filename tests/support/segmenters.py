"""Segmentation models made by hand: each pixel's class is its strongest colour."""

import json

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from overfly.models.segmenter import save_segmenter

CLASSES = ("soil", "crop", "weed")
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200]], np.uint8)  # of each class
STRONGEST = 10 * np.eye(3)


def colour_model(
    weights=STRONGEST,
    *,
    shape=(1, 3, "h", "w"),
    nhwc=False,
    uint8=False,
    softmax=True,
    extras=False,
    tags=None,
):
    """`weights` is [class, channel]. With `extras`, its latent is the colour at an eighth of the size."""
    constants = {"weights": np.float32(weights)[:, :, None, None] / (255 if uint8 else 1)}
    nodes = []

    def add(operator, *inputs, name=None, **attributes):
        name = name or f"step{len(nodes)}"
        nodes.append(helper.make_node(operator, list(inputs), [name], **attributes))
        return name

    image = add("Cast", "image", to=TensorProto.FLOAT)
    image = add("Transpose", image, perm=[0, 3, 1, 2]) if nhwc else image
    scores = add("Conv", image, "weights")
    scores = add("Softmax", scores, axis=1) if softmax else scores
    outputs = [add("Transpose", scores, perm=[0, 2, 3, 1] if nhwc else [0, 1, 2, 3], name="scores")]
    if extras:
        latent = add("AveragePool", image, kernel_shape=[8, 8], strides=[8, 8], name="latent")
        outputs += [add("ReduceMin", latent, axes=[1], name="uncertainty"), latent]
    graph = helper.make_graph(
        nodes,
        "colours",
        [helper.make_tensor_value_info("image", TensorProto.UINT8 if uint8 else TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(np.float32(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, tags or {})
    return model.SerializeToString()


def own_model(folder, onnx=None, **manifest):
    """As a user would bring it. A key set to None is left out."""
    path = folder / "own.onnx"
    path.write_bytes(onnx or colour_model())
    fields = {"classes": CLASSES, "channels": "rgb", **manifest}
    path.with_suffix(".json").write_text(json.dumps({k: v for k, v in fields.items() if v is not None}))
    return path


def confusion(accuracy):
    return (np.eye(3) * (1.5 * accuracy - 0.5) + (1 - accuracy) / 2).tolist()


def trained_model(folder, accuracies=((0.05, 0.97), (0.8, 0.7)), weights=STRONGEST):
    """As training would save it. `accuracies` are (metres per pixel, share of pixels that are right)."""
    path = folder / "colours.onnx"
    known = [{"metres_per_pixel": metres, "matrix": confusion(right)} for metres, right in accuracies]
    onnx = colour_model(weights, extras=True)
    save_segmenter(path, onnx, classes=CLASSES, confusion=known, latents=COLOURS[:2] / 255)
    return path
