"""POP and S-POP: the baselines that only count."""

import numpy as np

from nextclick_models.contract import Model, Settings
from nextclick_models.sessions import Floats, Ints, Prefixes


class Pop(Model[Settings]):
    """An item's score is its number of clicks in training."""

    def scores(self, prefixes: Prefixes, among: Ints | None = None) -> Floats:
        clicks = self.clicks.cpu().numpy().astype(np.float32)
        return np.tile(clicks if among is None else clicks[among], (len(prefixes), 1))


class SessionPop(Model[Settings]):
    """An item's score is its number of clicks in the session, plus a fraction that grows with its popularity."""

    def scores(self, prefixes: Prefixes, among: Ints | None = None) -> Floats:
        # Spacing the distinct popularities evenly keeps them apart in single precision.
        levels, level = np.unique(self.clicks.cpu().numpy(), return_inverse=True)
        scores = np.tile((level / len(levels)).astype(np.float32), (len(prefixes), 1))
        items, owner = prefixes.clicks()
        np.add.at(scores, (owner, items), np.float32(1))
        return scores if among is None else scores[:, among]
