"""From torch to ONNX and back, for any network.

The graph is traced without folding constants, so that each parameter stays an initialiser under its own name.
The weights can then be read back from a model, and new ones put into a graph without tracing it again.
"""

import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from onnx import numpy_helper

from overfly.arrays import Floats
from overfly.errors import OverflyError
from overfly.models.session import CPU, Session

OPSET, IR_VERSION = 17, 8  # well within what onnxruntime 1.23 reads: JetPack 6 has none newer
TOLERANCE = 1e-4

Axes = Mapping[str, Sequence[int | str]]  # each tensor's shape, in order. An axis of any length has a name


def traced(
    network: torch.nn.Module, inputs: Axes, outputs: Axes, example: Sequence[torch.Tensor] = ()
) -> bytes:
    example = example or [
        torch.ones([2 if isinstance(axis, str) else axis for axis in axes]) for axes in inputs.values()
    ]
    dynamic = {
        name: {index: axis for index, axis in enumerate(axes) if isinstance(axis, str)}
        for name, axes in {**inputs, **outputs}.items()
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the newer exporter takes seconds, and renames
        torch.onnx.export(
            network,
            tuple(example),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=dynamic,
            opset_version=OPSET,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    model.ir_version = IR_VERSION
    return model.SerializeToString()


def weights_of(graph: bytes) -> dict[str, Floats]:
    tensors = onnx.load_from_string(graph).graph.initializer
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}


def with_weights(graph: bytes, weights: Mapping[str, Floats]) -> bytes:
    model = onnx.load_from_string(graph)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, weight in weights.items():
        tensors[name].CopyFrom(numpy_helper.from_array(weight, name))
    return model.SerializeToString()


def check_against(
    network: torch.nn.Module, graph: bytes, batches: Sequence[Sequence[Floats]], tolerance: float = TOLERANCE
) -> float:
    """The largest difference between torch and onnxruntime: absolute up to 1, and relative above."""
    session, errors = Session(graph, CPU), []
    for batch in batches:
        with torch.inference_mode():
            expected = [output.numpy() for output in network(*map(torch.from_numpy, batch))]
        for ours, theirs in zip(session(*batch), expected, strict=True):
            errors.append((np.abs(ours - theirs) / np.maximum(np.abs(theirs), 1)).max())
    error = float(np.max(errors))
    if not error <= tolerance:
        raise OverflyError(
            f"the ONNX model differs from torch's by {error:.2g}, so it was not written; "
            "if training diverged, lower its rate"
        )
    return error
