"""Transitions within a session."""

import torch
from torch import Tensor, nn

from nextclick_models.geometric import softmax
from nextclick_models.graphs.causal import CausalBatch
from nextclick_models.layers import Dropout, weighted_sums
from nextclick_models.mtd.settings import MtdSettings

_POSITIONS = 20  # clicks further from the end share the last position vector


class SelfAttention(nn.Module):
    """One causal block with one head. [clicks, dim] -> [clicks, dim].

    y = LayerNorm(x + softmax(Q Kᵀ / √d) V);  out = LayerNorm(y + W_2 ReLU(W_1 y + b_1) + b_2)
    """

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(dim, dim, bias=False) for _ in range(3))
        self.feed_forward = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, dim))
        self.first_norm, self.second_norm = nn.LayerNorm(dim), nn.LayerNorm(dim)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, batch: CausalBatch[Tensor]) -> Tensor:
        queries, keys = batch["pair_query"], batch["pair_key"]
        energies = torch.linalg.vecdot(self.query(x).index_select(0, queries), self.key(x).index_select(0, keys))
        weights = softmax(energies * x.shape[1] ** -0.5, queries, num_nodes=len(x))
        x = self.first_norm(x + weighted_sums(self.value(x), keys, batch["first_pair"], weights))
        return self.second_norm(x + self.dropout(self.feed_forward(x)))


class PositionAwareAggregation(nn.Module):
    """[clicks, dim] -> [prefixes, dim]. r is a click's distance from the end, and ∘ a product or a sum.

    α = softmax(gᵀσ(W_3 x_last ∘ W_4 x_t));  ω = softmax(-decay r);  s = W_c [x_last; Σ_t α_t x_t; Σ_t ω_t x_t]
    """

    def __init__(self, settings: MtdSettings) -> None:
        super().__init__()
        dim, self.decay = settings.dim, settings.position_decay
        self.join = torch.mul if settings.attention == "product" else torch.add
        self.last = nn.Linear(dim, dim, bias=False)
        self.click = nn.Linear(dim, dim, bias=False)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.output = nn.Linear(3 * dim, dim, bias=False)

    def forward(self, x: Tensor, batch: CausalBatch[Tensor]) -> Tensor:
        last, graph, clicks = x.index_select(0, batch["last"]), batch["graph"], torch.arange(len(x), device=x.device)
        relevance = self.attention(self.join(self.last(last).index_select(0, graph), self.click(x)).sigmoid_())
        sums = (
            weighted_sums(x, clicks, batch["first"], softmax(energies, graph, num_nodes=len(last)))
            for energies in (relevance, -self.decay * batch["age"].to(x.dtype))
        )
        return self.output(torch.cat([last, *sums], 1))


class MtdEncoder(nn.Module):
    def __init__(self, settings: MtdSettings) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(_POSITIONS, settings.dim))
        self.dropout = Dropout(settings.dropout)
        self.block = SelfAttention(settings.dim, settings.dropout)
        self.aggregation = PositionAwareAggregation(settings)

    def forward(self, x: Tensor, batch: CausalBatch[Tensor]) -> Tensor:
        x = self.dropout(x + self.positions.index_select(0, batch["age"].clamp(max=_POSITIONS - 1)))
        return self.aggregation(self.block(x, batch), batch)
