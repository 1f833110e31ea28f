"""Decides which of a board's own libraries overfly keeps, for install.sh. It needs nothing but Python.

A board's OpenCV has the camera's drivers, its onnxruntime has the GPU's, and both are built for its numpy.
pip may know of none of them, or under other names, so they are found by importing them.
"""

import json
import re
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

MODULES = {"numpy": "numpy", "opencv": "cv2", "onnxruntime": "onnxruntime"}
PROBE = """
import {} as module
gpu = "CUDAExecutionProvider" in getattr(module, "get_available_providers", list)()
print("found", module.__version__, gpu, flush=True)
"""


def find(replaced: list[str]) -> dict[str, tuple[str, bool]]:
    """Each library's version, and whether it has a GPU. A process each, since a broken one may crash."""
    found = {}
    for name, module in MODULES.items():
        if name in replaced:
            continue
        said = subprocess.run(
            [sys.executable, "-I", "-c", PROBE.format(module)], capture_output=True, text=True
        )
        if answer := re.search(r"found (\S+) (True|False)$", said.stdout, re.MULTILINE):  # imports print too
            found[name] = answer[1], answer[2] == "True"
    return found


def requirements(wanted: list[str], board: dict[str, tuple[str, bool]]) -> list[str]:
    """`wanted` is the package's metadata. Gives what pip must install, with the `ground` extra."""
    lines = []
    for entry in wanted:
        line, _, marker = entry.partition(";")
        if "extra" in marker and "ground" not in marker:
            continue
        name = next((name for name in MODULES if line.startswith(name)), None)
        if name not in board:
            lines.append(line if "extra" in marker else entry)
            continue
        version, gpu = board[name]
        kept = gpu or _numbers(version) >= _numbers(line)
        print(f"The board's {name} {version} is {'kept' if kept else 'too old to use'}.", file=sys.stderr)
        if name == "numpy":
            # Whatever was built for an older numpy 1 runs on a newer one, but not on numpy 2.
            lines.append(f"numpy=={version}" if kept else f"{line},<2")
        elif not kept:
            lines.append(line)
    return lines


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)[:2]]


if __name__ == "__main__":
    if sys.argv[1] == "find":
        print(json.dumps({"found": find(sys.argv[2:]), "replaced": sorted(sys.argv[2:])}))
    else:
        found = json.loads(Path(sys.argv[2]).read_text())["found"]
        print(*requirements(requires("overfly") or [], found), sep="\n")
