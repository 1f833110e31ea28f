"""An ONNX model, running on the best execution provider that will take it.

onnxruntime falls back to the CPU without a word when an accelerator's libraries are missing, so the provider
is read back from the session. It gets one thread, and leaves the other cores to the camera and the link.
"""

from typing import Any

from overfly.models.manifest import Model

# TensorRT is left out: it builds an engine for each new shape of input, which would stall a flight.
PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")
CPU = PROVIDERS[-1:]


class Session:
    def __init__(self, onnx: bytes, providers: tuple[str, ...] = PROVIDERS) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4  # it would print each failure that it also raises
        options.enable_mem_pattern = False  # with it, the working memory is held twice, and for no gain
        available = [name for name in providers if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(onnx, options, available, enable_fallback=False)
        self.provider: str = self._session.get_providers()[0]
        self.inputs: list[str] = [tensor.name for tensor in self._session.get_inputs()]
        self.input_forms = [(tensor.type, tensor.shape) for tensor in self._session.get_inputs()]
        self.outputs: list[str] = [tensor.name for tensor in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def __call__(self, *inputs: Any) -> list[Any]:
        """Inputs and outputs are in the model's order."""
        return self._session.run(None, dict(zip(self.inputs, inputs, strict=True)))


def open_session(model: Model) -> Session:
    try:
        return Session(model.weights)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise model.refusal(f"does not load in onnxruntime ({gist(error)})") from None


def gist(error: Exception) -> str:
    """onnxruntime's message, on one line and without its codes."""
    return " ".join(str(error).split()).split(" : ")[-1][:200]
