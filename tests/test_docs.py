"""The manual, held to the program.

Each page's `sh` blocks are run in order, in a folder that holds the files that a reader would bring. A
command runs unless NOT_RUN names it, and those of overfly that it names are still parsed.
"""

import ast
import importlib
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import typer
import yaml
from affine import Affine
from PIL import Image

from overfly.board import this_board
from overfly.mission.site import build_site
from overfly.mission.spec import load_mission
from overfly_tools import api
from overfly_tools.cli import flying, run
from overfly_tools.cli.commands import app
from overfly_tools.label import jobs
from support import manual
from support.drawings import kml, placemark
from support.manual import PAGES, ROOT
from support.mission import FRAME, corners, lon_lat, mission_data, square, write_json, write_raster
from support.scenes import patchwork, write_world
from support.terrain import write_dem

# All that differs from what a reader types. Of an option that is given twice, the last counts.
DEMO_M2, WEEDS_M2, WEEDS_PIXELS = 3000, 1000, [160, 128]
AFTER_INIT = {"[640, 512]": "[80, 64]\n  rate_hz: 1", "budget_s: 600": "budget_s: 160"}
SHRUNK = {
    r"overfly bench (ch4|ch5|catnipp|laip)": "--missions 1 --jobs 1",
    r"overfly bench laip": "--planner laip --planner lawnmower",
    r"overfly bench ch5 --planner": "--scenario discrete-static",
    r"overfly bench (ch5 --scenario|ch5 --world|catnipp)": "--planner greedy",
    r"overfly bench board": "--minutes 0.01",
    r"overfly hil faults --only": "--only pilot-edit",
    r"overfly hil faults --random": "--random 1",
    r"overfly label .*--clicks": "--clicks 30",
    r"overfly label .*--count": "--count 2",
    r"overfly retrain": "--steps 2 --jobs 1",
    r"overfly train segmenter": "--minutes 0.01 --jobs 1",
    r"overfly train laip": "--rounds 1",
}

NOT_RUN = {
    "needs an autopilot": [r"overfly (check|fly|hil bench) .*--connect .*"],
    "needs PX4": [r"overfly sim .* --autopilot px4", r"unshare -rn sh -c '.* pytest -m px4'"],
    "needs a board, and root": [
        r"(tar xf overfly.tar && )?sudo (overfly-bundle/)?deploy/install.sh",
        r"sudo (apt install python3-venv|cp ~/field.plan \.|overfly init field.plan)",
        r"sudo nano (mission.yaml|/etc/overfly/service.conf)",
        r"sudo systemctl enable --now overfly|journalctl -u overfly -f|cd /etc/overfly",
    ],
    "downloads packages": [
        r"make (demo|test|install)|source .venv/bin/activate",
        r"pip install (-c constraints.txt )?'\.\[(ground|train|cluster)\]'",
        r"deploy/install.sh bundle overfly.tar --python-version 3.11",
    ],
    "needs a cluster": [r"dask (scheduler|worker) .*", r"overfly bench ch5 .* --scheduler .*"],
    "waits for a person": [r"overfly label flights/new-site", r"labelme to-label .*"],
    "takes minutes": [
        r"overfly train (policy|guided|segmenter photos|segmenter new-site) .*",
        r"overfly bench (ablation|learning|segmentation|survey)( .*)?",
        r"overfly hil faults",
    ],
    "needs what those make": [
        r"overfly export mine.checkpoint.npz .*",
        r"overfly bench ch5 .* --planner policy=continuous.json .*",
        r"overfly retrain flights/new-site .*",
    ],
}
NEEDS_TORCH = r"overfly (retrain|train segmenter)"
SNIPPETS_NOT_RUN = {
    "Px4Sitl(": "needs PX4",
    "input(": "waits for a person",
    "Lesson(": "takes minutes",
}

CLI = typer.main.get_command(app)
SMALL_CAMERA = {"fov_deg": 60, "pixels": [80, 64], "rate_hz": 2}
MISSION = mission_data(
    field={"boundary": corners(square(20))},
    sensor=SMALL_CAMERA,
    flight={"altitude_m": [10, 20], "budget_s": 130},
)
CAMCHAIN = """cam1:
  camera_model: pinhole
  intrinsics: [500, 500, 320, 240]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 0, 0, 0]
  resolution: [640, 480]
"""


def pages(such_that):
    return pytest.mark.parametrize("page", [p for p in PAGES if such_that(p)], ids=lambda page: page.name)


def why_not_run(command):
    return next(
        (why for why, kinds in NOT_RUN.items() if any(re.fullmatch(kind, command) for kind in kinds)), None
    )


def find(words):
    """The command that the words after `overfly` name, and the rest of them."""
    command = CLI
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def write_outline(path):
    write_json(path, {"type": "Polygon", "coordinates": [lon_lat(square(20))]})


def write_world_raster(path):
    write_raster(path, np.arange(1600.0).reshape(40, 40), Affine(1, 0, -20, 0, -1, 20), FRAME.crs)


def write_scene(path):
    write_world(path, *(pixels[:, 100:] for pixels in patchwork()))  # square, as `bench ch5` flies it


def fly_scalar(path):
    write_world_raster(Path("field.tif"))
    api.simulate(api.parse_mission(MISSION), api.load_world("field.tif"), path)


def fly_colour(path):
    sensor = SMALL_CAMERA | {"kind": "segmentation", "model": "weeds"}
    mission = MISSION | {"field": {}, "sensor": sensor, "interest": {"classes": ["weed"]}}
    api.simulate(api.parse_mission(mission), api.SceneWorld(api.generate_crops(0, WEEDS_M2)), path)


def draw_masks(folder):
    """What a person does in Labelme."""
    for picture in folder.glob("*.jpg"):
        with Image.open(picture) as image:
            size = {"imageWidth": image.width, "imageHeight": image.height}
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [[left, 5], [left + 30, 55]]}
            for label, left in (("soil", 5), ("weed", 45))
        ]
        write_json(picture.with_suffix(".json"), {"imagePath": picture.name, "shapes": shapes, **size})


def fly_and_label(path):
    fly_colour(path)
    assert run(["label", str(path), "--export", "drawn", "--count", "2"]) == 0
    draw_masks(Path("drawn"))
    assert run(["label", str(path), "--import", "drawn", "--source", "model"]) == 0


# What a reader brings. Each is made when a command first names it, unless an earlier command has made it.
BROUGHT = {
    "mission.yaml": lambda path: path.write_text(yaml.safe_dump(MISSION)),
    "field.geojson": write_outline,
    "field.tif": write_world_raster,
    "thermal.tif": write_world_raster,
    "flights/001": fly_scalar,
    "flights/new-site": fly_colour,
    **dict.fromkeys(("labels/", "north-field", "south-field"), write_scene),
}
BROUGHT_TO = {
    "first-survey.md": {},  # it promises that the clone is enough
    "retraining.md": {"flights/001": fly_and_label},
}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(flying, "DEMO_AREA_M2", DEMO_M2)
    monkeypatch.setitem(flying.WEEDS_MISSION["sensor"], "pixels", WEEDS_PIXELS)
    for module in (flying, jobs):
        monkeypatch.setattr(module, "WEEDS_AREA_M2", WEEDS_M2)


@pages(manual.commands)
def test_the_commands_run(page, clone):
    brought = BROUGHT_TO.get(page.name, BROUGHT)
    for command in manual.commands(page):
        if command.startswith("labelme "):
            draw_masks(Path(command.split()[1]))
        if why_not_run(command):
            continue
        program, *words = shlex.split(command)
        assert program == "overfly", f"list `{command}` in NOT_RUN, with the reason"
        if re.match(NEEDS_TORCH, command):
            pytest.importorskip("torch", reason="needs torch: pip install '.[train]'")
        for word in words:
            if word in brought and not Path(word).exists():
                brought[word](Path(word))
        for kind, options in SHRUNK.items():
            words += options.split() if re.match(kind, command) else []
        assert run(words) == 0, command
        if words[0] == "init":
            text = Path("mission.yaml").read_text(encoding="utf-8")
            for usual, smaller in AFTER_INIT.items():
                text = text.replace(usual, smaller)
            Path("mission.yaml").write_text(text, encoding="utf-8")
        for promised in re.findall(r"--(?:out|json|curves|export) (\S+)", command):
            assert Path(promised).exists(), command


def test_the_commands_that_cannot_run_here_are_understood():
    shown = [command for page in PAGES for command in manual.commands(page)]
    for command in filter(why_not_run, shown):
        words = shlex.split(command.split(" && ")[-1].removeprefix("sudo "))
        if words[0] == "overfly":
            found, rest = find(words[1:])
            assert found.make_context(command, rest).args == []
        elif words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        elif words[0].endswith("deploy/install.sh"):  # it reads every word before it comes to --help
            script = ROOT / "deploy/install.sh"
            subprocess.run([script, *words[1:], "--help"], check=True, capture_output=True)
    for kind in (kind for kinds in NOT_RUN.values() for kind in kinds):
        assert any(re.fullmatch(kind, command) for command in shown), f"no page shows {kind} any more"
    for kind in SHRUNK:
        assert any(re.match(kind, command) for command in shown), f"no page shows {kind} any more"


def named_in(page):
    """The commands that a page names in its text, as (text, command, options). `a|b` names both."""
    for span in manual.spans(page):
        if found := re.fullmatch(r"(?:sudo )?overfly ((?:[a-z0-9|]+(?: |$))+)(.*)", span):
            first, *more = found[1].split()
            for second in more[0].split("|") if more else [None]:
                yield span, find([first, second] if second else [first])[0], re.findall(r"--[\w-]+", span)


@pages(lambda page: any(span.startswith("overfly ") for span in manual.spans(page)))
def test_commands_and_options_named_in_the_text_exist(page):
    for span, command, options in named_in(page):
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert set(options) <= known | {"--help"}, span


def test_every_command_has_its_row():
    def leaves(command):
        below = getattr(command, "commands", None)
        return [leaf for one in below.values() for leaf in leaves(one)] if below else [command]

    listed = [command for _, command, _ in named_in(ROOT / "docs/commands.md")]
    assert [command.name for command in leaves(CLI) if command not in listed] == []


@pages(lambda page: manual.blocks(page, "yaml"))
def test_yaml_examples_load(page, clone, monkeypatch):
    write_outline(Path("north.geojson"))
    write_json(Path("obstacles.geojson"), {"type": "Polygon", "coordinates": [lon_lat(square(3))]})
    Path("farm.kml").write_text(kml(placemark(square(20), "north"), placemark(square(20, 99), "south")))
    Path("camchain.yaml").write_text(CAMCHAIN)
    write_dem(Path("north-dtm.tif"), lambda x, y: 400 + x / 20, size=50)
    survey = {"complexItemType": "survey", "polygon": [[lat, lon] for lon, lat in lon_lat(square(20))[:-1]]}
    write_json(Path("north.plan"), {"fileType": "Plan", "mission": {"items": [survey]}})

    for block in manual.blocks(page, "yaml"):
        example = yaml.safe_load(block)
        if "profile" in example:
            Path("board.yaml").write_text(block)
            monkeypatch.setenv("OVERFLY_BOARD", "board.yaml")
            assert this_board().model_dump().items() >= example.items()
        elif "metres_per_pixel" in example:
            assert api.load_world(write_world(Path("north"), *patchwork(), block)).name == example["name"]
        else:
            sensor = {} if "calibration" in example.get("sensor", {}) else SMALL_CAMERA
            if {"classes", "labels"} & set(example.get("interest", {})):
                sensor = sensor | {"kind": "segmentation", "model": "weeds"}
            whole = MISSION | example | {"sensor": sensor | example.get("sensor", {})}
            Path("mission.yaml").write_text(yaml.safe_dump(whole))
            assert build_site(load_mission("mission.yaml")).inside.any(), block


@pages(lambda page: manual.blocks(page, "python"))
def test_python_examples_run_or_at_least_import(page, clone):
    for block in manual.blocks(page, "python"):
        if any(mark in block for mark in SNIPPETS_NOT_RUN):
            for node in ast.parse(block).body:
                if isinstance(node, ast.ImportFrom):
                    module = importlib.import_module(node.module)
                    assert all(hasattr(module, name.name) for name in node.names), block
            continue
        if "flights/001" in block:
            fly_scalar("flights/001")
        write_world_raster(Path("field.tif"))
        names = {"mission": api.parse_mission(MISSION), "world": api.load_world("field.tif")}
        exec(block, names)


def test_every_block_says_what_it_is():
    """Or a command could hide from this file."""
    for page in PAGES:
        for token in manual.tokens(page):
            if token.type in ("fence", "code_block"):
                assert token.info in ("sh", "yaml", "python", "json", "text"), f"{page.name}: {token.content}"
        for block in manual.blocks(page, "json"):
            for line in block.splitlines():
                assert json.loads(line)


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    broken = []
    for page in PAGES:
        for link in manual.links(page):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if "://" not in link and not (
                target.exists() and (not anchor or anchor in manual.anchors(target))
            ):
                broken.append(f"{page.name}: {link}")
    assert broken == []
    assert {ROOT / link.partition("#")[0] for link in manual.links(PAGES[0])} >= set(PAGES[1:])
