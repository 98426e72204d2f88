"""How workers share a machine's cores with other programs.

PyTorch's threads, which are GNU OpenMP's, spin while they wait for each other. On cores of their own that is much
faster than sleeping. Once two share a core, each spins away the time that the other needs, at every small operation.
"""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil

SERVING_NICENESS = 0
TRAINING_NICENESS = 5

_SPIN_COUNT = 10_000  # as fast as OpenMP's 300,000, and bounds the waste until a busy machine is noticed
_SAMPLE_SECONDS = 0.25
_TOLERATED_CORES = 0.5  # of those that the threads need, which other programs may take
_PARALLEL_ELEMENTS = 1 << 17  # enough for PyTorch to use its threads


def thread_variables() -> dict[str, str]:
    """For workers, since OpenMP reads them when PyTorch is imported. A user's own choice stands."""
    own = {name: os.environ[name] for name in ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT") if name in os.environ}
    return own or {"GOMP_SPINCOUNT": str(_SPIN_COUNT)}


@contextmanager
def sharing_cores() -> Iterator[None]:
    """In this block, PyTorch's threads sleep instead of spinning whenever other programs leave them too few cores.

    Using fewer threads would do too, but would make a seed's result depend on the machine's load.
    """
    import torch

    threads, finished = torch.get_num_threads(), threading.Event()
    if threads == 1 or not psutil.LINUX:
        yield
        return
    cores = os.sched_getaffinity(0)

    def watch() -> None:
        is_crowded = False
        with ExitStack() as while_crowded:
            for taken in _cores_taken_by_others(cores, finished):
                was_crowded, is_crowded = is_crowded, len(cores) - taken < threads - _TOLERATED_CORES
                if is_crowded and not was_crowded:
                    while_crowded.enter_context(without_spinning(threads, len(cores)))
                elif not is_crowded:
                    while_crowded.close()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


@contextmanager
def without_spinning(threads: int, cores: int) -> Iterator[None]:
    """GNU OpenMP cannot be told this once it is loaded. But as its manual says under GOMP_SPINCOUNT, it all but stops
    spinning while it has more threads than cores. Each Python thread that uses it gets a pool, so idle ones add those.
    """
    import torch

    finished = threading.Event()

    def hold_a_pool() -> None:
        torch.ones(_PARALLEL_ELEMENTS, device="cpu")
        finished.wait()

    for _ in range(math.ceil((cores + 1 - threads) / (threads - 1))):
        threading.Thread(target=hold_a_pool, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def _cores_taken_by_others(cores: set[int], finished: threading.Event) -> Iterator[float]:
    """On average, in each sample. Time that a hypervisor steals does not count: sleeping would free no core."""

    def idle_or_own_seconds() -> float:
        times = [own for core, own in enumerate(psutil.cpu_times(percpu=True)) if core in cores]
        return sum(own.idle + own.iowait + own.steal for own in times) + time.process_time()

    started, before = time.monotonic(), idle_or_own_seconds()
    while not finished.wait(_SAMPLE_SECONDS):
        now, after = time.monotonic(), idle_or_own_seconds()
        yield len(cores) - (after - before) / (now - started)
        started, before = now, after
