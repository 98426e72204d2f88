"""Next-item metrics, from whole-number counts that add up the same in any order."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from nextclick.evaluation.breakdown import Slices
from nextclick_models.ranking import Ranking
from nextclick_models.sessions import UNKNOWN, Ints


@dataclass
class Tally:
    """What is needed for any cut-off up to `depth`."""

    ranks: Ints  # ranks[r] targets came r-th; ranks[0] were missed
    best_place: Ints  # for each item, the highest that it stood in any list
    unknown_targets: int = 0
    slices: Slices = field(default_factory=lambda: Slices(("HR", "MRR")))

    @classmethod
    def empty(cls, depth: int, items: int) -> "Tally":
        return cls(np.zeros(depth + 1, np.int64), np.full(items, np.iinfo(np.int64).max))

    @property
    def depth(self) -> int:
        return len(self.ranks) - 1

    @property
    def examples(self) -> int:
        return int(self.ranks.sum())

    def add(self, ranking: Ranking, targets: Ints) -> Ints:
        """Returns each target's rank, or 0. It ranks behind every equal score, so lists are one longer than `depth`."""
        found = ranking.items == targets[:, None]
        target_scores = np.take_along_axis(ranking.scores, found.argmax(1)[:, None], 1)
        ranks = (ranking.scores >= target_scores).sum(1)
        ranks = np.where(found.any(1) & (ranks <= self.depth), ranks, 0)
        self.ranks += np.bincount(ranks, minlength=self.depth + 1)
        places = np.tile(np.arange(1, ranking.items.shape[1] + 1), len(targets))
        np.minimum.at(self.best_place, ranking.items.ravel(), places)
        self.unknown_targets += int((targets == UNKNOWN).sum())
        return ranks

    def __add__(self, other: "Tally") -> "Tally":
        best_place = np.minimum(self.best_place, other.best_place)
        unknown_targets = self.unknown_targets + other.unknown_targets
        return Tally(self.ranks + other.ranks, best_place, unknown_targets, self.slices + other.slices)

    def metrics(self, cutoffs: Sequence[int]) -> dict[str, float]:
        metrics = {}
        for k in cutoffs:
            shares = self.ranks[1 : k + 1] / self.examples
            ranks = np.arange(1, len(shares) + 1)
            metrics[f"HR@{k}"] = float(shares.sum())
            metrics[f"MRR@{k}"] = float((shares / ranks).sum())
            metrics[f"NDCG@{k}"] = float((shares / np.log2(ranks + 1)).sum())
            metrics[f"Coverage@{k}"] = float((self.best_place <= k).mean())
        return metrics
