"""Where periods and shards begin, from a sample of session ends."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.folder import PeriodName
from nextclick.datasets.hashing import hash_numbers
from nextclick.datasets.ledger import counted
from nextclick.datasets.log_sessions import LogSessions
from nextclick.errors import UserError
from nextclick.logs.sessionise import by_end
from nextclick_models.sessions import Ints

SHARD_CLICKS = 1_000_000
SAMPLED_CLICKS = 1_000_000  # up to here the sample is every session
_BRACKETS = 1000


@dataclass(frozen=True)
class Cuts:
    """Shard i holds the sessions that end at or after cut i - 1 and before cut i."""

    times: Ints
    orders: Ints
    periods: list[PeriodName]  # of each shard

    @classmethod
    def at(cls, ends: pa.Table, periods: list[PeriodName]) -> "Cuts":
        return cls(ends["end_time"].to_numpy(), ends["end_order"].to_numpy(), periods)

    def shard_of(self, sessions: pa.Table) -> Ints:
        time, order = sessions["end_time"].to_numpy(), sessions["end_order"].to_numpy()
        shard = np.searchsorted(self.times, time, "left")
        tied_until = np.searchsorted(self.times, time, "right")
        for first in np.unique(shard[tied_until > shard]):
            tied = time == self.times[first]
            shard[tied] += np.searchsorted(self.orders[self.times == self.times[first]], order[tied], "right")
        return shard


def find_cuts(sessions: LogSessions, first: PeriodName, later: dict[PeriodName, float], shard_clicks: int) -> Cuts:
    """The `later` periods take their shares of the sessions with examples, and `first` takes all before them."""
    sample, rate = _sample(sessions)
    lengths = sample["length"].to_numpy()
    usable = np.flatnonzero(lengths > 1)

    sizes = {period: max(1, round(share * len(usable))) for period, share in later.items() if share}
    if sizes and len(usable) <= len(sizes):
        found = f"only {counted(len(usable), 'session')}" if len(usable) else "no sessions"
        raise UserError(
            f"{sessions.name} has {found if rate == 1 else 'almost no sessions'} of two or more clicks, and each of "
            f"{', '.join([first, *sizes])} needs one. `nextclick inspect` shows how the log is read and cleaned."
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
    return Cuts.at(sample.take(np.array(starts[1:], np.int64)), periods)


def exact_cut(sessions: LogSessions, weigh: Callable[[pa.Table], Ints], share: float) -> Cuts:
    """One cut, before the fewest latest sessions that have this share of the weight.

    A sample brackets it, and only the sessions of one bracket come to the driver.
    """
    sample, _ = _sample(sessions)
    brackets = Cuts.at(sample[:: len(sample) // _BRACKETS + 1], [])
    weights = np.sum(list(sessions.summaries(partial(_weigh_brackets, brackets, weigh))), axis=0)
    from_the_end = np.cumsum(weights[::-1])
    if not from_the_end[-1]:
        raise UserError(f"{sessions.name} has no session of two or more clicks.")
    wanted = max(1, int(share * from_the_end[-1]))
    passed = int(np.searchsorted(from_the_end, wanted))
    bracket = len(weights) - 1 - passed
    ends = pa.concat_tables(sessions.summaries(partial(_ends_in_bracket, brackets, bracket, weigh)))
    ends = ends.take(by_end(ends)[::-1])
    reached = from_the_end[passed] - weights[bracket] + np.cumsum(ends["weight"].to_numpy())
    return Cuts.at(ends.slice(int(np.searchsorted(reached, wanted)), 1), [])


def _weigh_brackets(brackets: Cuts, weigh: Callable[[pa.Table], Ints], sessions: pa.Table) -> Ints:
    return np.bincount(brackets.shard_of(sessions), weigh(sessions), len(brackets.times) + 1).astype(np.int64)


def _ends_in_bracket(brackets: Cuts, bracket: int, weigh: Callable[[pa.Table], Ints], sessions: pa.Table) -> pa.Table:
    ends = sessions.select(["end_time", "end_order"]).append_column("weight", pa.array(weigh(sessions)))
    return ends.filter(brackets.shard_of(sessions) == bracket)


def _sample(sessions: LogSessions) -> tuple[pa.Table, float]:
    """Some sessions' ends, in order, and the rate at which they were drawn."""
    rate = min(1.0, SAMPLED_CLICKS / sessions.clicks)
    sample = pa.concat_tables(sessions.summaries(partial(_sample_ends, rate)))
    return sample.take(by_end(sample)), rate


def _shard_starts(clicks: np.ndarray, shard_clicks: int) -> Ints:
    """Even shards, as few as stay near the limit."""
    shards = max(1, int(np.ceil(clicks.sum() / shard_clicks)))
    starts = np.searchsorted(np.cumsum(clicks), np.arange(1, shards) * clicks.sum() / shards, "right")
    return np.unique(np.r_[0, starts]).astype(np.int64)


def _sample_ends(rate: float, sessions: pa.Table) -> pa.Table:
    ends = sessions.select(["end_time", "end_order"]).append_column("length", pc.list_value_length(sessions["items"]))
    return ends.filter(hash_numbers(ends["end_order"].to_numpy()) / 2.0**64 <= rate)
