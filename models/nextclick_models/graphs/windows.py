"""Prefixes as windows on shared clicks, for encoders that read all prefixes of a session in one pass."""

import numpy as np
from numpy.typing import NDArray

from nextclick_models.graphs.batches import ClickBatch
from nextclick_models.sessions import Prefixes, offsets_of, spread


class WindowBatch[A](ClickBatch[A]):
    """A pair is one prefix and one of its clicks."""

    last: A  # [prefixes] the last click of each
    lengths: A  # [prefixes]
    first_pair: A  # [prefixes]
    pair_click: A  # [pairs]
    pair_prefix: A
    pair_age: A  # clicks from there to the prefix's end


def click_windows(prefixes: Prefixes) -> WindowBatch[NDArray]:
    """Each click appears once in `items`, however many prefixes hold it."""
    lengths = prefixes.lengths
    positions, owner = spread(prefixes.starts, lengths)
    distinct, pair_click = np.unique(positions, return_inverse=True)
    offsets = offsets_of(lengths)
    return {
        "items": prefixes.items[distinct],
        "positions": distinct,
        "last": pair_click[offsets[1:] - 1],
        "lengths": lengths,
        "first_pair": offsets[:-1],
        "pair_click": pair_click,
        "pair_prefix": owner,
        "pair_age": prefixes.ends[owner] - 1 - positions,
    }
