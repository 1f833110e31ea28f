"""Stand by, fly, write the results, and stand by again.

Each flight is that of `overfly fly` without `--arm`, so a restart at any moment, in the air too, can arm
nothing and select no mode. Nobody asked for this particular flight, so a mission that the pilot has stored
is never replaced: that is how the pilot flies something else.
"""

import faulthandler
import gc
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from overfly.errors import InputError, OverflyError
from overfly.flight.folder import require_new_folder
from overfly.flight.logbook import clear_unflown, last_folder, next_folder, unfinished_at
from overfly.flight.outcome import NeverTookOff, Occupied, Progress, Replaced
from overfly.flight.sortie import OCCUPIED, Audience, Sortie
from overfly.mission.site import build_site
from overfly.mission.spec_field import AUTOPILOT
from overfly_tools.cli.flying import fly_with_camera, read_real_mission, with_fence_at, write_flight
from overfly_tools.cli.terminal import announcing_compilation, print_result, provider_line
from overfly_tools.service.manager import Manager
from overfly_tools.service.standby import Standby

RETRY_S = 10.0
SAME_RETRY_S = 30.0  # each try may tell the pilot that it waits for a position
# Each try downloads the stored mission, and PX4 refuses the pilot's upload meanwhile.
OCCUPIED_RETRY_S = 120.0


def serve(path: Path, url: str, flights: Path, resume_s: float) -> None:
    """Until it is stopped. Only what is wrong from the start, and will stay wrong, is raised."""
    mission = read_real_mission(path)
    if mission.field.boundary != AUTOPILOT:
        build_site(mission)
    require_new_folder(next_folder(flights))
    with suppress(OSError, ValueError):  # stderr may be no file
        faulthandler.enable()  # the watchdog's SIGABRT then logs where each thread was
    with closing(Manager()) as manager, announcing_compilation(), suppress(KeyboardInterrupt):
        standby = Standby(url, manager)
        manager.status("waiting for the autopilot")
        manager.slow_work()
        if last := last_folder(flights):
            with suppress(OSError):
                clear_unflown(last)
        while True:
            _one_flight(path, url, flights, resume_s, manager, standby)
            gc.collect()  # a flight is held in cycles
            if any(thread.name == "worker" for thread in threading.enumerate()):
                raise OverflyError("the last flight's planner has not stopped: start overfly again")


def _one_flight(
    path: Path, url: str, flights: Path, resume_s: float, manager: Manager, standby: Standby
) -> None:
    manager.slow_work()
    last = last_folder(flights)
    left_s = unfinished_at(last) if last and resume_s else None
    unix_s = standby.await_autopilot(timed=left_s is not None)
    recent = left_s is not None and unix_s is not None and abs(unix_s - left_s) <= resume_s
    try:
        manager.slow_work()
        sortie = _sortie(path, url, next_folder(flights), last if recent else None)
        outcome = fly_with_camera(sortie, url, _audience(manager), arm=False, replace=False)
        print_result(write_flight(sortie, outcome))
        standby.tell(f"flight {sortie.folder.name} is saved")
    except NeverTookOff:
        pass
    except Occupied:
        _refuse(standby, OCCUPIED, OCCUPIED_RETRY_S)
    except Replaced:  # perhaps by no mission at all, which the next try finds out
        _refuse(standby, OCCUPIED)
    except (OverflyError, OSError) as error:
        _refuse(standby, f"not ready: {error}")


def _refuse(standby: Standby, text: str, retry_s: float | None = None) -> None:
    retry_s = retry_s or (SAME_RETRY_S if text == standby.said else RETRY_S)
    standby.tell(text, warning=True)
    standby.rest(retry_s)


def _sortie(path: Path, url: str, folder: Path, earlier: Path | None) -> Sortie:
    mission = with_fence_at(read_real_mission(path), url)
    site = build_site(mission)
    if earlier:
        with suppress(InputError):  # of another field or camera
            sortie = Sortie(mission, site, folder, resume=earlier)
            sortie.surveyor.notices.append(f"carrying on from flight {earlier.name}")
            return sortie
    return Sortie(mission, site, folder)


def _audience(manager: Manager) -> Audience:
    def on_progress(progress: Progress) -> None:
        manager.tick()
        if progress.status:
            manager.status(progress.status)

    def on_provider(provider: str) -> None:
        print(provider_line(provider), file=sys.stderr)

    return Audience(on_progress, on_provider=on_provider, on_end=manager.slow_work)
