"""Small datasets and models, made without Ray."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from nextclick.datasets.folder import ITEMS, MANIFEST, PERIODS, USERS, Dataset, DatasetManifest, Period, Shard
from nextclick.recommender.folder import load
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick_models.neural import NeuralSettings
from nextclick_models.registry import model_type

CYCLE = 60


def cycle_sessions(count=600, seed=0, items=CYCLE):
    """Each click is on the item after the one before. Ids have leading zeros, which must survive."""
    random = np.random.default_rng(seed)
    starts, lengths = random.integers(items, size=count), random.integers(2, 7, size=count)
    return [[sku((start + step) % items) for step in range(n)] for start, n in zip(starts, lengths, strict=True)]


def sku(number):
    return f"{number:03d}"


def write_dataset(path, sessions, users=None, times=None, shard_sessions=250):
    """The first 80% of the sessions train, and validation and test get 10% each. `times` are in seconds."""
    path.mkdir(parents=True)
    item_numbers, user_numbers, periods = {}, {}, {}
    bounds = [0, len(sessions) * 8 // 10, len(sessions) * 9 // 10, len(sessions)]
    for name, start, stop in zip(PERIODS, bounds, bounds[1:], strict=False):
        shards = []
        for first in range(start, stop, shard_sessions):
            rows = range(first, min(stop, first + shard_sessions))
            items = [[item_numbers.setdefault(item, len(item_numbers)) for item in sessions[row]] for row in rows]
            owners = [user_numbers.setdefault(users[row], len(user_numbers)) if users else -1 for row in rows]
            columns = {"items": items, "user": owners}
            if times is not None:
                columns["times"] = [[int(times[row] * 1e9)] * len(sessions[row]) for row in rows]
            pq.write_table(pa.table(columns), path / f"{first}.parquet")
            clicks = sum(map(len, items))
            shards.append(Shard(file=f"{first}.parquet", first_session=first, sessions=len(rows), clicks=clicks))
        periods[name] = Period(shards=shards, items=len(item_numbers), users=len(user_numbers), fingerprint=name)
    pq.write_table(pa.table({"item_id": pa.array(list(item_numbers), pa.string())}), path / ITEMS)
    pq.write_table(pa.table({"user_id": pa.array(list(user_numbers), pa.string())}), path / USERS)
    manifest = DatasetManifest(
        fingerprint="made-up",
        has_times=times is not None,
        test_is_separate=False,
        options={},
        steps=[],
        periods=periods,
    )
    (path / MANIFEST).write_text(manifest.model_dump_json())
    return Dataset.open(path)


def frame_of(sessions):
    return pd.DataFrame([(n, item) for n, items in enumerate(sessions) for item in items], columns=["session", "item"])


def stored(dataset, period):
    ids = np.array(dataset.item_ids())
    shards = map(dataset.sessions, dataset.manifest.periods[period].shards)
    return [items.tolist() for shard in shards for items in np.split(ids[shard.items], shard.offsets[1:-1])]


def small_settings(name, **changes):
    """Narrow and short, with fewer negatives than the cycle has items, so that the sampled loss runs."""
    if not issubclass(model_type(name).settings_type, NeuralSettings):
        return changes
    small = {"dim": 24, "epochs": 3, "negatives": 32, "min_steps": 24, "warm_epochs": 1, "learning_rate": 0.01}
    return small | ({"head": 10, "ranker_epochs": 3} if name == "two-stage" else {}) | changes


def train_in_process(dataset, out, name, settings=None, **job):
    training = Training(Job(dataset, name, small_settings(name) if settings is None else settings, JobOptions(**job)))
    training.publish(out, training.complete())
    return load(out)


def publish_small_model(path, name="s-pop"):
    """A model of the items "000" to "059"."""
    with tempfile.TemporaryDirectory() as scratch:
        return train_in_process(write_dataset(Path(scratch, "dataset"), cycle_sessions()), path, name)


def eventually(condition, seconds=90):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return value


def kill_one(title, root=None):
    """Of the processes under `root`, or under this one, whose title has this in it."""
    for process in psutil.Process(root).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in "".join(process.cmdline()):
                process.kill()
                return True
    return False
