"""The `overfly` command. Every failure that a user can act on ends here, as one line and an exit status."""

import gc
import os
import signal
import sys

from overfly.errors import OverflyError
from overfly.text import printable

INTERRUPTED = 130
LEAN = ("demo", "check", "sim", "fly", "serve", "replay", "label")


def main() -> None:
    # Read when numpy is first imported. More threads gain nothing on arrays this small, and starve the link.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Torch's threads would spin as they wait for each other, which all but stops training on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or onnxruntime keeps a device id and a usage log
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's stop is a Ctrl-C
    arguments = sys.argv[1:]
    if arguments and arguments[0] in LEAN and not any(a.lower().endswith(".py") for a in arguments):
        # Wherever these are installed, numba loads them, for 20 MB. Only a user's own planner could use them.
        for unused in ("scipy", "coverage"):
            sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    # Searching what the imports made for garbage, as they go and at the exit, is a fifth of a short command.
    gc.set_threshold(10_000)
    status = run(arguments)
    if "torch" not in sys.modules:  # its triton would report what is frozen as leaked
        gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run one command, and give its exit status."""
    import typer

    from overfly_tools.cli.commands import app

    try:
        status = app(arguments or ["--help"], prog_name="overfly", standalone_mode=False)
    except OverflyError as error:
        return _fail(str(error), error.exit_status)
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except OSError as error:
        return _fail(f"{error.filename or 'the system'}: {error.strerror or error}", 1)
    except Exception as error:
        # Typer does not export the class of its usage errors.
        if not hasattr(error, "format_message"):
            raise
        command = getattr(getattr(error, "ctx", None), "command_path", "overfly")
        return _fail(f"{error.format_message().rstrip('.')}; see `{command} --help`", 2)
    return _fail("interrupted", INTERRUPTED) if status == INTERRUPTED else status or 0


def _fail(message: str, status: int) -> int:
    print("overfly:", printable(message), file=sys.stderr)
    return status
