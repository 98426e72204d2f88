"""What the two protocols share: a period's sessions in a model's vocabulary, and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from nextclick.datasets.folder import Dataset, PeriodName, Shard
from nextclick.evaluation.breakdown import Slices
from nextclick.recommender.card import Evaluation
from nextclick_models.contract import Model, Size
from nextclick_models.sessions import UNKNOWN, Ints, Sessions

CUTOFFS = (10, 20)
BATCH = 1024


class Tallied(Protocol):
    """Workers' tallies add up to the same figures, however the batches were shared."""

    slices: Slices
    unknown_targets: int

    @property
    def examples(self) -> int: ...

    def __add__(self, other: Self) -> Self: ...

    def metrics(self, cutoffs: Sequence[int]) -> dict[str, float]: ...


@dataclass(frozen=True)
class Questions:
    """They come in the same batches for any number of workers."""

    protocol: ClassVar[str]

    dataset: Dataset
    period: PeriodName
    items: Ints  # the model's number for each of the dataset's items
    users: Ints
    at_most: int | None = None  # an evenly spaced sample, where the period has more examples
    half: int | None = None  # 0 or 1: only every other session of those that have examples

    @classmethod
    def within(cls, size: Size, dataset: Dataset, period: PeriodName, at_most: int | None = None) -> Self:
        """For a model that knows the first ids of the dataset's own vocabulary."""
        whole = dataset.manifest.periods[period]
        items, users = np.arange(whole.items), np.arange(whole.users)
        items[size.items :], users[size.users :] = UNKNOWN, UNKNOWN
        return cls(dataset, period, items, users, at_most)

    @property
    def shards(self) -> list[Shard]:
        return self.dataset.manifest.periods[self.period].shards

    @property
    def stride(self) -> int:
        return -(-self.dataset.examples(self.period) // self.at_most) if self.at_most else 1

    def sessions(self, shard: Shard) -> Sessions:
        sessions = self.dataset.sessions(shard).translate(self.items, self.users)
        return sessions if self.half is None else sessions[np.flatnonzero(sessions.lengths > 1)[self.half :: 2]]

    def tally(self, model: Model, cutoffs: Sequence[int], worker: int = 0, workers: int = 1) -> Tallied:
        raise NotImplementedError

    def report(self, tally: Tallied, cutoffs: Sequence[int]) -> Evaluation:
        return Evaluation(
            metrics=tally.metrics(cutoffs),
            examples=tally.examples,
            unknown_targets=tally.unknown_targets,
            fingerprint=self.dataset.manifest.periods[self.period].fingerprint,
            protocol=self.protocol,
        )
