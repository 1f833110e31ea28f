"""Every command's name, options and help. Each imports its work when it runs, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from overfly_tools.cli import bench, train
from overfly_tools.cli.faults import faults
from overfly_tools.cli.label import label
from overfly_tools.cli.retrain import retrain

app = typer.Typer(
    help="Adaptive drone surveys: map a field in flight, and go down only where it pays.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(bench.app, name="bench")
app.add_typer(train.app, name="train")
hil = typer.Typer(help="Test against a simulated aircraft, and under faults.", rich_markup_mode=None)
app.add_typer(hil, name="hil")
hil.command()(faults)

MissionFile = Annotated[Path, Argument(metavar="MISSION", help="The mission file.")]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The flight folder. By default, the next number under flights/.")
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**31 - 1, help="The same seed gives the same flight.")]
CONNECT = Option(metavar="URL", help="Such as udpin:0.0.0.0:14540 or /dev/ttyAMA0,921600.")
Resume = Annotated[
    Path | None, Option(metavar="FLIGHT", help="Carry on from this flight's map, with the next battery.")
]


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("overfly", version("overfly"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Out = None,
    scene: Annotated[
        str, Option(metavar="NAME", help="thermal, or weeds for a colour camera over crop rows.")
    ] = "thermal",
    seed: Seed = 0,
    show: Annotated[bool, Option("--open", help="Open the report, if there is a display.")] = False,
) -> None:
    """Survey a generated field, and write its report."""
    from overfly_tools.cli import flying

    flying.demo(scene, out, seed, show)


@app.command()
def init(
    boundary: Annotated[
        Path, Argument(metavar="BOUNDARY", help="A file with the field's outline, or autopilot.")
    ],
    out: Annotated[Path, Option(metavar="FILE", help="Where to write it.")] = Path("mission.yaml"),
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Which of the file's polygons.")
    ] = None,
) -> None:
    """Write a commented mission file for a field."""
    from overfly_tools.cli import planning

    planning.init(boundary, out, name)


@app.command()
def check(
    mission: MissionFile,
    world: Annotated[
        Path | None, Option(metavar="PATH", help="Check it against this GeoTIFF or world folder.")
    ] = None,
    connect: Annotated[str | None, CONNECT] = None,
) -> None:
    """Validate a mission; with --connect, run the preflight list too."""
    from overfly_tools.cli import planning

    planning.check(mission, world, connect)


@app.command()
def sim(
    mission: MissionFile,
    world: Annotated[
        Path, Option(metavar="PATH", help="The GeoTIFF or world folder that the camera looks at.")
    ],
    out: Out = None,
    planner: Annotated[
        str | None, Option(metavar="NAME", help="A name or a .py file, instead of the mission's.")
    ] = None,
    budget: Annotated[float | None, Option(metavar="S", help="Instead of flight.budget_s.")] = None,
    seed: Seed = 0,
    autopilot: Annotated[str, Option(metavar="NAME", help="builtin, or px4 for your PX4 SITL.")] = "builtin",
    speed: Annotated[
        float | None, Option(metavar="X", help="Run PX4 this many times as fast as real time. By default, 8.")
    ] = None,
    elevation: Annotated[
        float | None, Option(metavar="M", help="Home's height above sea level. By default, 488.")
    ] = None,
    resume: Resume = None,
) -> None:
    """Fly a mission in the simulator, over a world."""
    from overfly_tools.cli import flying, planning

    rig = flying.simulator(autopilot, elevation, speed)
    flying.sim(planning.read_mission(mission, planner, budget), world, out, seed, rig, resume)


@app.command()
def fly(
    mission: MissionFile,
    connect: Annotated[str, CONNECT],
    arm: Annotated[bool, Option("--arm", help="Arm and start, instead of waiting for the pilot to.")] = False,
    world: Annotated[
        Path | None,
        Option(
            metavar="PATH", help="A GeoTIFF or world folder in place of the camera, for a simulated vehicle."
        ),
    ] = None,
    out: Out = None,
    resume: Resume = None,
) -> None:
    """Fly a mission on a PX4 aircraft."""
    from overfly_tools.cli import flying

    flying.fly(mission, connect, arm, world, out, resume)


@app.command()
def serve(
    mission: MissionFile,
    connect: Annotated[str, CONNECT],
    flights: Annotated[Path, Option(metavar="DIR", help="Where the numbered flights go.")] = Path("flights"),
    resume_minutes: Annotated[
        int, Option(metavar="N", min=0, help="Carry on an unfinished survey that is no older. 0 never does.")
    ] = 120,
) -> None:
    """Fly battery after battery, unattended. It never arms."""
    from overfly_tools.service import serve

    serve(mission, connect, flights, 60 * resume_minutes)


@app.command()
def board(
    describe: Annotated[
        str | None, Option(metavar="PROFILE", help="Print a board file instead: a profile's name, or detect.")
    ] = None,
) -> None:
    """Show this computer's profile, libraries and temperature."""
    from overfly_tools.cli import onboard

    onboard.describe_profile(describe) if describe else onboard.show_board()


@app.command()
def selftest() -> None:
    """Compile for this computer, and fly a short simulated survey."""
    from overfly_tools.cli import onboard

    onboard.selftest()


@app.command()
def replay(
    flight: Annotated[Path, Argument(metavar="FLIGHT", help="A flight folder, also one that was cut off.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="By default, FLIGHT-replay.")] = None,
    planner: Annotated[str | None, Option(metavar="FILE.py", help="The file whose planner flew.")] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE.json", help="The mission's model, if it has moved.")
    ] = None,
    map_only: Annotated[bool, Option("--map-only", help="Faster: do not make the plans again.")] = False,
) -> None:
    """Rebuild a flight's map and decisions from its recording."""
    from overfly_tools.cli import flying

    flying.replay(flight, out, planner, model, map_only)


@app.command()
def report(flight: Annotated[Path, Argument(metavar="FLIGHT", help="A flight folder.")]) -> None:
    """Write report.html in a flight folder."""
    from overfly_tools.report import build_report

    print(f"report: {build_report(flight)}")


@hil.command("bench")
def hil_bench(connect: Annotated[str, CONNECT], out: Out = None) -> None:
    """Arm and fly a flight controller that runs SIH, and judge the timing. Take the propellers off."""
    from overfly_tools.cli import flying

    flying.hil_bench(connect, out)


# Last, since help lists commands in the order in which they are added.
for _command in (label, retrain, train.export):
    app.command()(_command)
