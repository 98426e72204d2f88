"""Shards -> shuffled training batches. A plan depends on its seed alone, and needs only the manifest."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from nextclick.datasets.folder import Dataset, Shard
from nextclick_models.sessions import Arrays, Ints, Prefixes

_SLICE_EXAMPLES = 1 << 15
_MIN_SLICES = 4  # so that a small period can be mixed with a share of an earlier one
_SLICES_IN_POOL = 8


class Feed(Protocol):
    """Runs `build` on each piece of work, here or elsewhere, and yields the results in order."""

    def __call__[Work](self, build: Callable[[Work], Iterable[Arrays]], work: Sequence[Work]) -> Iterator[Arrays]: ...


def feed_in_process[Work](build: Callable[[Work], Iterable[Arrays]], work: Sequence[Work]) -> Iterator[Arrays]:
    for piece in work:
        yield from build(piece)


class ExampleSlice(NamedTuple):
    """A range of a shard's examples, once they have been shuffled."""

    shard: Shard
    start: int
    stop: int


class ShufflePool(NamedTuple):
    """Slices that are shuffled together and cut into `steps` batches of nearly equal size."""

    slices: list[ExampleSlice]
    steps: int
    seed: int

    @property
    def examples(self) -> int:
        return sum(part.stop - part.start for part in self.slices)


def plan_epoch(
    shards: Sequence[Shard], earlier: Sequence[Shard], replay: float, batch_size: int, seed: int
) -> list[ShufflePool]:
    """Every example of `shards` once, and about `replay` random examples of `earlier` for each."""
    random = np.random.default_rng(seed)
    examples = sum(shard.examples for shard in shards)
    size = min(_SLICE_EXAMPLES, math.ceil(examples / _MIN_SLICES))
    slices, older = _slices(shards, size), _slices(earlier, size)
    slices += [older[index] for index in random.permutation(len(older))[: round(replay * examples / size)]]
    pools = []
    for members in np.array_split(random.permutation(len(slices)), math.ceil(len(slices) / _SLICES_IN_POOL)):
        pool = ShufflePool([slices[index] for index in sorted(members)], 0, seed)
        pools.append(pool._replace(steps=math.ceil(pool.examples / batch_size)))
    return pools


@dataclass(frozen=True)
class BatchBuilder:
    """Builds one worker's share of each batch of a pool. Every worker gets the same number of batches."""

    dataset: Dataset
    collate: Callable[[Prefixes], Arrays]
    max_clicks: int
    run_length: int
    rank: int
    workers: int

    def __call__(self, pool: ShufflePool) -> Iterator[Arrays]:
        prefixes, targets = self._examples(pool)
        for rows in np.array_split(_shuffled(len(targets), self.run_length, pool.seed + 1), pool.steps):
            share = worker_share(rows, self.rank, self.workers)
            yield self.collate(prefixes[share]) | {"targets": targets[share]}

    def _examples(self, pool: ShufflePool) -> tuple[Prefixes, Ints]:
        prefix_parts, target_parts = [], []
        for shard, slices in groupby(pool.slices, lambda part: part.shard):
            prefixes, targets = self.dataset.sessions(shard).examples()
            order = _shuffled(shard.examples, self.run_length, pool.seed + shard.first_session)
            rows = np.concatenate([order[part.start : part.stop] for part in slices])
            prefix_parts.append(prefixes[rows])
            target_parts.append(targets[rows])
        return Prefixes.join(prefix_parts).latest(self.max_clicks), np.concatenate(target_parts)


def worker_share(batch: Ints, rank: int, workers: int) -> Ints:
    """Never empty, since DDP needs every worker in every step."""
    return np.array_split(np.resize(batch, max(len(batch), workers)), workers)[rank]


def _slices(shards: Sequence[Shard], size: int) -> list[ExampleSlice]:
    slices = []
    for shard in shards:
        bounds = np.linspace(0, shard.examples, math.ceil(shard.examples / size) + 1, dtype=int).tolist()
        slices += [ExampleSlice(shard, start, stop) for start, stop in pairwise(bounds)]
    return slices


def _shuffled(count: int, run_length: int, seed: int) -> Ints:
    runs = np.random.default_rng(seed).permutation(math.ceil(count / run_length))
    order = (runs[:, None] * run_length + np.arange(run_length)).ravel()
    return order[order < count]
