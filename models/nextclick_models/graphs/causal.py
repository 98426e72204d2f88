"""What MTD reads: each click's earlier ones, and the transitions of the whole log."""

import numpy as np

from nextclick_models.counts import count_clicks
from nextclick_models.sessions import Arrays, Prefixes, Sessions, offsets_of, spread


def causal_pairs(prefixes: Prefixes) -> Arrays:
    """A pair is a click, `pair_query`, and itself or an earlier click of its prefix, `pair_key`."""
    items, graph = prefixes.flat_items()
    offsets, clicks = offsets_of(prefixes.lengths), np.arange(len(items))
    seen = clicks - offsets[graph] + 1
    pair_key, pair_query = spread(offsets[graph], seen)
    return {
        "items": items,
        "graph": graph,
        "first": offsets[:-1],
        "last": offsets[1:] - 1,
        "age": offsets[graph + 1] - 1 - clicks,
        "first_pair": offsets_of(seen)[:-1],
        "pair_query": pair_query,
        "pair_key": pair_key,
    }


def global_transitions(sessions: Sessions) -> Arrays:
    """The entries of A + I as `a << 32 | b`, where A links consecutive clicks both ways."""
    counts = count_clicks(sessions)
    later, _ = spread(sessions.offsets[:-1] + 1, sessions.lengths - 1)
    before, after, items = sessions.items[later - 1], sessions.items[later], counts["items"]
    return counts | {"edges": np.unique(np.r_[before << 32 | after, after << 32 | before, items << 32 | items])}
