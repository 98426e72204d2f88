"""Events -> sessions."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import as_array
from nextclick_models.sessions import Ints


def owners(events: pa.Table) -> pa.Array:
    """What ties a click to others: its session id, or else its user. Null for an anonymous click with no session."""
    return as_array(events["session" if "session" in events.column_names else "user"])


def sessionise(events: pa.Table, gap: timedelta) -> pa.Table:
    """One row a session, from at least one event and all events of each owner. `order` is their place in the log.

    Columns: session_id, user, items, times where the log has them, start_order, end_time and end_order.
    """
    timed, cut_by_gap = "time" in events.column_names, "session" not in events.column_names
    order = events["order"].to_numpy()
    time = events["time"].to_numpy() if timed else np.zeros_like(order)
    owner_ids = owners(events)
    owner = owner_ids.dictionary_encode().indices.fill_null(-1).to_numpy()
    rows = np.lexsort((order, time, owner))
    owner, time, order = owner[rows], time[rows], order[rows]

    new_owner = np.r_[True, owner[1:] != owner[:-1]] | (owner < 0)
    paused = np.r_[False, np.diff(time) > gap // timedelta(microseconds=1) * 1000]
    starts = np.flatnonzero(new_owner | (paused & cut_by_gap))
    offsets = np.r_[starts, len(rows)]
    last = offsets[1:] - 1

    session_ids = owner_ids.take(rows[starts])
    if cut_by_gap:
        session_ids = _numbered(session_ids, new_owner[starts], order[starts])
    sessions = {
        "session_id": session_ids,
        "user": _first_known(as_array(events["user"]).take(rows), offsets),
        "items": pa.ListArray.from_arrays(offsets, as_array(events["item"]).take(rows)),
        "start_order": order[starts],
        "end_time": time[last],
        "end_order": order[last],
    }
    return pa.table(sessions | ({"times": pa.ListArray.from_arrays(offsets, time)} if timed else {}))


def by_end(sessions: pa.Table) -> Ints:
    return np.lexsort((sessions["end_order"].to_numpy(), sessions["end_time"].to_numpy()))


def _numbered(users: pa.Array, is_first: np.ndarray, order: Ints) -> pa.Array:
    """A user's second session is ann#2, and the log's 57th click, if anonymous, is session #57."""
    position = np.arange(len(users))
    nth = position - np.maximum.accumulate(position * is_first)
    number = pc.if_else(users.is_null(), order, nth)
    return pc.binary_join_element_wise(users.fill_null(""), pc.add(number, 1).cast(pa.string()), "#")


def _first_known(users: pa.Array, offsets: Ints) -> pa.Array:
    """A visitor who signs in halfway owns the whole session."""
    known = np.r_[np.flatnonzero(users.is_valid()), len(users)]
    first = known[np.searchsorted(known, offsets[:-1])]
    return users.take(pa.array(first, mask=first >= offsets[1:]))
