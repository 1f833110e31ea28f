import os
import subprocess
import sys

from overfly_export.workers import do, open_workers

WAITS = """
import os
from overfly_export.workers import do, open_workers
with open_workers(2) as run:
    print(*run(do, [os.getpid]), flush=True)
    input()
"""


def test_the_same_processes_serve_every_round():
    with open_workers(2) as run:
        pids = {pid for _ in range(4) for pid in run(do, [os.getpid] * 2)}
        assert list(run(abs, [-3, 2, -1])) == [3, 2, 1]
    assert len(pids) <= 2 and os.getpid() not in pids


def test_workers_end_when_their_parent_is_killed():
    with subprocess.Popen(
        [sys.executable, "-c", WAITS], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        assert parent.communicate(timeout=60)[0] == b""  # a worker that lived on would hold the pipe open
