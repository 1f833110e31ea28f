"""The oldest onnxruntime that a board may have, which `make test` installs with a Python of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import overfly

OLDEST = Path(sys.prefix) / "onnxruntime-1.23"
SCRIPT = """
import sys
import numpy, onnxruntime
from overfly.models.session import Session
assert onnxruntime.__version__.startswith("1.23.")
inputs = numpy.load("inputs.npz").values()
for index, path in enumerate(sys.argv[1:]):
    numpy.savez(f"{index}.npz", *Session(open(path, "rb").read())(*inputs))
"""


def outputs_on_the_oldest(models, inputs, folder):
    """For each model, its outputs."""
    if not (OLDEST / "ready").exists():
        pytest.skip(f"{OLDEST} is absent; `make test` installs it if there is a Python from 3.10 to 3.13")
    np.savez(folder / "inputs.npz", *inputs)
    path = {"PYTHONPATH": str(Path(overfly.__file__).parents[1])}
    subprocess.run(
        [OLDEST / "bin/python", "-c", SCRIPT, *models], cwd=folder, env=os.environ | path, check=True
    )
    outputs = []
    for index in range(len(models)):
        with np.load(folder / f"{index}.npz") as saved:
            outputs.append(list(saved.values()))
    return outputs
