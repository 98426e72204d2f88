"""Running commands as a user would, on the papers' splits in NEXTCLICK_DATA."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from measure import SAMPLE_SECONDS, Measurement, measure
from nextclick.recommender.card import ModelCard


class Run(NamedTuple):
    card: ModelCard
    seconds: float
    peak_bytes: int


def split_folder(name: str) -> Path:
    if "NEXTCLICK_DATA" not in os.environ:
        sys.exit("Set NEXTCLICK_DATA to the folder of the splits; docs/benchmarks.md describes it.")
    return Path(os.environ["NEXTCLICK_DATA"], name)


def train(log: Path, out: Path, options: str = "", test: Path | None = None, with_memory: bool = True) -> Run:
    tested = ["--test", test] if test else []
    run = command("train", log, *tested, "--out", out, "--json", *options.split(), with_memory=with_memory)
    return Run(ModelCard.model_validate_json(run.result), run.seconds, run.peak_bytes)


def command(*arguments: object, with_memory: bool = True) -> Measurement:
    return measure([sys.executable, "-m", "nextclick", *arguments], SAMPLE_SECONDS if with_memory else None)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
