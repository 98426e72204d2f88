"""What a call costs. Given a model of diginetica, it compares that with a million items made of copies of it."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import nextclick
from nextclick.recommender.vocabulary import Vocabulary
from runs import row, split_folder

CALLS = 2000
BATCH = 20_000
COPIES = 24


def prefixes_of(clicks: pd.DataFrame) -> list[list[str]]:
    """A random sample of the prefixes that have a next click."""
    sessions = clicks["item_id"].astype(str).groupby(clicks["session_id"], sort=False).agg(list)
    prefixes = [session[:end] for session in sessions for end in range(1, len(session))]
    return [prefixes[index] for index in np.random.default_rng(0).permutation(len(prefixes))[:BATCH]]


def split_prefixes(split: Path) -> list[list[str]]:
    return prefixes_of(pd.read_parquet(split / "test.parquet"))


def call_milliseconds(model: nextclick.Recommender, prefixes: list[list[str]]) -> float:
    seconds = []
    for prefix in prefixes[:CALLS]:
        start = time.perf_counter()
        model.recommend(prefix)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds)


def batch_rate(model: nextclick.Recommender, prefixes: list[list[str]]) -> float:
    start = time.perf_counter()
    model.recommend_batch(prefixes)
    return len(prefixes) / (time.perf_counter() - start)


def repeated(shop: nextclick.Recommender, copies: int) -> nextclick.Recommender:
    """Disjoint copies of a two-stage model's catalogue, with their vectors, graphs and neighbour lists."""
    items, state = len(shop.items), shop.model.state_dict()
    for name in ("clicks", "table", "squared_gradients", "statistics", "surroundings", "graph.weights"):
        state[name] = torch.cat([state[name]] * copies)
    for name in ("similar", "graph.neighbours"):
        state[name] = torch.cat([state[name] + copy * items for copy in range(copies)])
    state["graph.offsets"] = torch.cat(
        [state["graph.offsets"][:1], state["graph.offsets"].diff().repeat(copies).cumsum(0)]
    )
    model = type(shop.model)(shop.model.settings)
    model.restore(state)
    ids = Vocabulary([f"{copy}/{item}" for copy in range(copies) for item in shop.items.ids])
    return nextclick.Recommender(model.eval(), ids, shop.users, shop.card, shop.version)


if __name__ == "__main__":
    small, sample = nextclick.load(sys.argv[1]), split_prefixes(split_folder("diginetica"))
    large = repeated(small, COPIES)
    scattered = [[f"{number % COPIES}/{item}" for item in prefix] for number, prefix in enumerate(sample)]
    row("Items", "One call, ms")
    for model, prefixes in [(small, sample), (large, scattered)] * 2:
        row(f"{len(model.items):,}", f"{call_milliseconds(model, prefixes):.2f}")
