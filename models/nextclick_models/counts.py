"""Plain summaries of sessions. Importing these does not import PyTorch."""

import numpy as np

from nextclick_models.sessions import Arrays, Sessions


def count_clicks(sessions: Sessions) -> Arrays:
    """What every model takes in."""
    items, clicks = np.unique(sessions.items, return_counts=True)
    return {"items": items, "clicks": clicks}


def whole_sessions(sessions: Sessions) -> Arrays:
    own = {"sequence": sessions.items, "offsets": sessions.offsets, "users": sessions.users, "clock": sessions.clock}
    return count_clicks(sessions) | own


def session_items(sessions: Sessions) -> Arrays:
    pair_sessions, pair_items = sessions.distinct_items()
    return count_clicks(sessions) | {"pair_sessions": pair_sessions, "pair_items": pair_items, "users": sessions.users}
