"""Whole-block operations on Arrow tables. `inspect` runs them in its own process, and `prepare` on Ray."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from nextclick_models.sessions import Ints

Reference = Any  # to a value that the executor holds
Blocks = list[Reference]  # of Arrow tables

NO_GROUP = -1
_SUMMARIES_IN_FLIGHT = 32


class Executor:
    """Runs everything in this process, where a reference is the value itself. `RayExecutor` replaces five methods."""

    def put(self, value: object) -> Reference:
        return value

    def get(self, reference: Reference) -> Any:
        return reference

    def submit(self, function: Reference, *arguments: Reference, results: int = 1) -> Any:
        """A reference to what `function` returns, or one to each of several `results`."""
        return function(*arguments)

    def generate[Work](
        self, generator: Callable[[Work], Iterator[object]], work: Sequence[Work]
    ) -> list[list[Reference]]:
        """What `generator` yields for each piece of work."""
        return [list(generator(piece)) for piece in work]

    def transform(self, blocks: Blocks, function: Callable[[pa.Table], pa.Table]) -> Blocks:
        return [function(block) for block in blocks]

    def summaries[Summary](self, blocks: Blocks, summarise: Callable[[pa.Table], Summary]) -> Iterator[Summary]:
        """One small result a block, fetched a few at a time so that the caller can fold them."""
        shared = self.put(summarise)
        for start in range(0, len(blocks), _SUMMARIES_IN_FLIGHT):
            pending = [self.submit(shared, block) for block in blocks[start : start + _SUMMARIES_IN_FLIGHT]]
            yield from map(self.get, pending)

    def scatter(self, blocks: Blocks, group_of: Callable[[pa.Table], Ints], groups: int) -> list[Blocks]:
        """Each group's rows of each block. `group_of` gives NO_GROUP to a row that is not wanted.

        Ray Data's sort and hash shuffles both replace the worker processes, at several seconds a time. These tasks run
        on the workers that are there, and their pieces spill from the object store in the same way.
        """
        shared = self.put(partial(_scatter, group_of, groups))
        pieces = [self.submit(shared, block, results=groups) for block in blocks]
        return [pieces] if groups == 1 else [list(group) for group in zip(*pieces, strict=True)]

    def gather[Summary](
        self, groups: list[Blocks], function: Callable[[pa.Table], tuple[pa.Table | None, Summary]]
    ) -> tuple[Blocks, list[Summary]]:
        """Runs `function` on each group that has rows. Empties `groups`, so that their memory is freed as it goes."""
        shared, pending = self.put(partial(_gather, function)), []
        while groups:
            pending.append(self.submit(shared, *groups.pop(0), results=2))
        blocks, summaries = [], []
        for block, report in pending:
            rows, summary = self.get(report)
            if rows:
                blocks.append(block)
            if summary is not None:
                summaries.append(summary)
        return blocks, summaries


def _scatter(group_of: Callable[[pa.Table], Ints], groups: int, block: pa.Table) -> pa.Table | list[pa.Table]:
    block = block.combine_chunks()
    group = group_of(block)
    rows = np.argsort(group.astype(np.min_scalar_type(-groups)), kind="stable")  # a radix sort, on short integers
    _, *members = np.split(rows, np.bincount(group - NO_GROUP, minlength=groups + 1).cumsum()[:-1])
    pieces = [block.take(own) for own in members]
    return pieces[0] if groups == 1 else pieces


def _gather(function: Callable[[pa.Table], tuple], *pieces: pa.Table) -> tuple[pa.Table | None, tuple[int, object]]:
    group = pa.concat_tables(pieces).combine_chunks()
    block, summary = function(group) if len(group) else (None, None)
    return block, (0 if block is None else len(block), summary)
