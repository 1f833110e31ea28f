"""report.html: one file that shows a flight in any browser, offline, built from its folder alone."""

from importlib.resources import files
from pathlib import Path

from overfly.extras import require_extra
from overfly.files import write_whole
from overfly.flight.folder import REPORT, disk_errors


def build_report(folder: Path | str) -> Path:
    require_extra("ground", "the report")
    import jinja2

    from overfly_tools.report import words
    from overfly_tools.report.page import page_content

    def source(name: str) -> str:
        return (files(__name__) / name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(words.FILTERS)
    html = environment.from_string(source("report.html")).render(
        style=source("report.css"), script=source("report.js"), **page_content(Path(folder))
    )
    path = Path(folder) / REPORT
    with disk_errors(path.parent):
        write_whole(path, html.encode(errors="replace"))
    return path
