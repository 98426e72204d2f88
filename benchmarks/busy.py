"""`nextclick train` alone, beside a busy process, and beside a live server. Use a quiet machine of two cores."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import nextclick
from load import Result, request, steady
from runs import row

NEXTCLICK = [sys.executable, "-m", "nextclick"]
FROM_PYTHON = "import sys, torch, nextclick; nextclick.train(sys.argv[1], sys.argv[2], progress=False)"
SLICE_SECONDS = 2  # the load is sent in slices, until training has ended
IDLE_SECONDS = 10


def commands(log: Path, model: Path, out: str) -> dict[str, list]:
    return {
        "train": [*NEXTCLICK, "train", log, "--out", out],
        "python": [sys.executable, "-c", FROM_PYTHON, log, out],
        "prepare": [*NEXTCLICK, "prepare", log, "--out", out],
        "evaluate": [*NEXTCLICK, "evaluate", model, log],
        "compare": [*NEXTCLICK, "compare", log, "--models", "gru,s-pop", "--out", out],
        "tune": [*NEXTCLICK, "tune", log, "--model", "gru", "--trials", "2", "--out", out],
        "replay": [*NEXTCLICK, "replay", log, "--out", out],
    }


def seconds_of(command: list) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


@contextmanager
def in_background(command: list) -> Iterator[subprocess.Popen]:
    """In a session of its own, as a service or another terminal's program is."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def beside_a_server(command: list, model: Path, rate: int) -> None:
    items = list(nextclick.load(model).items.numbers)
    requests = cycle(request("/v1/recommend", {"items": items[n : n + 3]}) for n in range(len(items)))
    with in_background([*NEXTCLICK, "serve", model, "--port", "0"]) as server:
        url = server.stdout.readline().strip()
        steady(url, requests, SLICE_SECONDS, rate)  # to warm up
        idle, busy = steady(url, requests, IDLE_SECONDS, rate), Result(0)
        started = time.perf_counter()
        with in_background(command) as training:
            while training.poll() is None:
                part = steady(url, requests, SLICE_SECONDS, rate)
                busy.statuses += part.statuses
                busy.latencies += part.latencies
        seconds = time.perf_counter() - started
    if training.returncode:
        sys.exit("Training failed.")
    row(f"A server at {rate:,} requests a second", "p50 / p90 / p99, ms", "Failures", "train, s")
    row("Alone", idle.milliseconds(50, 90, 99), idle.failures, "")
    row("Beside train", busy.milliseconds(50, 90, 99), busy.failures, f"{seconds:.0f}")


def main() -> None:
    names = list(commands(Path(), Path(), ""))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="such as yoochoose-100k.tsv")
    parser.add_argument("--commands", nargs="*", choices=names, default=["train"], help="python: train, from Python")
    parser.add_argument("--rate", type=int, default=200, help="the server's requests a second; 0 for no server")
    parser.add_argument("--model", type=Path, help="trained on the log already")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        model = options.model or Path(scratch, "model")

        def command(name: str) -> list:
            return commands(options.log, model, mkdtemp(dir=scratch))[name]

        if not options.model:  # this also compiles the Numba code
            seconds_of(commands(options.log, model, str(model))["train"])
        row("Command", "Alone, s", "Beside a busy process, s", "Ratio")
        for name in options.commands:
            alone = seconds_of(command(name))
            with in_background([sys.executable, "-c", "while True: pass"]):
                beside = seconds_of(command(name))
            row(name, f"{alone:.1f}", f"{beside:.1f}", f"{beside / alone:.2f}")
        if options.rate:
            beside_a_server(command("train"), model, options.rate)


if __name__ == "__main__":
    main()
