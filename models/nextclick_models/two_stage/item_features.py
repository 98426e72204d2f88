"""The ranker's features that depend on an item alone."""

import numpy as np

from nextclick_models.ranking import Ranking
from nextclick_models.sessions import Floats, Ints
from nextclick_models.two_stage.counting import EXITS, IMMEDIATE_REPEATS, POPULARITY_HORIZONS, REPEATS, SESSIONS

SURROUNDING_FEATURES = 8
ITEM_FEATURES = len(POPULARITY_HORIZONS) + 4 + SURROUNDING_FEATURES
_POOLED_ITEMS = 32


def item_features(clicks: Ints, statistics: Floats, surroundings: Floats) -> Floats:
    """Popularity over each horizon and over all time, habits, and the item's `surroundings`."""
    popularity = np.log1p(np.column_stack([statistics[:, :SESSIONS], clicks]))
    return np.column_stack([popularity, _habits(clicks, statistics), surroundings]).astype(np.float32, order="C")


def surrounding_features(
    similar: Ranking, clicks: Ints, statistics: Floats, lengths: Floats, squared_gradients: Floats
) -> Floats:
    """How crowded a vector's surroundings are, how far training has pushed it, and what its neighbours are like.

    Most items have too few clicks to show their own habits, but their neighbours together have enough.
    """
    near, far = similar.scores[:, similar.scores.shape[1] // 6], similar.scores[:, -1]
    effort = np.where(squared_gradients > 0, squared_gradients, np.median(squared_gradients))  # typical, if unlearned
    training = [5 * np.log(lengths), np.log(effort + 1e-12)]
    pooled_clicks, pooled = np.zeros_like(clicks), np.zeros_like(statistics)
    for neighbours in similar.items[:, :_POOLED_ITEMS].T:
        pooled_clicks += clicks[neighbours]
        pooled += statistics[neighbours]
    return np.column_stack([near, far, *training, np.log1p(pooled_clicks), _habits(pooled_clicks, pooled)]).astype(
        np.float32
    )


def _habits(clicks: Ints, statistics: Floats) -> Floats:
    """Smoothed rates of being clicked again, of being clicked again at once, and of ending a session."""
    chances = np.column_stack([statistics[:, SESSIONS], clicks, clicks]) + 3
    return np.sqrt(statistics[:, [REPEATS, IMMEDIATE_REPEATS, EXITS]] / chances, dtype=np.float32) * 4
