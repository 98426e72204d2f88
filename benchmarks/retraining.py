"""The default model on diginetica-weekly: updated online, beside trained again from nothing before each chunk."""

import time
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch

import nextclick
from nextclick.datasets.folder import PERIODS, Dataset
from nextclick.experiments.replay import chunks_of
from nextclick.online.arrivals import Arrivals
from nextclick.online.options import UpdateOptions
from nextclick.online.update import State, update
from nextclick.training.phases import Job, Training
from nextclick_models.sessions import Sessions
from runs import row, split_folder

CHUNKS = 5


def trained_on(sessions: Sessions, ids: np.ndarray, folder: Path) -> tuple[State, float]:
    """The time leaves out preparing the log and starting Ray, which an update does not need either."""
    log = pd.DataFrame({"session": np.arange(len(sessions)).repeat(sessions.lengths), "item": ids[sessions.items]})
    training = Training(Job(nextclick.prepare(log, folder / "data", test_share=0), "two-stage", {}))
    card = training.complete()
    return State.open(folder / "model", training.publish(folder / "model", card)), card.seconds


def compare(dataset: Dataset, scratch: Path) -> None:
    shards = [shard for period in PERIODS[:2] for shard in dataset.manifest.periods[period].shards]
    past, ids = Sessions.join(list(map(dataset.sessions, shards))), np.array(dataset.item_ids())
    updated, _ = trained_on(past, ids, scratch)
    row("Chunk", "Updated: HR@20", "Retrained: HR@20", "Update, s", "Retraining, s")
    for number, (learned, scored) in enumerate(pairwise(chunks_of(dataset, CHUNKS)), 2):
        arrivals, upcoming = (Arrivals.of(own, dataset.item_ids(), dataset.user_ids()) for own in (learned, scored))
        started = time.perf_counter()
        updated, rejection = update(updated, arrivals, "full", UpdateOptions(), number)
        seconds, past = time.perf_counter() - started, Sessions.join([past, learned])
        assert not rejection, rejection
        retrained, long_seconds = trained_on(past, ids, scratch)
        figures = (f"{100 * (upcoming.ranks(state.recommender) > 0).mean():.2f}" for state in (updated, retrained))
        row(number, *figures, f"{seconds:.1f}", f"{long_seconds:.1f}")


if __name__ == "__main__":
    torch.set_flush_denormal(True)
    with TemporaryDirectory() as scratch:
        log = split_folder("diginetica-weekly") / "clicks.parquet"
        compare(nextclick.prepare(log, Path(scratch, "whole"), test_share=0.4), Path(scratch))
