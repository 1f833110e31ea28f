"""`overfly label`: its options, and which of its four jobs they ask for."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from overfly.errors import InputError

IMAGES, CLICKS = 10, 500


def label(
    flight: Annotated[Path, Argument(metavar="FLIGHT", help="A flight folder with colour images.")],
    more: Annotated[list[Path] | None, Argument(metavar="", hidden=True)] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE.onnx", help="Its classes are asked for. By default, the flight's.")
    ] = None,
    classes: Annotated[
        str | None, Option(metavar="A,B,...", help="Ask for these instead. The flight remembers them.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The page's port. By default, any free one.")
    ] = None,
    no_open: Annotated[bool, Option("--no-open", help="Only print the page's address.")] = False,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="Write the images best labelled whole, for another tool.")
    ] = None,
    count: Annotated[
        int | None, Option(metavar="N", min=1, help=f"How many to export. By default, {IMAGES}.")
    ] = None,
    imports: Annotated[
        list[Path] | None,
        Option("--import", metavar="PATH...", help="Masks, Labelme, CVAT or Label Studio files, or folders."),
    ] = None,
    background: Annotated[
        str | None, Option(metavar="CLASS", help="The class of imported pixels that have no label.")
    ] = None,
    source: Annotated[
        str | None,
        Option(metavar="WHO", help="Who made the imported labels: person (default), model or truth."),
    ] = None,
    truth: Annotated[
        Path | None, Option(metavar="WORLD", help="Let the simulation's world folder answer; or demo.")
    ] = None,
    clicks: Annotated[
        int | None, Option(metavar="N", min=1, help=f"How many answers --truth adds. By default, {CLICKS}.")
    ] = None,
) -> None:
    """Label a flight's images: a few pixels on a local page, or whole images in another tool."""
    jobs = {"--export": export, "--import": imports, "--truth": truth}
    asked = [name for name, value in jobs.items() if value]
    if len(asked) > 1:
        raise InputError(f"{asked[0]} and {asked[1]} are separate jobs; give one at a time")
    for option, value, job in (
        ("--count", count, "--export"),
        (str(more and more[0]), more, "--import"),
        ("--background", background, "--import"),
        ("--source", source, "--import"),
        ("--clicks", clicks, "--truth"),
    ):
        if value and not jobs[job]:
            raise InputError(f"{option} goes with {job}; add that, or leave it out")

    from overfly_tools.label.jobs import Labelling

    labelling = Labelling(flight, model, classes)
    if export:
        labelling.export(export, count or IMAGES)
    elif imports:
        labelling.take_in([*imports, *(more or [])], background, source or "person")
    elif truth:
        labelling.ask_world(truth, clicks or CLICKS)
    else:
        labelling.serve(port or 0, show=not no_open)
