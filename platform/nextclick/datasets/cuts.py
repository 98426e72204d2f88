"""Where periods and shards begin, from a sample of session ends."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.blocks import summaries
from nextclick.datasets.folder import PeriodName
from nextclick.datasets.hashing import hash_numbers
from nextclick.datasets.sessions import LogSessions
from nextclick.errors import UserError
from nextclick.logs.sessionise import by_end
from nextclick_models.sessions import Ints

SHARD_CLICKS = 1_000_000
SAMPLED_CLICKS = 1_000_000  # up to here the sample is every session


@dataclass(frozen=True)
class Cuts:
    """Shard i holds the sessions that end at or after cut i - 1 and before cut i."""

    times: Ints
    orders: Ints
    periods: list[PeriodName]  # of each shard

    def shard_of(self, sessions: pa.Table) -> Ints:
        time, order = sessions["end_time"].to_numpy(), sessions["end_order"].to_numpy()
        shard = np.searchsorted(self.times, time, "left")
        tied_until = np.searchsorted(self.times, time, "right")
        for first in np.unique(shard[tied_until > shard]):
            tied = time == self.times[first]
            shard[tied] += np.searchsorted(self.orders[self.times == self.times[first]], order[tied], "right")
        return shard


def find_cuts(
    log: str, sessions: LogSessions, first: PeriodName, later: dict[PeriodName, float], shard_clicks: int
) -> Cuts:
    """The `later` periods take their shares of the sessions with examples, and `first` takes all before them."""
    rate = min(1.0, SAMPLED_CLICKS / sessions.tally.clicks)
    sample = pa.concat_tables(summaries(sessions.blocks, partial(_sample_ends, rate)))
    sample = sample.take(by_end(sample))
    lengths = sample["length"].to_numpy()
    usable = np.flatnonzero(lengths > 1)

    sizes = {period: max(1, round(share * len(usable))) for period, share in later.items() if share}
    if sizes and len(usable) <= len(sizes):
        found = f"only {len(usable)}" if rate == 1 and len(usable) else "no" if rate == 1 else "almost no"
        raise UserError(
            f"{log} has {found} session{'s' * (len(usable) != 1)} of two or more clicks, and each of "
            f"{', '.join([first, *sizes])} needs one. `nextclick inspect` shows how the log is read."
        )
    while sizes and sum(sizes.values()) >= len(usable):  # rounding took the first period's last session
        sizes[max(sizes, key=sizes.__getitem__)] -= 1
    later_starts = usable[len(usable) - np.cumsum([*reversed(sizes.values())], dtype=np.int64)[::-1]]
    bounds = [0, *later_starts, len(lengths)]

    starts: list[int] = []
    periods: list[PeriodName] = []
    for period, start, end in zip([first, *sizes], bounds, bounds[1:], strict=False):
        own = start + _shard_starts(lengths[start:end] / rate, shard_clicks)
        starts += own.tolist()
        periods += [period] * len(own)
    return Cuts(sample["end_time"].to_numpy()[starts[1:]], sample["end_order"].to_numpy()[starts[1:]], periods)


def _shard_starts(clicks: np.ndarray, shard_clicks: int) -> Ints:
    """Even shards, as few as stay near the limit."""
    shards = max(1, int(np.ceil(clicks.sum() / shard_clicks)))
    starts = np.searchsorted(np.cumsum(clicks), np.arange(1, shards) * clicks.sum() / shards, "right")
    return np.unique(np.r_[0, starts]).astype(np.int64)


def _sample_ends(rate: float, sessions: pa.Table) -> pa.Table:
    ends = sessions.select(["end_time", "end_order"]).append_column("length", pc.list_value_length(sessions["items"]))
    return ends.filter(hash_numbers(ends["end_order"].to_numpy()) / 2.0**64 <= rate)
