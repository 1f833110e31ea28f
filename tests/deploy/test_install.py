"""The installer under a scratch root, from a bundle whose program is a few lines, and the unit."""

import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
METADATA = [
    *("numpy>=1.24", "onnxruntime>=1.23", "opencv-python-headless>=4.6"),
    *('jinja2>=3.1; extra == "ground"', 'torch>=2.5; extra == "train"'),
]
PROGRAM = """import sys
print("profile: pi5" if "--describe" in sys.argv else {version!r})
sys.exit("selftest" in sys.argv and {version!r} == "3")
"""


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def bundle(folder, version):
    """Version 3 fails its self-test."""
    shutil.copytree(DEPLOY, folder / "deploy")
    (folder / "wheels").mkdir()
    info = f"overfly-{version}.dist-info"
    with zipfile.ZipFile(folder / f"wheels/overfly-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("overfly_tools/__init__.py", "")
        wheel.writestr("overfly_tools/cli.py", PROGRAM.format(version=version))
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: overfly\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return folder / "deploy/install.sh"


def test_install_twice_upgrade_fail_roll_back_and_remove(tmp_path):
    tool("flock")
    root = tmp_path / "root"
    first, second, broken = (bundle(tmp_path / version, version) for version in "123")

    def install(script, *arguments):
        command = [script, *arguments, "--root", root, "--python", sys.executable]
        return subprocess.run(command, capture_output=True, text=True)

    def installed():
        return subprocess.check_output([root / "usr/local/bin/overfly"], text=True).strip()

    (root / "dev").mkdir(parents=True)  # a Pi 4, whose ttyAMA0 is Bluetooth's
    for port in ("serial0", "ttyAMA0"):
        (root / "dev" / port).touch()
    assert (done := install(first)).returncode == 0, done.stderr
    assert "CONNECT=/dev/serial0," in (root / "etc/overfly/service.conf").read_text()
    shutil.rmtree(root / "dev")
    assert "no earlier release" in install(first, "rollback").stderr
    names = ("etc/overfly/mission.yaml", "etc/overfly/service.conf", "var/lib/overfly/flights/map.tif")
    for name in names:
        (root / name).write_text("the user's")
    assert "Installing" not in install(first).stdout
    assert (install(second).returncode, installed()) == (0, "2")
    assert (install(broken).returncode, installed()) == (1, "2")
    assert len(list(root.glob("opt/overfly/releases/*"))) == 2
    assert (install(root / "opt/overfly/current/deploy/install.sh", "rollback").returncode, installed()) == (
        0,
        "1",
    )
    assert install(first, "--replace", "torch").returncode == 2

    assert install(root / "opt/overfly/current/deploy/install.sh", "remove").returncode == 0
    left = {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}
    assert left == {*names, "etc/overfly/board.yaml"}
    assert {(root / name).read_text() for name in names} == {"the user's"}


@pytest.mark.parametrize(
    ("board", "expected"),
    [
        ({}, ["numpy>=1.24", "onnxruntime>=1.23", "opencv-python-headless>=4.6"]),
        ({"numpy": ("1.24.2", False), "opencv": ("4.6.0", False)}, ["numpy==1.24.2", "onnxruntime>=1.23"]),
        (
            {"numpy": ("1.21.5", False), "opencv": ("4.10.0", False), "onnxruntime": ("1.20.0", True)},
            ["numpy>=1.24,<2"],
        ),
        (
            {"opencv": ("4.5.4", False), "onnxruntime": ("1.21.0", False)},
            ["numpy>=1.24", "onnxruntime>=1.23", "opencv-python-headless>=4.6"],
        ),
    ],
)
def test_a_boards_own_libraries_are_kept(board, expected):
    lines = runpy.run_path(DEPLOY / "board_libraries.py")["requirements"](METADATA, board)
    assert sorted(line for line in lines if line.startswith(("numpy", "onnx", "opencv"))) == expected
    assert any(line.startswith("jinja2") for line in lines)
    assert not any("torch" in line for line in lines)


def test_a_library_that_complains_as_it_fails_is_not_found(tmp_path):
    (tmp_path / "cv2.py").write_text("print('OpenCV bindings require numpy'); raise ImportError")
    find = runpy.run_path(DEPLOY / "board_libraries.py")["find"]
    find.__globals__["PROBE"] = f"import sys; sys.path.insert(0, '{tmp_path}')" + find.__globals__["PROBE"]
    assert list(find(["onnxruntime"])) == ["numpy"]


def test_shellcheck_passes():
    done = subprocess.run([tool("shellcheck"), DEPLOY / "install.sh"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_systemd_accepts_the_unit_and_finds_it_confined(tmp_path):
    analyze, unit = tool("systemd-analyze"), tmp_path / "overfly.service"
    text = (DEPLOY / unit.name).read_text()
    assert "--arm" not in text
    unit.write_text(text.replace("/opt/overfly/current/overfly", tool("true")))
    done = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (done.returncode, unit.name in done.stderr) == (0, False), done.stderr
    if "--offline" not in subprocess.check_output([analyze, "--help"], text=True):
        pytest.skip("needs systemd 250 to judge a unit that is not loaded")
    done = subprocess.run(
        [analyze, "security", "--offline=true", "--threshold=25", unit], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
