"""An ONNX model, running on the best execution provider that gives the right answer.

onnxruntime falls back to the CPU without a word when an accelerator's libraries are missing, and a provider
that it lists may have no code for this GPU. So an accelerator is used only once it has given the CPU's answer
to a known input, and the provider is read back from the session.
"""

import hashlib
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from overfly.board import this_board
from overfly.models.manifest import Model

TENSORRT = "TensorrtExecutionProvider"
CUDA = ("CUDAExecutionProvider", "CPUExecutionProvider")
CPU = CUDA[-1:]
PROVIDERS = {"cpu": CPU, "cuda": CUDA, "tensorrt": (TENSORRT, *CUDA)}
KNOWN_SIDE = 64
TOLERANCE = 0.05  # of an output's mean size: quantised models round differently on each provider
# One engine serves all these sides of an image. Left alone, TensorRT would build anew for each, in flight.
ENGINE_SIDES = {"min": 32, "opt": 512, "max": 2048}
TYPES = {"tensor(float16)": np.float16, "tensor(double)": np.float64, "tensor(uint8)": np.uint8}


class Session:
    def __init__(self, onnx: bytes, providers: tuple[str, ...] | None = None) -> None:
        """Given `providers`, it has one thread. Without, it has the board's providers and threads."""
        import onnxruntime

        threads = 1
        if providers is None:
            board = this_board()
            providers, threads = PROVIDERS[board.provider], board.threads
        self._session = self._cpu = _load(onnx, list(CPU), threads)
        self.inputs: list[str] = [tensor.name for tensor in self._session.get_inputs()]
        self.input_forms = [(tensor.type, tensor.shape) for tensor in self._session.get_inputs()]
        self.outputs: list[str] = [tensor.name for tensor in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        available = [name for name in providers if name in onnxruntime.get_available_providers()]
        for first, name in enumerate(available):
            if name in CPU or self._accelerate(onnx, available[first:]):
                break
        self.provider: str = self._session.get_providers()[0]

    def __call__(self, *inputs: Any) -> list[Any]:
        """Inputs and outputs are in the model's order."""
        session = self._cpu if self.provider == TENSORRT and not self._fits_engine(inputs) else self._session
        return session.run(None, dict(zip(self.inputs, inputs, strict=True)))

    def _accelerate(self, onnx: bytes, names: list[str]) -> bool:
        try:
            providers = [(name, self._engine_options(onnx)) if name == TENSORRT else name for name in names]
            session, known = _load(onnx, providers, 1), self._known_input()
            if session.get_providers()[0] != names[0]:
                raise ValueError("its libraries did not load")
            for ours, right in zip(session.run(None, known), self._cpu.run(None, known), strict=True):
                right = np.asarray(right, float)
                if not np.abs(ours - right).mean() <= TOLERANCE * np.abs(right).mean() + 1e-3:
                    raise ValueError("it gives a wrong answer to a known input")
        except Exception as error:  # onnxruntime's errors share no narrower base
            logging.getLogger(__name__).warning("warning: %s is not used: %s", names[0], gist(error))
            return False
        self._session = session
        return True

    def _shapes(self, side: int) -> list[list[int]]:
        """With each open axis at `side`, but for the batch."""
        return [
            [size if isinstance(size, int) else side if axis else 1 for axis, size in enumerate(shape)]
            for _, shape in self.input_forms
        ]

    def _known_input(self) -> dict[str, Any]:
        rng, known = np.random.default_rng(0), {}
        for name, (kind, _), shape in zip(
            self.inputs, self.input_forms, self._shapes(KNOWN_SIDE), strict=True
        ):
            dtype = TYPES.get(kind, np.float32)
            known[name] = (rng.random(shape) * (255 if dtype is np.uint8 else 1)).astype(dtype)
        return known

    def _engine_options(self, onnx: bytes) -> dict[str, Any]:
        """A folder for each model, since onnxruntime would take a retrained one for the same."""
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = cache / "overfly-engines" / hashlib.sha256(onnx).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        options = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder)}
        for bound, side in ENGINE_SIDES.items():
            shapes = ("x".join(map(str, shape)) for shape in self._shapes(side))
            options[f"trt_profile_{bound}_shapes"] = ",".join(map("{}:{}".format, self.inputs, shapes))
        return options

    def _fits_engine(self, inputs: tuple[Any, ...]) -> bool:
        bounds = zip(
            self._shapes(ENGINE_SIDES["min"]), inputs, self._shapes(ENGINE_SIDES["max"]), strict=True
        )
        return all(np.all(np.clip(given.shape, least, most) == given.shape) for least, given, most in bounds)


def _load(onnx: bytes, providers: list[Any], threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it only heats the board
    options.log_severity_level = 4  # it would print each failure that it also raises
    options.enable_mem_pattern = False  # with it, the working memory is held twice, and for no gain
    return onnxruntime.InferenceSession(onnx, options, providers, enable_fallback=False)


def open_session(model: Model) -> Session:
    """For a planner's network, whose inputs change shape too freely for TensorRT."""
    providers = CPU if this_board().provider == "cpu" else CUDA
    try:
        return Session(model.weights, providers)
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise model.refusal(f"does not load in onnxruntime ({gist(error)})") from None


def gist(error: Exception) -> str:
    """onnxruntime's message, on one line and without its codes."""
    return " ".join(str(error).split()).split(" : ")[-1][:200]
