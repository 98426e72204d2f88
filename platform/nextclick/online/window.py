"""Which examples an update trains on: GAG's strategies."""

from collections.abc import Callable

import numpy as np

from nextclick.online.options import Strategy
from nextclick_models.sessions import Bools, Floats, Ints


def choose_window(
    strategy: Strategy, novel: Bools, size: int, distances_of: Callable[[Ints], Floats], random: np.random.Generator
) -> Ints:
    """`novel` marks the candidates from sessions with a new item or user. Forced ones may overfill the window."""
    forced = novel & (strategy in ("full", "fix-new"))
    others, room = np.flatnonzero(~forced), max(0, size - int(forced.sum()))
    if 0 < room < len(others):
        # A race of exponential clocks draws without replacement, each time in proportion to the weights.
        times = random.exponential(size=len(others))
        if strategy in ("full", "wass-uni"):
            times /= np.maximum(distances_of(others), 1e-12)
        others = others[times.argsort()]
    return np.r_[np.flatnonzero(forced), others[:room]]
