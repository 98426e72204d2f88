"""Evaluation on unordered data: each user gets one list, which is compared with the items held out from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from nextclick.evaluation.breakdown import CUTOFF, HELD_OUT, RESAMPLED, Slices
from nextclick.evaluation.protocol import BATCH, Questions
from nextclick.recommender.scoring import rank
from nextclick_models.contract import Model
from nextclick_models.ranking import Ranking
from nextclick_models.sessions import UNKNOWN, Ints, Prefixes


@dataclass
class ListTally:
    appearances: dict[int, Ints]  # for each cut-off, the lists that each item is in
    sums: list[dict[str, float]] = field(default_factory=list)  # of each batch
    users: int = 0
    examples: int = 0
    unknown_targets: int = 0
    slices: Slices = field(default_factory=lambda: Slices(("Recall", "NDCG")))

    def add(self, ranking: Ranking, held_out: Prefixes) -> None:
        """An item ranks behind every equal score, so lists are one longer than the deepest cut-off."""
        items, owner = held_out.flat_items()
        listed = np.arange(len(held_out))[:, None] << 32 | ranking.items
        user, place = np.nonzero(np.isin(listed, owner << 32 | items))
        ranks = (ranking.scores[user] >= ranking.scores[user, place, None]).sum(1)

        def of_users(k: int) -> tuple[NDArray, NDArray]:
            within = ranks <= min(k, max(self.appearances))
            hits, gains = (np.bincount(user, within * w, len(held_out)) for w in (1, 1 / np.log2(ranks + 1)))
            ideal = np.cumsum(1 / np.log2(np.arange(min(k, held_out.lengths.max())) + 2))
            return hits / held_out.lengths, gains / ideal[np.minimum(held_out.lengths, k) - 1]

        sums = {}
        for k, counts in self.appearances.items():
            sums[f"Recall@{k}"], sums[f"NDCG@{k}"] = (float(values.sum()) for values in of_users(k))
            np.add.at(counts, ranking.items[:, :k].ravel(), 1)
        self.sums.append(sums)
        self.slices.add({RESAMPLED: held_out.starts, HELD_OUT: held_out.lengths}, *of_users(CUTOFF))
        self.users += len(held_out)
        self.examples += len(items)
        self.unknown_targets += int((items == UNKNOWN).sum())

    def __add__(self, other: "ListTally") -> "ListTally":
        appearances = {k: counts + other.appearances[k] for k, counts in self.appearances.items()}
        added = ("sums", "users", "examples", "unknown_targets", "slices")
        return ListTally(appearances, *(getattr(self, name) + getattr(other, name) for name in added))

    def metrics(self, cutoffs: Sequence[int]) -> dict[str, float]:
        metrics = {}
        for k in cutoffs:
            for name in (f"Recall@{k}", f"NDCG@{k}"):
                metrics[name] = math.fsum(batch[name] for batch in self.sums) / self.users
            counts = self.appearances[k]
            shares = counts[counts > 0] / counts.sum()
            metrics[f"Coverage@{k}"] = len(shares) / len(counts)
            metrics[f"Entropy@{k}"] = float(-(shares * np.log2(shares)).sum())
        return metrics


class HeldOutItems(Questions):
    protocol = (
        "each user's held-out items, ranked among the whole catalogue less the user's training items; "
        "ties rank last; unknown items are misses"
    )

    def batches(self) -> Iterator[Prefixes]:
        step = BATCH * self.stride
        for shard in self.shards:
            sets = self.sessions(shard).whole()
            yield from (sets[start : start + step : self.stride] for start in range(0, len(sets), step))

    def tally(self, model: Model, cutoffs: Sequence[int], worker: int = 0, workers: int = 1) -> ListTally:
        tally = ListTally({k: np.zeros(model.item_count, np.int64) for k in cutoffs})
        for held_out in islice(self.batches(), worker, None, workers):
            tally.add(rank(model, held_out.latest(0), max(cutoffs) + 1), held_out)
        return tally
