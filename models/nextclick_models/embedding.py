"""Tables of learned vectors. They are buffers, so that they can grow and a step can update a few rows alone."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from nextclick_models.layers import unit
from nextclick_models.sessions import Sessions
from nextclick_models.tensors import padded


class Embedding(nn.Module):
    """A row for each id. New rows are drawn with this `deviation`, and `max_norm` limits a row's length."""

    weight: Tensor  # [ids, dim]
    squared_gradients: Tensor  # [ids] Adagrad's sums; with them, later learning moves well-known rows least

    def __init__(self, dim: int, deviation: float = 0, max_norm: float | None = None) -> None:
        super().__init__()
        self.dim, self.deviation, self.max_norm = dim, deviation, max_norm
        self.register_buffer("weight", torch.zeros(0, dim))
        self.register_buffer("squared_gradients", torch.zeros(0))

    def grow(self, count: int) -> None:
        shape = max(0, count - len(self.weight)), self.dim
        new = self.within_norm(torch.randn(shape) * self.deviation) if self.deviation else torch.zeros(shape)
        self.weight = torch.cat([self.weight, new.to(self.weight.device)])
        self.squared_gradients = padded(self.squared_gradients, len(self.weight))

    def rows(self, ids: Tensor) -> Tensor:
        return self.weight.index_select(0, ids)

    def within_norm(self, rows: Tensor) -> Tensor:
        if self.max_norm is None:
            return rows
        return rows * (self.max_norm / rows.norm(dim=1, keepdim=True)).clamp(max=1)


class ItemEmbedding(Embedding):
    """Every model's item vectors. A row is what is learned for an id, and a vector is what encoders and scores see."""

    def __init__(self, dim: int, deviation: float, max_norm: float | None = None, normalise: bool = False) -> None:
        super().__init__(dim, deviation, max_norm)
        self.normalise = normalise
        self._vectors: Tensor | None = None

    def forward(self, rows: Tensor) -> Tensor:
        """Rows -> vectors. Training passes the rows of a step, with their gradients."""
        return unit(rows) if self.normalise else rows

    @property
    def vectors(self) -> Tensor:
        """[items, dim], kept until the next `train()` or `eval()`."""
        if self._vectors is None:
            self._vectors = self(self.weight)
        return self._vectors

    def train(self, mode: bool = True) -> Self:
        self._vectors = None
        return super().train(mode)

    def place_new_items(self, sessions: Sessions, first_new: int) -> None:
        """Move each new item's row by the mean row of the known items that it was clicked with."""
        owner, new = np.arange(len(sessions)).repeat(sessions.lengths), sessions.items >= first_new
        known = ~new & np.isin(owner, owner[new])
        mates, mate_owner, items, item_owner = (
            torch.from_numpy(array).to(self.weight.device)
            for array in (sessions.items[known], owner[known], sessions.items[new], owner[new])
        )
        means = self.weight.new_zeros(len(sessions), self.dim)
        means.index_add_(0, mate_owner, self.rows(mates) / mate_owner.bincount()[mate_owner, None])
        shares = items.bincount()[items, None].reciprocal()
        self.weight.index_add_(0, items, means[item_owner] * shares)
        self.weight[first_new:] = self.within_norm(self.weight[first_new:])
        self._vectors = None

    def set_to_means(self, items: Tensor, owner: Tensor, sources: Tensor, weights: Tensor) -> None:
        """Give `items[i]` the weighted mean row of the `sources` whose `owner` is i, if they have any weight."""
        totals = weights.new_zeros(len(items)).index_add_(0, owner, weights)
        sums = self.weight.new_zeros(len(items), self.dim).index_add_(0, owner, weights[:, None] * self.rows(sources))
        self.weight[items[totals > 0]] = (sums / totals[:, None])[totals > 0]
        self._vectors = None
