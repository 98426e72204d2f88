"""Whole-block operations on Ray Datasets of Arrow tables."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import ray
import ray.data

from nextclick.errors import UserError
from nextclick_models.sessions import Ints, offsets_of

Summary = TypeVar("Summary")
Blocks = list[Any]  # references to Arrow tables

_SUMMARIES_IN_FLIGHT = 32


@contextmanager
def plain_user_errors() -> Iterator[None]:
    """Ray wraps a task's error in its own, and in its own traceback."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and type(cause) is not UserError:
            cause = getattr(cause, "cause", None) or cause.__cause__
        if cause is None or cause is error:
            raise
        raise cause from None


def transform(dataset: ray.data.Dataset, function: Callable[[pa.Table], pa.Table | Iterator[pa.Table]]) -> Blocks:
    """Runs `function` on each block, whole, and returns the blocks that have rows."""
    return blocks_of(dataset.map_batches(function, batch_size=None, batch_format="pyarrow"))


def blocks_of(dataset: ray.data.Dataset) -> Blocks:
    bundles = dataset.iter_internal_ref_bundles()
    pairs = (pair for bundle in bundles for pair in zip(bundle.block_refs, bundle.metadata, strict=True))
    return [block for block, metadata in pairs if metadata.num_rows != 0]


def summaries(blocks: Blocks, summarise: Callable[[pa.Table], Summary]) -> Iterator[Summary]:
    """One small result a block, fetched a few at a time so that the caller can fold them."""
    shared: ray.ObjectRef = ray.put(summarise)
    for start in range(0, len(blocks), _SUMMARIES_IN_FLIGHT):
        pending = [_apply.remote(shared, block) for block in blocks[start : start + _SUMMARIES_IN_FLIGHT]]
        yield from map(ray.get, pending)


def regroup(blocks: Blocks, group_of: Callable[[pa.Table], Ints], groups: int) -> ray.data.Dataset:
    """A dataset with one block for each group, in no particular order within it.

    Ray Data's sort and hash shuffles both replace the worker processes, at several seconds a time. These tasks run
    on the workers that are there, and their pieces spill from the object store in the same way.
    """
    if groups > 1:
        scatter = _apply.options(num_returns=groups)
        shared: ray.ObjectRef = ray.put(partial(_scatter, group_of, groups))
        pieces = list(zip(*(scatter.remote(shared, block) for block in blocks), strict=True))
    else:
        pieces = [tuple(blocks)]
    gathered = [group[0] if len(group) == 1 else _gather.remote(*group) for group in pieces]
    del pieces
    return ray.data.from_arrow_refs(gathered)


def _scatter(group_of: Callable[[pa.Table], Ints], groups: int, block: pa.Table) -> list[pa.Table]:
    block = block.combine_chunks()
    group = group_of(block)
    rows = np.argsort(group.astype(np.min_scalar_type(groups)), kind="stable")  # a radix sort, on short integers
    ends = offsets_of(np.bincount(group, minlength=groups))[1:-1]
    return [block.take(members) for members in np.split(rows, ends)]


@ray.remote
def _apply(function: Callable[[pa.Table], object], block: pa.Table) -> object:
    return function(block)


@ray.remote
def _gather(*pieces: pa.Table) -> pa.Table:
    return pa.concat_tables(pieces).combine_chunks()
