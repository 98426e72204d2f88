"""Transitions across sessions: a convolution over the global graph, trained by mutual information."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nextclick_models.layers import weighted_sums
from nextclick_models.pairs import pack_pairs, unpack_pairs


class Neighbourhoods(NamedTuple):
    """Some rows of A + I."""

    items: Tensor  # the neighbours of each node, end to end
    first: Tensor  # [nodes]
    weights: Tensor

    @classmethod
    def of(cls, edges: Tensor, nodes: Tensor, normalise: bool) -> "Neighbourhoods":
        def rows(of: Tensor) -> tuple[Tensor, Tensor]:
            starts = torch.searchsorted(edges, pack_pairs(of, 0))
            return starts, torch.searchsorted(edges, pack_pairs(of + 1, 0)) - starts

        starts, degrees = rows(nodes)
        first, owner = degrees.cumsum(0) - degrees, torch.repeat_interleave(degrees)
        _, items = unpack_pairs(edges[torch.arange(len(owner), device=edges.device) + (starts - first)[owner]])
        weights = (degrees[owner] * rows(items)[1]).rsqrt() if normalise else torch.ones_like(items, dtype=torch.float)
        return cls(items, first, weights)


class GraphStage(nn.Module):
    """H = tanh(LayerNorm((A + I) E W));  z = σ(mean H). The loss tells H from the H of a shuffled E, by σ(hᵀ W_g z).

    Both are estimated from a sample of nodes, so that a step's cost does not depend on the catalogue.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.project = nn.Linear(dim, dim, bias=False)
        self.norm = nn.LayerNorm(dim)
        self.discriminator = nn.Linear(dim, dim, bias=False)

    def convolve(self, vectors: Tensor, rows: Tensor, around: Neighbourhoods) -> Tensor:
        """`vectors[rows]` stand for `around.items`."""
        return self.norm(self.project(weighted_sums(vectors, rows, around.first, around.weights))).tanh()

    def forward(self, vectors: Tensor, around: Neighbourhoods) -> Tensor:
        """The loss, given a vector for each of `around.items`."""
        count, device = len(vectors), vectors.device
        true = self.convolve(vectors, torch.arange(count, device=device), around)
        corrupted = self.convolve(vectors, torch.randperm(count, device=device), around)
        summary = self.discriminator(true.mean(0).sigmoid())
        return functional.softplus(torch.cat([-true, corrupted]) @ summary).mean()
