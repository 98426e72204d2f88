"""Each item's nearest vectors, found without comparing all pairs.

Every item is a query, so a cell is scored for all its searchers in one matrix product. The indexes of faiss and usearch
answer query by query, which is slower here, and each of those libraries loads an OpenMP runtime beside PyTorch's.
"""

import math

import numpy as np
import torch
from torch import Tensor

from nextclick_models.layers import unit
from nextclick_models.ranking import Ranking, best, offer_rows
from nextclick_models.sessions import Ints, offsets_of

_CELL_ITEMS = 256
_PROBES = 24  # with this many cells or fewer, the search is exact
_SAMPLE_IN_CELL = 64
_ROUNDS = 5
_ROWS_AT_ONCE = 2048


def similar_items(vectors: Tensor, count: int) -> Ranking:
    """With their cosines. Items are clustered into cells, and each searches the cells nearest to it."""
    items = len(vectors)
    centres = _centres(vectors, math.ceil(items / _CELL_ITEMS))
    probes = _nearest(vectors, centres, _PROBES)
    nearest = np.tile(np.arange(items)[:, None], min(count, items))
    scores, filled = np.zeros(nearest.shape, np.float32), np.zeros(items, np.int64)
    members = _by_cell(probes[:, :1], len(centres))
    # Searching its own cell first gives each item a list that few others can enter.
    for searchers in (members, _by_cell(probes[:, 1:], len(centres))):
        for inside, outside in zip(members, searchers, strict=True):
            candidates = vectors[torch.from_numpy(inside)].T
            for rows in torch.from_numpy(outside).split(_ROWS_AT_ONCE):
                offer_rows(nearest, scores, filled, rows.numpy(), (vectors[rows] @ candidates).cpu().numpy(), inside)
    return Ranking(nearest, scores)


def _centres(vectors: Tensor, cells: int) -> Tensor:
    """Spherical k-means on a sample."""
    sample = vectors[torch.from_numpy(np.random.default_rng(0).permutation(len(vectors))[: cells * _SAMPLE_IN_CELL])]
    centres = sample[:cells]
    for _ in range(_ROUNDS):
        cell = torch.from_numpy(_nearest(sample, centres, 1)[:, 0]).to(vectors.device)
        centres = unit(centres.index_add(0, cell, sample))
    return centres


def _nearest(vectors: Tensor, centres: Tensor, count: int) -> Ints:
    return np.concatenate(
        [best((part @ centres.T).cpu().numpy(), count).items for part in vectors.split(_ROWS_AT_ONCE)]
    )


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    """For each cell, the rows that name it."""
    rows = np.argsort(cells.ravel(), kind="stable") // max(1, cells.shape[1])
    return np.split(rows, offsets_of(np.bincount(cells.ravel(), minlength=count))[1:-1])
