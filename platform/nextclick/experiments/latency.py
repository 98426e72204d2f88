"""How long one recommendation takes."""

import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from nextclick.datasets.folder import Dataset
from nextclick.recommender.recommender import Recommender
from nextclick.runtime.scheduling import sharing_cores
from nextclick_models.sessions import UNKNOWN

_CALLS = 200
_MOST_SECONDS = 1.0


def call_milliseconds(recommender: Recommender, dataset: Dataset) -> float:
    """The median `recommend` call on examples of the test period."""
    sessions = dataset.sessions(max(dataset.manifest.periods["test"].shards, key=lambda shard: shard.examples))
    prefixes = sessions.whole().latest(0) if dataset.manifest.unordered else sessions.examples()[0]
    item_ids, user_ids = dataset.item_ids(), dataset.user_ids()

    def call_for(row: int) -> Callable[[], object]:
        items = item_ids.take(prefixes.items[prefixes.starts[row] : prefixes.ends[row]]).to_pylist()
        user = None if prefixes.users[row] == UNKNOWN else user_ids[prefixes.users[row]].as_py()
        return partial(recommender.recommend, items, user_id=user)

    with sharing_cores():
        return median_milliseconds(map(call_for, np.random.default_rng(0).integers(len(prefixes), size=1 + _CALLS)))


def median_milliseconds(calls: Iterable[Callable[[], object]]) -> float:
    """Of as many as fit in a second. The first, which warms up, is left out."""
    seconds = []
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
        if sum(seconds[1:]) > _MOST_SECONDS:
            break
    return 1000 * statistics.median(seconds[1:])
