"""The manual, held to the program.

Each page's `sh` blocks are run in order, in a folder that holds the files that a reader would bring. So is a
whole command in a page's text, unless another that is run says all that it says. Every `overfly` command
runs, at the size that SHRUNK gives it, and never on the link or the cluster that the page names.
"""

import _thread
import json
import re
import shlex
import shutil
import signal
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import typer
import yaml

from overfly.board import this_board
from overfly.errors import InputError
from overfly.mission.site import build_site
from overfly.mission.spec import load_mission
from overfly.models.manifest import SHIPPED
from overfly_hil import bench
from overfly_hil.px4 import find_px4
from overfly_tools import api
from overfly_tools.cli import flying, run
from overfly_tools.cli.commands import app
from overfly_tools.label import jobs
from support import manual, reader
from support.manual import PAGES, ROOT
from support.mission import lon_lat, square, write_json
from support.reader import MISSION, SMALL_CAMERA
from support.rig import summary_of
from support.scenes import patchwork, write_world
from support.terrain import write_dem

# All that differs from what a reader types. Of an option that is given twice, the last counts.
DEMO_M2, PIXELS = 3000, [160, 128]
AFTER_INIT = {"sensor": {"pixels": [80, 64], "rate_hz": 1}, "flight": {"budget_s": 160}}
SHRUNK = {
    r"bench (ch4|ch5|catnipp|laip)(?!.*--scheduler)": "--jobs 1",
    r"bench (ch4|ch5|catnipp|laip)": "--missions 1",
    r"bench laip": "--planner laip --planner lawnmower",
    r"bench ch5(?!.*--(scenario|world))": "--scenario discrete-static",
    r"bench (ch4|ch5|catnipp)(?!.*--planner)": "--planner greedy",
    r"bench ablation": "--missions 1 --rounds 1 --steps 1 --jobs 1",
    r"bench board": "--minutes 0.01",
    r"bench learning": "--flights 1 --images 2 --steps 2 --tiles 2 --flight-s 80 --seeds 1 --jobs 1",
    r"bench regimes": "--only '2 ha, 1%' --fields 1 --jobs 1",
    r"bench segmentation": "--minutes 0.001 --tiles 1 --passes 2 --members 2 --jobs 1",
    r"bench speed": "--only commands",
    r"bench survey(?!.*RASTER)": "RASTER",
    r"bench survey": "--jobs 1",
    r"hil faults(?!.*--random)": "--only pilot-edit",
    r"hil faults --random": "--random 1",
    r"label .*--clicks": "--clicks 30",
    r"label .*--count": "--count 2",
    r"retrain(?!.*--minutes)": "--steps 2 --jobs 1",
    r"train laip": "--rounds 1",
    r"train segmenter": "--minutes 0.01 --jobs 1",
    r"train (policy|guided)": "--imitation-rounds 1 --imitation-steps 1 --ppo-rounds 1 --ppo-steps 1 "
    "--jobs 1 --set imitation.updates=1 --set examination.episodes=1 --set examination.simulations=0",
    r"train guided": "--selfplay-rounds 1 --selfplay-steps 1 --set selfplay.updates=1",
}
SHRUNK_WITH_TORCH = {
    "overfly_export.segmenter.lesson": {"TILE_PX": 32, "TILES": 2, "LEAST_TILES": 2},
    "overfly_export.segmenter.model": {"FRAME_PX": 32},
    "overfly_tools.bench.segmentation_trial": {"TILE_PX": 32},
    "overfly_tools.bench.segmentation": {"GENERATED": ("crops:1",), "GENERATED_TEST": ("crops:2",)},
    "overfly_tools.bench.learning_trial": {"CALIBRATION_TILES": 2, "START_STEPS": 2},
}

NEEDS_TORCH = r"retrain|export|train (policy|guided|segmenter)|bench (ablation|learning|segmentation)"
# Their trainings take long. They are marked whole, since MARKS would run a command apart from its page.
SLOW_PAGES = ("guided.md", "learning-benchmark.md", "segmenter-training.md")
MARKS = {
    r"bench (scale|speed|survey)": pytest.mark.slow,  # each measurement is a process at full size
    r"sim .*--autopilot px4": pytest.mark.px4,
}
OTHER_PROGRAMS = {
    "needs PX4": [r"unshare -rn sh -c '.* pytest -m px4'"],
    "needs a board, and root": [
        r"(tar xf overfly.tar && )?sudo (overfly-bundle/)?deploy/install.sh",
        r"sudo (apt install python3-venv|cp ~/field.plan \.)",
        r"sudo nano (mission.yaml|/etc/overfly/service.conf)",
        r"sudo systemctl enable --now overfly|journalctl -u overfly -f|cd /etc/overfly",
    ],
    "downloads packages": [
        r"make (demo|test|install)|source .venv/bin/activate",
        r"pip install (-c constraints.txt )?'\.\[(ground|train|cluster)\]'",
        r"deploy/install.sh bundle overfly.tar --python-version 3.11",
    ],
    "needs a cluster": [r"dask (scheduler|worker) .*"],
    "waits for a person": [r"labelme to-label .*"],
}
BROUGHT_TO = {
    "first-survey.md": {},  # it promises that the clone is enough
    "labelling.md": {
        "mission.yaml": lambda path: reader.write_mission(path, **reader.FOR_LABELS),
        "FLIGHT": reader.fly_colour,
    },
    "segmenter-training.md": reader.BROUGHT
    | {"mission.yaml": lambda path: reader.write_mission(path, sensor={"fov_deg": 60, "pixels": [640, 512]})},
    "retraining.md": {"flights/001": reader.fly_and_label},
}

PATIENCE_S = 900  # `fly`, `serve` and `label` wait for ever if nobody acts
CLI = typer.main.get_command(app)
CAMCHAIN = """cam1:
  camera_model: pinhole
  intrinsics: [500, 500, 320, 240]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 0, 0, 0]
  resolution: [640, 480]
"""


def pages(such_that):
    return pytest.mark.parametrize("page", [p for p in PAGES if such_that(p)], ids=lambda page: page.name)


def find(words):
    """The command that the words after `overfly` name, and the rest of them."""
    command = CLI
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def ours(line):
    """What follows `overfly`, if that is the line's program."""
    return (found := re.fullmatch(r"(?:sudo )?overfly (.*)", line)) and found[1]


def shrunk(command):
    return shlex.split(
        " ".join([command, *(more for kind, more in SHRUNK.items() if re.match(kind, command))])
    )


def marks(command):
    linked = [pytest.mark.real_time] if "--connect" in command else []
    return linked + [mark for kind, mark in MARKS.items() if re.match(kind, command)]


def said(command):
    """The subcommand and each value that it is given, placeholders aside. None if it needs more."""
    try:
        found, rest = find(shrunk(command))
        context = found.make_context(command, rest)
    except Exception:  # typer does not export the class of its usage errors
        return None
    if hasattr(found, "commands"):
        return None
    given = [name for name in context.params if context.get_parameter_source(name).name == "COMMANDLINE"]
    values = {name: str(context.params[name]) for name in given}
    return {found} | {(name, value) for name, value in values.items() if not re.search("[A-Z]{3}", value)}


def scripts():
    """Lists of lines that share a folder, as parameters of a test."""
    shown, alone = [], []
    for page in PAGES:
        lines = manual.commands(page)
        apart = [line for line in lines if any(re.match(kind, ours(line) or "") for kind in MARKS)]
        shown += [(page, [line for line in lines if line not in apart]), *((page, [line]) for line in apart)]
        spans = (re.sub(r" \[.*?\]|\.\.\.", "", span) for span in manual.spans(page) if "|" not in span)
        alone += [(page, span) for span in spans if ours(span) and said(ours(span))]
    covered = [said(ours(line)) or set() for _, lines in shown for line in lines if ours(line)]
    for page, line in sorted(alone, key=lambda pair: -len(said(ours(pair[1])))):
        if not any(said(ours(line)) <= other for other in covered):
            covered.append(said(ours(line)))
            shown.append((page, [line]))
    return [
        pytest.param(
            page,
            lines,
            id=f"{page.name}: {commands[0]}" if len(lines) == 1 else page.name,
            marks=[mark for command in commands for mark in marks(command)]
            + [pytest.mark.slow] * (page.name in SLOW_PAGES),
        )
        for page, lines in shown
        if (commands := [ours(line) for line in lines if ours(line)])
    ]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setattr(flying, "DEMO_AREA_M2", DEMO_M2)
    monkeypatch.setitem(flying.WEEDS_MISSION["sensor"], "pixels", PIXELS)
    for module in (flying, jobs):
        monkeypatch.setattr(module, "WEEDS_AREA_M2", reader.WEEDS_M2)
    monkeypatch.setattr(bench, "AREA_M2", 1500)
    monkeypatch.setitem(bench.MISSION, "sensor", {"fov_deg": 60, "pixels": PIXELS})
    monkeypatch.setattr("overfly.autopilot.link.LISTEN_S", 0.1)
    monkeypatch.setattr("overfly.flight.enquiry.SETTLE_S", 0.1)
    monkeypatch.setattr(jobs, "open_in_browser", reader.answer_and_stop)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    yield
    signal.signal(signal.SIGINT, before)


def need_torch(monkeypatch):
    pytest.importorskip("torch", reason="needs torch: pip install '.[train]'")
    for module, values in SHRUNK_WITH_TORCH.items():
        for name, value in values.items():
            monkeypatch.setattr(f"{module}.{name}", value)
    from overfly_tools.bench import ablation

    monkeypatch.setattr(ablation, "SelfPlaySettings", partial(ablation.SelfPlaySettings, updates=1))


def need_px4():
    try:
        find_px4()
    except InputError as error:
        pytest.skip(str(error))


def run_on_stand_ins(words):
    aircraft = None
    with ExitStack() as stack:
        for at, word in enumerate(words, 1):
            if word == "--scheduler":
                words[at] = stack.enter_context(reader.cluster())
            elif word == "--connect":
                if words[0] != "hil" and "--world" not in words:
                    reader.plug_in_a_camera(words[1])
                words[at] = stack.enter_context(reader.link_like(words[at], aircraft := reader.Piloted()))
        (patience := threading.Timer(PATIENCE_S, _thread.interrupt_main)).start()
        stack.callback(patience.cancel)
        status = run(words)
        assert patience.is_alive(), f"{words} was still waiting"
    assert aircraft is None or aircraft.landed
    return status


@pytest.mark.parametrize(("page", "lines"), SCRIPTS := scripts())
def test_the_commands_run(page, lines, clone, monkeypatch, capsys):
    brought = BROUGHT_TO.get(page.name, reader.BROUGHT)
    for line in lines:
        if line.startswith("labelme "):
            reader.draw_masks(Path(line.split()[1]))
        if not (command := ours(line)):
            continue
        if re.match(NEEDS_TORCH, command):
            need_torch(monkeypatch)
        if pytest.mark.px4 in marks(command):
            need_px4()
        words = shrunk(command)
        for word in words:
            if word in brought and not Path(word).exists():
                brought[word](Path(word))
        status, (out, err) = run_on_stand_ins(words), capsys.readouterr()
        too_busy = command.startswith("hil bench") and "FAIL" in out  # it judges this machine's load
        assert status == too_busy, f"{line}\n{out}{err}"
        if words[0] == "init":
            reader.edit_mission("mission.yaml", **AFTER_INIT)
        for flight in re.findall(r"^flight: (.*)", out, re.MULTILINE):
            assert summary_of(flight)["seen_m2"] > 0, line
        for promised in re.findall(r"--(?:out|json|curves|plot|export) (\S+)", command):
            assert Path(promised).exists(), line


def leaves(command):
    below = getattr(command, "commands", None)
    return [leaf for one in below.values() for leaf in leaves(one)] if below else [command]


def test_every_command_is_run_and_nothing_is_shrunk_in_vain():
    commands = [ours(line) for script in SCRIPTS for line in script.values[1] if ours(line)]
    found = [find(shlex.split(command))[0] for command in commands]
    assert [leaf.name for leaf in leaves(CLI) if leaf not in found] == []
    assert [kind for kind in SHRUNK if not any(re.match(kind, command) for command in commands)] == []


def test_other_programs_are_listed_and_understood():
    shown = [line for page in PAGES for line in manual.commands(page) if not ours(line)]
    kinds = [kind for kinds in OTHER_PROGRAMS.values() for kind in kinds]
    for line in shown:
        assert any(re.fullmatch(kind, line) for kind in kinds), f"list `{line}` in OTHER_PROGRAMS"
        words = shlex.split(line.split(" && ")[-1].removeprefix("sudo "))
        if words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        elif words[0].endswith("deploy/install.sh"):  # it reads every word before it comes to --help
            script = ROOT / "deploy/install.sh"
            subprocess.run([script, *words[1:], "--help"], check=True, capture_output=True)
    for kind in kinds:
        assert any(re.fullmatch(kind, line) for line in shown), f"no page shows {kind} any more"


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
    listed = [command for _, command, _ in named_in(ROOT / "docs/commands.md")]
    assert [command.name for command in leaves(CLI) if command not in listed] == []


@pages(lambda page: manual.blocks(page, "yaml"))
def test_yaml_examples_load(page, clone, monkeypatch):
    reader.write_outline(Path("north.geojson"))
    write_json(Path("obstacles.geojson"), {"type": "Polygon", "coordinates": [lon_lat(square(3))]})
    reader.write_farm(Path("farm.kml"))
    Path("camchain.yaml").write_text(CAMCHAIN)
    write_dem(Path("north-dtm.tif"), lambda x, y: 400 + x / 20, size=50)
    reader.write_plan(Path("north.plan"))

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


@pytest.mark.parametrize(
    "block",
    [
        pytest.param(block, id=page.name, marks=[pytest.mark.px4] * ("Px4Sitl(" in block))
        for page in PAGES
        for block in manual.blocks(page, "python")
    ],
)
def test_python_examples_run(block, clone, monkeypatch):
    if "Px4Sitl(" in block:
        need_px4()
    if "flights/001" in block:
        reader.fly_scalar("flights/001")
    if "Lesson(" in block:
        need_torch(monkeypatch)
        for suffix in (".onnx", ".json"):
            shutil.copy((SHIPPED / "weeds").with_suffix(suffix), Path("field").with_suffix(suffix))
    reader.write_world_raster(Path("field.tif"))
    names = {"mission": api.parse_mission(MISSION), "world": api.load_world("field.tif"), "input": print}
    names["rgb"], names["labels"] = patchwork()
    exec(block.replace("seconds=20", "steps=2").replace("14540", str(reader.free_port())), names)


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
