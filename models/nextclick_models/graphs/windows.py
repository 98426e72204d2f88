"""Prefixes as windows on shared clicks, for encoders that read all prefixes of a session in one pass."""

import numpy as np

from nextclick_models.sessions import Arrays, Prefixes, offsets_of, spread


def click_windows(prefixes: Prefixes) -> Arrays:
    """Each click appears once in `items`, however many prefixes hold it. A pair is one prefix and one of its clicks."""
    lengths = prefixes.lengths
    positions, owner = spread(prefixes.starts, lengths)
    distinct, pair_click = np.unique(positions, return_inverse=True)
    offsets = offsets_of(lengths)
    return {
        "items": prefixes.items[distinct],
        "last": pair_click[offsets[1:] - 1],
        "lengths": lengths,
        "first_pair": offsets[:-1],
        "pair_click": pair_click,
        "pair_prefix": owner,
        "pair_age": prefixes.ends[owner] - 1 - positions,
    }
