"""POP and S-POP: the baselines that only count."""

import numpy as np

from nextclick_models.contract import Settings
from nextclick_models.sessions import Prefixes
from nextclick_models.voting import Votes, VotingModel


class Pop(VotingModel[Settings]):
    """The most clicked items."""

    popularity_weight = 1.0

    def votes(self, prefixes: Prefixes) -> Votes:
        return Votes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class SessionPop(VotingModel[Settings]):
    """Each click of the session is a vote for its item."""

    popularity_weight = 1.0

    def votes(self, prefixes: Prefixes) -> Votes:
        items, owner = prefixes.flat_items()
        return Votes(owner, items, np.ones(len(items)))
