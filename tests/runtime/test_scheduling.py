import os
import subprocess
import sys
import threading

import psutil
import pytest

from nextclick.runtime.scheduling import _cores_taken_by_others, thread_variables

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="GNU OpenMP and affinity are Linux's")

# Told to spin for ever, OpenMP's second thread is never asleep unless something stops that.
SPINNING = """
import os, pathlib, time, torch
from nextclick.runtime.scheduling import without_spinning

def state_soon(wanted):
    for _ in range(500):
        torch.ones(1 << 20)
        time.sleep(0.02)
        if pathlib.Path(f"/proc/self/task/{helper}/stat").read_text().rpartition(")")[2].split()[0] == wanted:
            return wanted

torch.set_num_threads(2)
others = set(os.listdir("/proc/self/task"))
torch.ones(1 << 20)
[helper] = set(os.listdir("/proc/self/task")) - others
print(state_soon("R"))
with without_spinning(2, len(os.sched_getaffinity(0))):
    print(state_soon("S"))
print(state_soon("R"))
"""


def test_threads_stop_spinning_for_the_block_alone():
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    variables = os.environ | {"GOMP_SPINCOUNT": "infinite"}
    assert subprocess.check_output([sys.executable, "-c", SPINNING], env=variables, text=True).split() == list("RSR")


def test_a_busy_process_is_noticed():
    core = min(os.sched_getaffinity(0))
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            os.sched_setaffinity(busy.pid, [core])
            samples = _cores_taken_by_others({core}, threading.Event())
            assert 0.5 < max(next(samples) for _ in range(4)) < 1.1
        finally:
            busy.kill()


def test_a_users_own_wait_policy_stands(monkeypatch):
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    monkeypatch.setenv("OMP_WAIT_POLICY", "active")
    assert thread_variables() == {"OMP_WAIT_POLICY": "active"}
