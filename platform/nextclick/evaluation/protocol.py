"""Next-item evaluation: every click after a session's first is a target, ranked among the whole catalogue."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.evaluation.metrics import Tally
from nextclick.recommender.card import Evaluation
from nextclick.recommender.scoring import rank
from nextclick_models.contract import Model, Size
from nextclick_models.sessions import UNKNOWN, Ints, Prefixes

PROTOCOL = "each next click, ranked among the whole catalogue; ties rank last; unknown targets are misses"
CUTOFFS = (10, 20)
_BATCH = 1024


@dataclass(frozen=True)
class Examples:
    """A period's examples in a model's vocabulary. They come in the same batches for any number of workers."""

    dataset: Dataset
    period: PeriodName
    items: Ints  # the model's number for each of the dataset's items
    users: Ints
    at_most: int | None = None  # an evenly spaced sample, where the period has more

    @classmethod
    def within(cls, size: Size, dataset: Dataset, period: PeriodName, at_most: int | None = None) -> "Examples":
        """For a model that knows the first ids of the dataset's own vocabulary."""
        whole = dataset.manifest.periods[period]
        items, users = np.arange(whole.items), np.arange(whole.users)
        items[size.items :], users[size.users :] = UNKNOWN, UNKNOWN
        return cls(dataset, period, items, users, at_most)

    def __len__(self) -> int:
        return sum(-(-shard.examples // self._stride) for shard in self.dataset.manifest.periods[self.period].shards)

    @property
    def _stride(self) -> int:
        return -(-self.dataset.manifest.periods[self.period].examples // self.at_most) if self.at_most else 1

    def batches(self, worker: int = 0, workers: int = 1) -> Iterator[tuple[Prefixes, Ints]]:
        turn, step = 0, _BATCH * self._stride
        for shard in self.dataset.manifest.periods[self.period].shards:
            prefixes, targets = self.dataset.sessions(shard).translate(self.items, self.users).examples()
            for start in range(0, len(targets), step):
                if turn % workers == worker:
                    rows = slice(start, start + step, self._stride)
                    yield prefixes[rows], targets[rows]
                turn += 1

    def tally(self, model: Model, depth: int, worker: int = 0, workers: int = 1) -> Tally:
        tally = Tally.empty(min(depth, model.item_count), model.item_count)
        for prefixes, targets in self.batches(worker, workers):
            tally.add(rank(model, prefixes, depth + 1), targets)
        return tally

    def report(self, tally: Tally, cutoffs: Sequence[int]) -> Evaluation:
        return Evaluation(
            metrics=tally.metrics(cutoffs),
            examples=tally.examples,
            unknown_targets=tally.unknown_targets,
            fingerprint=self.dataset.manifest.periods[self.period].fingerprint,
            protocol=PROTOCOL,
        )
