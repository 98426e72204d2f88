"""Large made-up logs: Zipf popularity, long-tailed session lengths, repeats, interleaved sessions and one crawler."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from nextclick_models.sessions import offsets_of, spread

CRAWLER_CLICKS = 100_000
_CLICKS_AT_ONCE = 2_000_000
_AISLE = 50  # items that tend to be clicked together
_START_MILLISECONDS = 1_767_225_600_000
_SPAN_MILLISECONDS = 90 * 86_400_000


def write_log(path: Path, clicks: int, items: int, mean_length: float = 6, seed: int = 0) -> Path:
    """A CSV file in time order, unless it exists. Every item occurs, given ten clicks for each."""
    if path.exists():
        return path
    random, parts = np.random.default_rng(seed), math.ceil(clicks / _CLICKS_AT_ONCE)
    popularity = np.cumsum(1 / np.arange(1, items + 1))
    shelf = random.permutation(items)  # of each popularity rank
    draft, first_session, span = path.with_suffix(".draft"), 0, _SPAN_MILLISECONDS // parts
    with draft.open("wb") as file:
        for part, rarest in enumerate(np.array_split(random.permutation(items), parts)):
            crawler = min(CRAWLER_CLICKS, clicks // 100) if part == 0 else 0
            lengths = _lengths(random, clicks // parts, mean_length, crawler)
            place, session = spread(np.zeros(len(lengths), np.int64), lengths)
            entry = shelf[np.searchsorted(popularity, random.random(len(place)) * popularity[-1])]
            moves = (place == 0) | (random.random(len(place)) < 0.15)
            aisle = entry[np.maximum.accumulate(np.where(moves, np.arange(len(place)), 0))]
            item = np.where(moves, aisle, (aisle + random.zipf(1.4, len(place)) % _AISLE - 1) % items)
            item[random.choice(len(item), min(len(rarest), len(item) // 10), replace=False)] = rarest[: len(item) // 10]
            pauses = random.exponential(40_000, len(place)).astype(np.int64).cumsum()
            since_start = pauses - pauses[offsets_of(lengths)[:-1]][session]
            began = _START_MILLISECONDS + part * span + np.sort(random.integers(span, size=len(lengths)))
            users = random.integers(max(1, clicks // 50), size=len(lengths))
            table = pa.table(
                {
                    "session_id": first_session + session,
                    "user_id": pa.array(users[session], mask=(random.random(len(lengths)) < 0.6)[session]),
                    "item_id": item,
                    "timestamp": began[session] + since_start,
                }
            )
            options = pyarrow.csv.WriteOptions(include_header=part == 0, quoting_header="none")
            pyarrow.csv.write_csv(table.sort_by("timestamp"), file, options)
            first_session += len(lengths)
    return draft.rename(path)


def _lengths(random: np.random.Generator, clicks: int, mean: float, crawler: int) -> np.ndarray:
    lengths = np.ceil(random.lognormal(np.log(mean - 0.5) - 0.5, 1, clicks)).astype(np.int64)
    lengths[0] = crawler or lengths[0]
    ends = lengths.cumsum()
    return np.diff(np.r_[0, ends[ends < clicks], clicks])
