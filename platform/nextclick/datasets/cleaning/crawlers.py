"""Finding crawlers and price monitors in a whole log. Only busy visitors' sessions are gathered and looked at."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.cleaning.behaviour import (
    MIN_CLICKS,
    MIN_ROUTE_CLICKS,
    MIN_VISITS,
    Behaviour,
    Norms,
    is_fast,
    is_steady,
    pauses_in,
)
from nextclick.datasets.edits import clicks_of, lengths_of, times_of
from nextclick.datasets.executor import NO_GROUP
from nextclick.datasets.hashing import NO_KEY, Hashes, hash_ids, hash_lists, hash_numbers, hash_together
from nextclick.datasets.ledger import Ledger, counted
from nextclick.datasets.log_sessions import LogSessions
from nextclick.logs.counts import SHOWN
from nextclick.logs.sessionise import people_of
from nextclick_models.sessions import Bools, Ints, offsets_of

_LONG_SESSION_QUANTILE = 0.95
_MOST_CLICKS_OF_A_PERSON = 1_000_000  # an id with more is a crowd, and its sessions are not gathered in one task


@dataclass(frozen=True)
class Traffic:
    """A log's outline, which adds up over its blocks."""

    lengths: Counter[int]  # sessions of each length
    pace: Counter[str]  # of the pauses in short sessions, one for each person and route, so that robots do not set it
    first_time: int
    last_time: int
    anonymous_sessions: int
    person_clicks: pd.Series  # by key
    route_clicks: pd.Series  # by key

    @classmethod
    def of(cls, sessions: pa.Table) -> "Traffic":
        lengths, times = lengths_of(sessions), times_of(sessions)
        person, route = sessions["person_key"].to_numpy(), sessions["route_key"].to_numpy()
        is_ordinary = (lengths < MIN_CLICKS) & ~_is_repeated(person) & ~_is_repeated(route)
        starts = np.zeros(len(times), bool)
        starts[offsets_of(lengths)[:-1]] = True
        pauses = pauses_in(times, starts | np.repeat(~is_ordinary, lengths))
        timed = pauses > 0
        pace = {"pauses": timed, "fast": is_fast(pauses), "pairs": timed[1:] & timed[:-1], "steady": is_steady(pauses)}
        return cls(
            Counter(pd.Series(lengths).value_counts().to_dict()),
            Counter({name: np.count_nonzero(marked) for name, marked in pace.items()}),
            int(times.min()),
            int(times.max()),
            int((person == NO_KEY).sum()),
            _sum_by_key([pd.Series(lengths, person)[person != NO_KEY]]),
            _sum_by_key([pd.Series(lengths, route)[route != NO_KEY]]),
        )

    @classmethod
    def sum(cls, parts: Sequence["Traffic"]) -> "Traffic":
        return cls(
            sum((part.lengths for part in parts), Counter()),
            sum((part.pace for part in parts), Counter()),
            min(part.first_time for part in parts),
            max(part.last_time for part in parts),
            sum(part.anonymous_sessions for part in parts),
            _sum_by_key([part.person_clicks for part in parts]),
            _sum_by_key([part.route_clicks for part in parts]),
        )

    @property
    def norms(self) -> Norms:
        lengths, sessions = np.array(sorted(self.lengths.items())).T
        rank = int(_LONG_SESSION_QUANTILE * (sessions.sum() - 1))
        return Norms(
            fast_is_usual=self.pace["fast"] >= self.pace["pauses"] / 2,
            steady_is_usual=self.pace["steady"] >= self.pace["pairs"] / 2,
            long_session=int(lengths[np.searchsorted(sessions.cumsum(), rank, "right")]),
            span=self.last_time - self.first_time,
        )


def with_keys(sessions: pa.Table) -> pa.Table:
    """Adds two hashes: of who made the session, and of its length and ends, which a monitor without cookies repeats."""
    lengths, items = lengths_of(sessions), clicks_of(sessions)
    long, offsets = np.flatnonzero(lengths >= MIN_ROUTE_CLICKS), offsets_of(lengths)
    first, last = np.split(hash_ids(items.take(np.r_[offsets[long], offsets[long + 1] - 1])), 2)
    route = np.full(len(sessions), NO_KEY)
    route[long] = hash_together(first, last, lengths[long])
    sessions = sessions.append_column("person_key", pa.array(hash_ids(people_of(sessions))))
    return sessions.append_column("route_key", pa.array(route))


def without_crawlers(sessions: LogSessions, traffic: Traffic, ledger: Ledger, group_clicks: int) -> LogSessions:
    def judged(key_of: Callable[[pa.Table], Hashes], judge: Callable, clicks: int) -> list[pd.DataFrame]:
        if not clicks:
            return []
        groups = math.ceil(clicks / group_clicks)
        grouped = sessions.executor.scatter(sessions.blocks, partial(_group_by_key, key_of, groups), groups)
        return sessions.executor.gather(grouped, partial(judge, traffic.norms))[1]

    people, routes = traffic.person_clicks, traffic.route_clicks
    busy = people[(people >= MIN_CLICKS) & (people <= _MOST_CLICKS_OF_A_PERSON)]
    repeated = routes[(routes >= MIN_VISITS * MIN_ROUTE_CLICKS) & (routes <= _MOST_CLICKS_OF_A_PERSON)]
    in_long_sessions = sum(length * count for length, count in traffic.lengths.items() if length >= MIN_CLICKS)
    actor_keys = partial(_actor_keys, busy.index.to_numpy())
    verdicts = judged(actor_keys, partial(_judge_actors, actor_keys), busy.sum() + in_long_sessions)
    verdicts += judged(partial(_route_keys, repeated.index.to_numpy()), _judge_routes, repeated.sum())
    if not any(map(len, verdicts)):
        return sessions
    found = pd.concat(verdicts).drop_duplicates("end_order")
    actors = found["actor"].nunique()
    if actors > (len(people) + traffic.anonymous_sessions) / 2:  # then it is how this log's people look
        return sessions
    left = sessions.without(partial(_is_among, found["end_order"].to_numpy()))
    ledger.note("crawlers by their behaviour", sessions.clicks - left.clicks)
    ledger.crawlers += found.groupby("name")["clicks"].sum().nlargest(SHOWN).index.tolist()
    ledger.remarks.append(
        f"Crawlers: {counted(actors, 'visitor')} clicked too fast, too evenly, too much or in a loop. "
        "`nextclick inspect` names the busiest, and --no-clean keeps them."
    )
    return left


def _actor_keys(busy_people: Hashes, sessions: pa.Table) -> Hashes:
    """A busy person's key, or else one of its own for a long session."""
    person, own = sessions["person_key"].to_numpy(), hash_numbers(sessions["end_order"].to_numpy())
    return np.where(_is_in(person, busy_people), person, np.where(lengths_of(sessions) >= MIN_CLICKS, own, NO_KEY))


def _route_keys(repeated: Hashes, sessions: pa.Table) -> Hashes:
    route = sessions["route_key"].to_numpy()
    return np.where(_is_in(route, repeated), route, NO_KEY)


def _group_by_key(key_of: Callable[[pa.Table], Hashes], groups: int, sessions: pa.Table) -> Ints:
    keys = key_of(sessions)
    return np.where(keys == NO_KEY, NO_GROUP, (keys % groups).astype(np.int64))


def _judge_actors(key_of: Callable[[pa.Table], Hashes], norms: Norms, sessions: pa.Table) -> tuple[None, pd.DataFrame]:
    keys = key_of(sessions)
    behaviour = Behaviour(sessions, pd.factorize(keys)[0], norms)
    automated = behaviour.in_automated_bursts()
    regulars = np.flatnonzero(np.bincount(behaviour.actor)[behaviour.actor] >= MIN_VISITS)
    if len(regulars):
        automated[regulars] |= Behaviour(sessions.take(regulars), pd.factorize(keys[regulars])[0], norms).on_rounds()
    return None, _verdicts(sessions, keys, automated)


def _judge_routes(norms: Norms, sessions: pa.Table) -> tuple[None, pd.DataFrame]:
    keys = hash_lists(sessions["items"])
    behaviour = Behaviour(sessions, pd.factorize(keys)[0], norms)
    return None, _verdicts(sessions, keys, behaviour.on_rounds(needs_both_signs=True))


def _verdicts(sessions: pa.Table, actors: Hashes, automated: Bools) -> pd.DataFrame:
    """A row for each automated session, which its `end_order` identifies."""
    found = sessions.filter(automated)
    names = pc.coalesce(people_of(found), found["session_id"])
    columns = {"end_order": found["end_order"], "actor": actors[automated], "name": names, "clicks": lengths_of(found)}
    return pa.table(columns).to_pandas()


def _is_among(end_orders: Ints, sessions: pa.Table) -> Bools:
    return _is_in(sessions["end_order"].to_numpy(), end_orders)


def _is_repeated(keys: Hashes) -> Bools:
    return pd.Series(keys).duplicated().to_numpy() & (keys != NO_KEY)


def _is_in(keys: np.ndarray, wanted: np.ndarray) -> Bools:
    return pd.Series(keys).isin(wanted).to_numpy()


def _sum_by_key(parts: list[pd.Series]) -> pd.Series:
    return pd.concat(parts).groupby(level=0, sort=False).sum()
