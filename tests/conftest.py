import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
TRAINING = ("torch", "onnx")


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
