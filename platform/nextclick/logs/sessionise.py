"""Events -> sessions.

A table of sessions has a list for each click column, named by its plural: `items`, `times`, `kinds`.
"""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import as_array, as_mask
from nextclick_models.clicks import DEFAULTS
from nextclick_models.pairs import pack_pairs
from nextclick_models.sessions import Bools, Ints

CLICK_LISTS = {name: f"{name}s" for name in ("item", *DEFAULTS)}
SECOND = 10**9  # times are in nanoseconds

_OWNER_ROLES = ("session", "visitor", "user")
_NONE = -1
_RARELY_SHARED = 0.05  # of the session ids


class SessionRows(NamedTuple):
    """Which events make up each session."""

    rows: Ints  # of the events: by session, then time, then place in the log
    session: Ints  # a number for each of those rows

    def where(self, kept: Bools) -> "SessionRows":
        return SessionRows(self.rows[kept], self.session[kept])


def owners(events: pa.Table) -> pa.Array:
    """What ties a click to others: its session id, or else its visitor, or else its user. Null if it has none."""
    first, *others = (as_array(events[role]) for role in _OWNER_ROLES if role in events.column_names)
    return pc.coalesce(first, *others) if first.null_count else first


def sessionise(events: pa.Table, gap: timedelta) -> pa.Table:
    return as_sessions(events, group_events(events, gap))


def group_events(events: pa.Table, gap: timedelta, split_shared_ids: bool = True) -> SessionRows:
    """Takes at least one event, and all events of each owner. Their column `order` is their place in the log."""
    owner, has_session_id = _owner_numbers(events), _present(events, "session")
    longest_pause = gap // timedelta(microseconds=1) * 1000
    if split_shared_ids and has_session_id.any():
        owner = _split_shared_ids(events, owner, has_session_id, longest_pause)
    time = _times(events)
    rows = np.lexsort((events["order"].to_numpy(), time, owner))
    starts = starts_of_runs(owner[rows])
    if not has_session_id.all():
        paused = np.diff(time[rows]) > longest_pause
        starts[1:] |= paused & ~has_session_id[rows[1:]]
    return SessionRows(rows, np.cumsum(starts))


def as_sessions(events: pa.Table, grouping: SessionRows) -> pa.Table:
    """One row a session: session_id, source_id, user, visitor if any, start_order, end_time, end_order, the lists."""
    rows = grouping.rows
    offsets = np.r_[np.flatnonzero(starts_of_runs(grouping.session)), len(rows)]
    first, last = rows[offsets[:-1]], rows[offsets[1:] - 1]
    order = events["order"].to_numpy()
    columns = {"start_order": order[first], "end_time": _times(events)[last], "end_order": order[last]}
    for role in "user", "visitor":
        if role in events.column_names:
            columns[role] = _first_known(as_array(events[role]), rows, offsets)
    for name, list_name in CLICK_LISTS.items():
        if name in events.column_names:
            columns[list_name] = pa.ListArray.from_arrays(offsets, as_array(events[name]).take(rows))
    sessions, source_ids = pa.table(columns), owners(events).take(first)
    names = _session_names(sessions, source_ids, _present(events, "session")[first])
    return sessions.add_column(0, "session_id", names).add_column(1, "source_id", source_ids)


def people_of(sessions: pa.Table) -> pa.Array:
    """Each session's visitor, or else its user."""
    return as_array(pc.coalesce(*(sessions[role] for role in ("visitor", "user") if role in sessions.column_names)))


def by_end(sessions: pa.Table) -> Ints:
    return np.lexsort((sessions["end_order"].to_numpy(), sessions["end_time"].to_numpy()))


def starts_of_runs(values: np.ndarray) -> Bools:
    """Marks the first value, and each that differs from the one before it."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def codes_of(ids: pa.Array | pa.ChunkedArray) -> Ints:
    """Equal ids get equal numbers from 0, and null gets -1."""
    return as_array(ids).dictionary_encode().indices.fill_null(_NONE).to_numpy().astype(np.int64)


def _times(events: pa.Table) -> Ints:
    return events["time"].to_numpy() if "time" in events.column_names else np.zeros(len(events), np.int64)


def _present(events: pa.Table, role: str) -> Bools:
    return as_mask(events[role].is_valid()) if role in events.column_names else np.zeros(len(events), bool)


def _owner_numbers(events: pa.Table) -> Ints:
    """Session 7 and user 7 are different owners, and a click with no owner is its own."""
    owner = np.full(len(events), _NONE)
    for role in _OWNER_ROLES:
        if role in events.column_names and (lacking := owner == _NONE).any():
            codes = codes_of(events[role])
            owner = np.where(lacking & (codes != _NONE), owner.max() + 1 + codes, owner)
    lacking = owner == _NONE
    owner[lacking] = owner.max() + 1 + np.arange(lacking.sum())
    return owner


def _split_shared_ids(events: pa.Table, owner: Ints, has_session_id: Bools, longest_pause: int) -> Ints:
    """An id that several visitors have is a session of each. Users stand in where a session names no visitor."""
    person, names_visitor = codes_of(events["user"]), np.zeros(owner.max() + 1, bool)
    if "visitor" in events.column_names:
        visitor = codes_of(events["visitor"])
        names_visitor[owner[visitor != _NONE]] = True
        person = np.where(names_visitor[owner], visitor, person)
    known = np.flatnonzero((person != _NONE) & has_session_id)
    someone = np.full(len(names_visitor), _NONE)
    someone[owner[known]] = person[known]
    is_shared = np.zeros(len(names_visitor), bool)
    is_shared[owner[known[someone[owner[known]] != person[known]]]] = True
    if not is_shared.any():
        return owner
    if is_shared.sum() < _RARELY_SHARED * np.count_nonzero(someone != _NONE):
        rows = known[is_shared[owner[known]]]
        switches = _account_switches(owner[rows], person[rows], _times(events)[rows], longest_pause)
        is_shared[switches[~names_visitor[switches]]] = False
    return pack_pairs(owner, np.where(is_shared[owner], person + 1, 0))


def _account_switches(owner: Ints, user: Ints, time: Ints, longest_pause: int) -> Ints:
    """The sessions in which one user takes over from another, once and without a pause."""
    rows = np.lexsort((time, owner))
    changes = np.flatnonzero(starts_of_runs(user[rows]) & ~starts_of_runs(owner[rows]))
    after, before = rows[changes], rows[changes - 1]
    only_change = np.bincount(owner[after])[owner[after]] == 1
    return owner[after[only_change & (time[after] - time[before] <= longest_pause)]]


def _session_names(sessions: pa.Table, source_ids: pa.Array, has_session_id: Bools) -> pa.Array:
    """Ann's second session is ann#2, her part of a shared session 7 is 7#ann, and an anonymous 57th click is #57."""
    follows_same = np.r_[False, as_mask(pc.equal(source_ids[1:], source_ids[:-1]))]
    is_shared = has_session_id & (follows_same | np.roll(follows_same, -1))
    if has_session_id.all() and not is_shared.any():
        return source_ids
    position = np.arange(len(sessions))
    nth = position - np.maximum.accumulate(np.where(follows_same, 0, position))
    number = np.where(as_mask(source_ids.is_null()), sessions["start_order"].to_numpy(), nth) + 1
    suffix = pc.if_else(is_shared, people_of(sessions).fill_null(""), pa.array(number).cast(pa.string()))
    names = pc.binary_join_element_wise(source_ids.fill_null(""), suffix, "#")
    return pc.if_else(has_session_id & ~is_shared, source_ids, names)


def _first_known(ids: pa.Array, rows: Ints, offsets: Ints) -> pa.Array:
    """A visitor who signs in halfway owns the whole session."""
    known = np.r_[np.flatnonzero(as_mask(ids.is_valid())[rows]), len(rows)]
    first = known[np.searchsorted(known, offsets[:-1])]
    is_missing = first >= offsets[1:]
    return ids.take(pa.array(rows[np.where(is_missing, 0, first)], mask=is_missing))
