"""A trained network as one ONNX file, in float32 or int8, and back again.

The file describes its network, and keeps its float32 weights under their names even when it runs in int8. So
any model that was trained here can be trained further, with nothing else beside it.
"""

import json
import logging
import tempfile
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from overfly.arrays import Floats
from overfly.errors import InputError
from overfly.models.segmenter import OUR_MULTIPLE, SegmenterManifest, load_graph, model_file
from overfly.models.segmenter_graph import Graph
from overfly.models.session import CPU, Session
from overfly.sensing.segmenter import Segmenter
from overfly_export.onnx_export import check_against, traced
from overfly_export.segmenter.network import MEAN, MULTIPLE_PX, STD, Network, Shape

SHAPE_KEY = "overfly.shape"
KEPT = "trained."  # before the name of a weight that the graph no longer reads
FRAME_PX = 400
TOLERANCE = 2e-3  # rounding grows through dozens of layers whose batch norms are folded on one side only


def float_graph(network: Network, pictures: Sequence[Floats] = ()) -> bytes:
    """It is checked against torch on `pictures`, each [1, 3, row, column]."""
    outputs = {name: (1, f"{name}_layers", f"{name}_rows", f"{name}_columns") for name in network.outputs}
    example = [torch.zeros(1, 3, 2 * MULTIPLE_PX, 2 * MULTIPLE_PX)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)
        graph = traced(network, {"image": (1, 3, "rows", "columns")}, outputs, example)
    if pictures:
        check_against(network, graph, [[np.ascontiguousarray(picture)] for picture in pictures], TOLERANCE)
    return _described(onnx.load_from_string(graph), network)


def as_segmenter(network: Network) -> Segmenter:
    """As it is now, with no file and nothing measured."""
    described = {"classes": network.classes, "channels": "rgb", "mean": MEAN, "std": STD}
    manifest = SegmenterManifest.model_validate({**described, "size_multiple": OUR_MULTIPLE})
    return Segmenter(Graph(Path("in training"), float_graph(network), manifest))


def int8_graph(graph: bytes, network: Network, pictures: Sequence[Floats]) -> bytes:
    """The trunk in int8, with ranges taken from `pictures`. The last layers and the softmax stay float32."""
    import onnxruntime
    from onnxruntime import quantization

    feeds = iter([{"image": np.ascontiguousarray(picture)} for picture in pictures])

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, Floats] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        folded, small = Path(folder, "folded.onnx"), Path(folder, "int8.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath, options.intra_op_num_threads = str(folded), 1
        options.log_severity_level = 3  # it warns of the weights that are kept only for training
        onnxruntime.InferenceSession(graph, options, CPU)
        trunk = [node.name for node in onnx.load(folded).graph.node if _in_trunk(node)]
        logging.disable(logging.WARNING)  # it advises the folding that was just done
        try:
            quantization.quantize_static(
                folded,
                small,
                Reader(),
                per_channel=True,
                reduce_range=True,  # 7 bits, or the sums overflow on processors without VNNI
                activation_type=quantization.QuantType.QUInt8,
                nodes_to_quantize=trunk,
            )
        finally:
            logging.disable(logging.NOTSET)
        model = onnx.load(small)
    standard = [opset for opset in model.opset_import if not opset.domain]
    del model.opset_import[:]
    model.opset_import.extend(standard)
    return _described(model, network)


def _in_trunk(node: onnx.NodeProto) -> bool:
    """Nodes are named after their modules. With three channels, the first layer is slower in int8."""
    hidden = node.op_type == "Conv" and node.name.count("/") > 3 and "/to_half/" not in node.name
    return node.name.startswith("/members") and (hidden or node.op_type in ("Add", "Resize", "Relu"))


def _weights(network: Network) -> dict[str, Floats]:
    return {
        name: weight.numpy() for name, weight in network.state_dict().items() if weight.is_floating_point()
    }


def _described(model: onnx.ModelProto, network: Network) -> bytes:
    present = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for name, weight in _weights(network).items():
        if name not in present or not np.array_equal(present[name], weight):
            model.graph.initializer.append(numpy_helper.from_array(weight, KEPT + name))
    onnx.helper.set_model_props(model, {SHAPE_KEY: json.dumps(asdict(network.shape))})
    return model.SerializeToString()


def read_network(path: Path) -> Network:
    """`path` is an .onnx file that was trained here, or the word for the shipped one."""
    classes = load_graph(path).manifest.classes
    model = onnx.load_from_string(model_file(path).read_bytes())
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    try:
        described = {entry.key: entry.value for entry in model.metadata_props}[SHAPE_KEY]
        network = Network(classes, Shape(**json.loads(described)))
        found = {name: tensors.get(KEPT + name) or tensors[name] for name in _weights(network)}
        network.load_state_dict({name: torch.tensor(numpy_helper.to_array(t)) for name, t in found.items()})
    except (KeyError, TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is not from this version's `overfly train segmenter`, so it cannot be trained further; "
            "leave out --start"
        ) from None
    return network


def frame_ms(graph: bytes, runs: int = 5) -> float:
    """The CPU time of a frame of 400×400 pixels on one core: the median, after one that is not counted."""
    session, times_s = Session(graph, CPU), []
    frame = np.random.default_rng(0).standard_normal((1, 3, FRAME_PX, FRAME_PX), np.float32)
    for _ in range(runs + 1):
        began_s = time.thread_time()
        session(frame)
        times_s.append(time.thread_time() - began_s)
    return 1000 * float(np.median(times_s[1:]))
