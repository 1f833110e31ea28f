import os
import subprocess
import sys

import pytest


@pytest.fixture
def run(tmp_path):
    """Runs a kernel that calls one in another file; gives its result and whether it came from the cache."""
    head = "from overfly.arrays import kernel\n"
    (tmp_path / "inner.py").write_text(head + "@kernel\ndef inner():\n    return 1\n")
    (tmp_path / "outer.py").write_text(
        head + "from inner import inner\n@kernel\ndef outer():\n    return inner()\n"
    )

    def run(**env):
        code = "from outer import outer; print(outer(), bool(outer.stats.cache_hits))"
        env = {**os.environ, "NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1", **env}
        done = subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


def test_a_damaged_or_outdated_cache_is_rebuilt(run, tmp_path):
    assert run() == "1 False"
    for path in tmp_path.glob("__pycache__/*.nbi"):
        path.write_bytes(b"")
    assert run() == "1 False"
    assert run() == "1 True"
    inner = tmp_path / "inner.py"
    inner.write_text(inner.read_text().replace("1", "2"))
    assert run() == "2 False"


def test_kernels_run_with_nowhere_to_cache_them(run, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.write_text("a file, so that no folder can be made here")
    assert run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "1 False"


def test_a_cache_that_cannot_be_written_is_still_read(run, tmp_path):
    assert run() == "1 False"
    # Root can write anywhere, so numba's trial file is refused instead.
    site = tmp_path / "site"
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        "import tempfile\ndef refuse(**_): raise PermissionError\ntempfile.TemporaryFile = refuse\n"
    )
    assert run(PYTHONPATH=str(site)) == "1 True"
