"""Dropping clicks or sessions from one block of sessions."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.hashing import hash_text, hash_together
from nextclick.logs.cells import as_array, as_mask
from nextclick_models.sessions import Bools, Ints, offsets_of, spread


def lengths_of(sessions: pa.Table) -> Ints:
    return pc.list_value_length(sessions["items"]).to_numpy().astype(np.int64)


def clicks_of(sessions: pa.Table) -> pa.Array:
    return as_array(pc.list_flatten(sessions["items"]))


def keep_clicks(sessions: pa.Table, kept: Bools) -> pa.Table:
    left = np.bincount(_places(sessions)[1][kept], minlength=len(sessions))
    columns = dict(zip(sessions.column_names, sessions.filter(left > 0).columns, strict=True))
    offsets = offsets_of(left[left > 0])
    for name in {"items", "times"} & columns.keys():
        values = as_array(pc.list_flatten(sessions[name])).filter(kept)
        columns[name] = pa.ListArray.from_arrays(offsets, values)
        if name == "times":
            columns["end_time"] = values.take(offsets[1:] - 1)
    return pa.table(columns)


def without_immediate_repeats(sessions: pa.Table) -> pa.Table:
    items = clicks_of(sessions).dictionary_encode().indices.to_numpy()
    return keep_clicks(sessions, (_places(sessions)[0] == 0) | (items != np.roll(items, 1)))


def first_clicks(count: int, sessions: pa.Table) -> pa.Table:
    return keep_clicks(sessions, _places(sessions)[0] < count)


def only_items(items: pa.Array, sessions: pa.Table) -> pa.Table:
    return keep_clicks(sessions, as_mask(pc.is_in(clicks_of(sessions), items)))


def of_length(least: int, most: float, sessions: pa.Table) -> pa.Table:
    lengths = lengths_of(sessions)
    return sessions.filter((lengths >= least) & (lengths <= most))


def as_users_sets(sessions: pa.Table) -> pa.Table:
    sessions = sessions.filter(sessions["user"].is_valid())
    pairs = _places(sessions)[1] << 32 | clicks_of(sessions).dictionary_encode().indices.to_numpy()
    first = np.zeros(len(pairs), bool)
    first[np.unique(pairs, return_index=True)[1]] = True
    return keep_clicks(sessions, first)


def share_of_sets(start: float, stop: float, sets: pa.Table) -> pa.Table:
    """Each pair draws a fixed number from 0 to 1. Each user's lowest counts as 0, so the first share has them all."""
    owner = _places(sets)[1]
    draws = (hash_together(hash_text(sets["user"])[owner], hash_text(clicks_of(sets))) >> 11) / 2.0**53
    draws[draws == np.minimum.reduceat(draws, offsets_of(lengths_of(sets))[:-1])[owner]] = 0
    return keep_clicks(sets, (draws >= start) & (draws < stop))


def _places(sessions: pa.Table) -> tuple[Ints, Ints]:
    """Each click's place in its session, and its session."""
    return spread(np.zeros(len(sessions), np.int64), lengths_of(sessions))
