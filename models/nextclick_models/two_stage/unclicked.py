"""Scores for the items that nobody has clicked."""

import numpy as np

from nextclick_models.sessions import Bools, Floats


def place_by_first_stage(scores: Floats, query_scores: Floats, unclicked: Bools) -> None:
    """Change the ranker's `scores`, so that each such item has as many clicked ones before it as it has by stage one.

    All are [prefixes, head]. The ranker would bury these items: it takes a lack of clicks and links for a bad sign.
    """
    for row in np.flatnonzero(unclicked.any(1)):
        new, queried = unclicked[row], query_scores[row]
        if new.all():
            scores[row] = queried
            continue
        ladder, rungs = np.sort(queried[~new]), np.sort(scores[row, ~new])
        within = queried[new].clip(ladder[0], ladder[-1])
        scores[row, new] = np.interp(within, ladder, rungs) + (queried[new] - within)
