"""The wall time and peak memory of a command or a call, with all the processes that it starts. Linux only."""

import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psutil

SAMPLE_SECONDS = 1.0  # reading the sizes takes about a tenth of a second


class Measurement(NamedTuple):
    seconds: float
    result: Any  # of a command, its standard output
    peak_bytes: int  # proportional set size, which counts a shared page once however many processes map it

    @property
    def gigabytes(self) -> str:
        return f"{self.peak_bytes / 1e9:.1f}" if self.peak_bytes else ""


def measure(command: Sequence[object], sample_seconds: float | None = SAMPLE_SECONDS) -> Measurement:
    """Run `command`, with its standard error passed through. Raises CalledProcessError if it fails."""
    words = list(map(str, command))
    return _sampled(lambda: subprocess.check_output(words, text=True), sample_seconds, with_this_process=False)


def measure_call(call: Callable[..., object], *arguments: object) -> Measurement:
    return _sampled(lambda: call(*arguments), SAMPLE_SECONDS, with_this_process=True)


def total_pss(with_this_process: bool = True) -> int:
    total = 0
    processes = psutil.Process().children(recursive=True)
    if with_this_process:
        processes.append(psutil.Process())
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def _sampled(call: Callable[[], object], sample_seconds: float | None, with_this_process: bool) -> Measurement:
    sizes, finished = [0], threading.Event()

    def sample() -> None:
        while not finished.wait(sample_seconds):
            sizes.append(total_pss(with_this_process))

    threading.Thread(target=sample, daemon=True).start()
    start = time.perf_counter()
    try:
        result = call()
        return Measurement(time.perf_counter() - start, result, max(sizes))
    finally:
        finished.set()
