"""What the two-stage model counts in a run of sessions. Importing this does not import PyTorch."""

import numpy as np
from numpy.typing import NDArray

from nextclick_models.counts import count_clicks
from nextclick_models.graphs.items import count_edges
from nextclick_models.sessions import UNKNOWN, Arrays, Floats, Ints, Sessions, offsets_of

# Columns of the item statistics: clicks that fade over each of these many horizons, then plain counts.
POPULARITY_HORIZONS = np.array([1 / 32, 1 / 8, 1 / 2, 2])
SESSIONS, REPEATS, IMMEDIATE_REPEATS, EXITS, STATISTICS = range(len(POPULARITY_HORIZONS), len(POPULARITY_HORIZONS) + 5)
GRAPH_HORIZONS = 2.5
_LONGEST_GAP = 1 / 8


def ageing(gaps: NDArray[np.float64], horizon: float) -> NDArray[np.float64]:
    """Time between sessions, in horizons. It is capped, so that an outage or one wild timestamp erases nothing."""
    return np.clip(gaps / horizon, 0, _LONGEST_GAP)


def summarise(sessions: Sessions, horizon: float, neighbours: int, history: int) -> Arrays:
    elapsed = ageing(np.diff(sessions.clock, prepend=sessions.clock[0]), horizon).cumsum()
    age = elapsed[-1] - elapsed
    graph = count_edges(sessions, np.exp(-age / GRAPH_HORIZONS).astype(np.float32), neighbours)
    counts = count_clicks(sessions)
    return (
        counts
        | graph._asdict()
        | _histories(sessions, history)
        | {
            "statistics": _statistics(sessions, age)[counts["items"]],
            "clock": sessions.clock[[0, -1]],
            "elapsed": elapsed[-1:],
        }
    )


def _statistics(sessions: Sessions, age: NDArray[np.float64]) -> Floats:
    items, count = sessions.items, sessions.items.max() + 1
    owner = np.repeat(np.arange(len(sessions)), sessions.lengths)
    statistics, fresh = np.empty((count, STATISTICS), np.float32), sessions.fresh
    for column, horizons in enumerate(POPULARITY_HORIZONS):
        statistics[:, column] = np.bincount(items, np.exp(-age / horizons)[owner] * fresh)
    statistics[:, SESSIONS:] = _habits(items, owner, count) - _habits(items[~fresh], owner[~fresh], count)
    return statistics


def _habits(items: Ints, owner: Ints, count: int) -> Ints:
    """[count, the columns from SESSIONS on]"""
    visits, clicks = np.unique(owner << 32 | items, return_counts=True)
    visited, ends = visits & 0xFFFFFFFF, np.diff(owner, append=-1) != 0
    again = (np.diff(items, append=-1) == 0) & ~ends
    return np.column_stack(
        [np.bincount(c, minlength=count) for c in (visited, visited[clicks > 1], items[again], items[ends])]
    )


def _histories(sessions: Sessions, length: int) -> Arrays:
    """Each user's latest clicks, newest first, padded with UNKNOWN."""
    clicker = np.repeat(sessions.users, sessions.lengths)
    newest_first = np.flatnonzero((clicker != UNKNOWN) & sessions.fresh)[::-1]
    order = newest_first[np.argsort(clicker[newest_first], kind="stable")]
    users, row, clicks = np.unique(clicker[order], return_inverse=True, return_counts=True)
    place = np.arange(len(order)) - offsets_of(clicks)[row]
    kept = place < length
    histories = np.full((len(users), length), UNKNOWN, np.int32)
    histories[row[kept], place[kept]] = sessions.items[order[kept]]
    return {"users": users, "histories": histories}


def extend_histories(old: NDArray[np.int32], new: NDArray[np.int32]) -> NDArray[np.int32]:
    both = np.concatenate([new, old], 1)
    known_first: Ints = np.argsort(both == UNKNOWN, axis=1, kind="stable")
    return np.take_along_axis(both, known_first[:, : old.shape[1]], 1)
