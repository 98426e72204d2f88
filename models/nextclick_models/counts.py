"""Plain summaries of sessions. Importing these does not import PyTorch."""

import numpy as np

from nextclick_models.sessions import Arrays, Sessions


def count_clicks(sessions: Sessions) -> Arrays:
    """What every model counts."""
    items, clicks = np.unique(sessions.items, return_counts=True)
    np.subtract.at(clicks, np.searchsorted(items, sessions.items[~sessions.fresh]), 1)
    return {"items": items, "clicks": clicks}


def whole_sessions(sessions: Sessions) -> Arrays:
    """Of a session that continues, the part from the click before its first fresh one."""
    starts, fresh = sessions.offsets[:-1], np.flatnonzero(sessions.fresh)
    starts = np.maximum(starts, fresh[np.searchsorted(fresh, starts)] - 1)
    spans = {"starts": starts, "ends": sessions.offsets[1:]}
    return (
        count_clicks(sessions) | spans | {"sequence": sessions.items, "users": sessions.users, "clock": sessions.clock}
    )


def session_items(sessions: Sessions) -> Arrays:
    pair_sessions, pair_items = sessions.distinct_items()
    return count_clicks(sessions) | {"pair_sessions": pair_sessions, "pair_items": pair_items, "users": sessions.users}
