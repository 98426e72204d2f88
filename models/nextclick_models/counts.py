"""The summary of sessions that every model takes in."""

import numpy as np

from nextclick_models.sessions import Arrays, Sessions


def count_clicks(sessions: Sessions) -> Arrays:
    items, clicks = np.unique(sessions.items, return_counts=True)
    return {"items": items, "clicks": clicks}
