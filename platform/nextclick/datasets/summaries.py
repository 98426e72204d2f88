"""Shards -> what a model counts in them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nextclick.datasets.folder import Dataset, Shard
from nextclick_models.sessions import Arrays, Sessions


@dataclass(frozen=True)
class Summaries:
    dataset: Dataset
    summarise: Callable[[Sessions], Arrays]

    def __call__(self, shard: Shard) -> Iterator[Arrays]:
        yield self.summarise(self.dataset.sessions(shard))
