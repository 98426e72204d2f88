"""Scores for the items that nobody has clicked."""

import numpy as np

from nextclick_models.sessions import Bools, Floats


def place_by_first_stage(scores: Floats, query_scores: Floats, unclicked: Bools) -> None:
    """Change the ranker's `scores`, so that each such item has as many clicked ones before it as it has by stage one.

    All are [prefixes, head]. The ranker would bury these items: it takes a lack of clicks and links for a bad sign.
    """
    counts = unclicked.sum(1)
    only_new = counts == unclicked.shape[1]
    scores[only_new] = query_scores[only_new]
    if not len(rows := np.flatnonzero((counts > 0) & ~only_new)):
        return
    new, queried = unclicked[rows], query_scores[rows].astype(np.float64)
    ladder, rungs = (np.sort(np.where(new, np.nan, own), 1) for own in (queried, scores[rows]))
    within = queried.clip(ladder[:, :1], np.nanmax(ladder, 1, keepdims=True))
    # Each row is moved to a range of its own, so that one interpolation does for all.
    shifts, is_rung = np.arange(len(rows))[:, None] * (np.ptp(queried) + 1), ~np.isnan(ladder)
    placed = np.interp(within + shifts, (ladder + shifts)[is_rung], rungs[is_rung]) + (queried - within)
    scores[rows] = np.where(new, placed, scores[rows])
