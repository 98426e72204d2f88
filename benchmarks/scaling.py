"""Two one-core workers against one, the bytes that they exchange, and how a sweep spends its time."""

import argparse
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import nextclick
from runs import row, split_folder, train

ONE_EPOCH = "--model lessr --set epochs=1 --no-refit --test-share 0"


def workers(scratch: Path) -> None:
    """The bytes are all that crossed the loopback interface, so use a quiet machine."""
    cores, rates = sorted(os.sched_getaffinity(0)), []
    row("Workers", "Examples a second", "Times one worker", "MB that a worker sends in a step")
    for count in 1, 2:
        os.sched_setaffinity(0, cores[:count])
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        log = split_folder("diginetica") / "train.parquet"
        card = train(log, scratch / "model", f"{ONE_EPOCH} --workers {count}", with_memory=False).card
        sent, epoch = psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before, card.epochs[0]
        rates.append(epoch.examples / epoch.seconds)
        steps = epoch.examples / card.settings["batch_size"]
        row(count, f"{rates[-1]:,.0f}", f"{rates[-1] / rates[0]:.2f}", f"{sent / count / steps / 1e6:.2f}")


def sweep(scratch: Path) -> None:
    split = split_folder("yoochoose64")
    found = nextclick.tune(split / "train.parquet", scratch / "tuned", trials=12, test=split / "test.parquet")
    ended = time.time()
    card, working = nextclick.load(scratch / "tuned").card, sum(trial.seconds for trial in found.trials) / found.at_once
    print(found.model_dump_json(), file=sys.stderr)
    row("Part", "Seconds", "In training and validation")
    row("The trials", f"{found.seconds:.0f}", f"{working / found.seconds:.0%}")
    whole = ended - found.started.timestamp()
    row("With the winner's run and the pages", f"{whole:.0f}", f"{(working + card.seconds) / whole:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["workers", "sweep"])
    with TemporaryDirectory() as folder:
        {"workers": workers, "sweep": sweep}[parser.parse_args().part](Path(folder))
