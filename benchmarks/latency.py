"""What a call costs."""

import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import nextclick
from nextclick.experiments.latency import median_milliseconds

CALLS = 2000
BATCH = 20_000


def prefixes_of(clicks: pd.DataFrame) -> list[list[str]]:
    """A random sample of the prefixes that have a next click."""
    sessions = clicks["item_id"].astype(str).groupby(clicks["session_id"], sort=False).agg(list)
    prefixes = [session[:end] for session in sessions for end in range(1, len(session))]
    return [prefixes[index] for index in np.random.default_rng(0).permutation(len(prefixes))[:BATCH]]


def split_prefixes(split: Path) -> list[list[str]]:
    return prefixes_of(pd.read_parquet(split / "test.parquet"))


def call_milliseconds(model: nextclick.Recommender, prefixes: list[list[str]]) -> float:
    return median_milliseconds(partial(model.recommend, prefix) for prefix in prefixes[:CALLS])


def batch_rate(model: nextclick.Recommender, prefixes: list[list[str]]) -> float:
    start = time.perf_counter()
    model.recommend_batch(prefixes)
    return len(prefixes) / (time.perf_counter() - start)
