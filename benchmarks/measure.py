"""The wall time and peak memory of a command with all the processes that it starts. Linux only."""

import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 1.0  # reading the sizes takes about a tenth of a second


class Measurement(NamedTuple):
    seconds: float
    stdout: str
    peak_bytes: int  # proportional set size, which counts a shared page once however many processes map it


def measure(command: Sequence[str | Path], sample_seconds: float | None = SAMPLE_SECONDS) -> Measurement:
    """Run `command`, with its standard error passed through. Raises CalledProcessError if it fails."""
    start, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        root = psutil.Process(process.pid)
        while True:
            try:
                stdout, _ = process.communicate(timeout=sample_seconds)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, total_pss(root))
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, stdout)
    return Measurement(time.perf_counter() - start, stdout, peak)


def total_pss(root: psutil.Process) -> int:
    total = 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total
