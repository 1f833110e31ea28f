import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
TRAINING = ("torch", "onnx")
# Between them they compile the kernels that `overfly selftest` does not, so one worker takes them first.
COMPILING = ("test_lattice_games", "test_selfplay", "test_training", "test_laip", "test_cells", "test_exact")
# The next to start. The first two need no further kernel, and the rest would be long to wait for at the end.
LONG = (
    "test_faults",
    "test_flight",
    "test_docs",
    "test_cli",
    "test_baselines",
    "test_warm_up",
    "test_labels",
)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that take minutes")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    """A group runs on one worker, which makes a module's fixtures once. Groups start in this order."""

    def group(item):
        if item.get_closest_marker("real_time"):
            return "real-time"
        return "compiling" if item.path.stem in COMPILING else item.path.stem

    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="takes minutes: `make test-all` runs it"))
    if hasattr(config, "workerinput"):
        first = ("real-time", "compiling", *LONG)
        items.sort(key=lambda item: first.index(group(item)) if group(item) in first else len(first))
        for item in items:
            item.add_marker(pytest.mark.xdist_group(group(item)))


def _needs_training(error):
    """The reason to skip, if the failure comes of the train extra being absent."""
    while error:
        if isinstance(error, ModuleNotFoundError) and error.name in TRAINING:
            return f"needs {error.name}: pip install '.[train]'"
        error = error.__cause__ or error.__context__
    return None


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if reason := _needs_training(error):
                pytest.skip(reason)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if reason := _needs_training(error):
            pytest.skip(reason)
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real fields and PX4 recordings in ../shared, which are not in the project")
    return SHARED


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
