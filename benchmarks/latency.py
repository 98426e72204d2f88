"""What a call costs. Run alone, it compares the default model on 43,000 items and on a million."""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import nextclick
from runs import row, train

CALLS = 2000
BATCH = 20_000
CATEGORY_ITEMS = 200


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


def generated_log(items: int, clicks: int) -> pd.DataFrame:
    """Sessions of about five clicks, each within one category. Every item is clicked, and some much more often."""
    random = np.random.default_rng(0)
    skewed = (CATEGORY_ITEMS * random.random(clicks - items) ** 3).astype(int)
    category = (items // CATEGORY_ITEMS * random.random(clicks - items) ** 2).astype(int)
    item = random.permutation(np.r_[np.arange(items), category * CATEGORY_ITEMS + skewed])
    item = item[np.argsort(item // CATEGORY_ITEMS, kind="stable")]
    session = np.cumsum((random.random(clicks) < 0.2) | (np.diff(item // CATEGORY_ITEMS, prepend=0) > 0))
    log = pd.DataFrame({"session_id": random.permutation(session[-1] + 1)[session], "item_id": item})
    return log.sort_values("session_id", kind="stable")


if __name__ == "__main__":
    row("Items", "Clicks", "Training, s", "Peak GB", "One call, ms", "Sessions a second")
    for size, length in ((43_000, 200_000), (1_000_000, 2_000_000)):
        with TemporaryDirectory() as scratch:
            log, file, out = generated_log(size, length), Path(scratch, "log.parquet"), Path(scratch, "model")
            log.to_parquet(file)
            short = "--set epochs=1 --set warm_epochs=1 --set ranker_epochs=1 --validation-share 0.02 --test-share 0"
            run = train(file, out, short)
            model, sample = nextclick.load(out), prefixes_of(log.tail(100_000))
            costs = f"{call_milliseconds(model, sample):.2f}", f"{batch_rate(model, sample):,.0f}"
            row(f"{len(model.items):,}", f"{length:,}", f"{run.seconds:.0f}", f"{run.peak_bytes / 1e9:.1f}", *costs)
