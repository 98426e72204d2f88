"""Hashes that are the same in every process. They tell data apart, and are no defence against forgery."""

import hashlib

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextclick.logs.cells import Column, as_mask
from nextclick_models.sessions import Ints, offsets_of, spread

Hashes = NDArray[np.uint64]

NO_KEY = np.uint64(0)
_ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_numbers(numbers: Ints | Hashes) -> Hashes:
    return pd.util.hash_array(numbers.astype(np.uint64) + _ODD)  # pandas hashes 0 to 0


def hash_text(text: Column) -> Hashes:
    """Null counts as empty. Text that is dictionary-encoded already is not encoded again."""
    distinct = pc.dictionary_encode(text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text)
    spellings = np.append(distinct.dictionary.to_numpy(zero_copy_only=False), "")
    return pd.util.hash_array(spellings, categorize=False)[distinct.indices.fill_null(-1).to_numpy()]


def hash_ids(ids: Column) -> Hashes:
    """NO_KEY for null."""
    hashes = hash_text(ids)
    hashes[as_mask(ids.is_null())] = NO_KEY
    return hashes


def hash_together(*columns: Ints | Hashes) -> Hashes:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = hash_numbers(hashes * _ODD + column.astype(np.uint64))
    return hashes


def hash_lists(lists: Column) -> Hashes:
    """Of each list's values, in their order. No list is empty."""
    return hash_runs(_as_integers(pc.list_flatten(lists)), pc.list_value_length(lists).to_numpy())


def hash_runs(values: Ints | Hashes, lengths: Ints) -> Hashes:
    position, _ = spread(np.zeros(len(lengths), np.int64), lengths)
    hashes = hash_together(values, position)
    return hash_numbers(np.add.reduceat(hashes, offsets_of(lengths)[:-1]))


def fingerprint(*sums: int) -> str:
    """Of sums of hashes, which do not depend on how the rows were divided."""
    return hashlib.sha256(repr([total % 2**64 for total in sums]).encode()).hexdigest()[:16]


def _as_integers(values: Column) -> Ints | Hashes:
    if pa.types.is_string(values.type):
        return hash_text(values)
    numbers = values.to_numpy()
    if pa.types.is_floating(values.type):
        return np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)  # NaN has many spellings
    return numbers
