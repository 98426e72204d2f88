"""Softmax cross-entropy over the catalogue, exact or sampled. Both run through one chunked kernel."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nextclick_models.sessions import Ints
from nextclick_models.tensors import to_device

_CPU_LOGITS = 1 << 21  # about what the last cache holds
_GPU_BYTES_A_LOGIT = 256  # a logit takes 8, so a chunk leaves the rest to other trials on the same GPU
_ROW_MULTIPLE = 32
_MASKED = -1e30
_LOG2_E = math.log2(math.e)


def full_softmax(queries: Tensor, vectors: Tensor, targets: Tensor) -> Tensor:
    """The mean of -log softmax(queries @ vectors.T)[target], without ever holding that matrix."""
    own = (queries * vectors.index_select(0, targets)).sum(1)
    return _SoftmaxAgainst.apply(own, queries, vectors, None, targets, torch.ones_like(targets, dtype=torch.bool))


class Negatives(NamedTuple):
    items: Tensor  # sorted and distinct
    log_weights: Tensor  # log(times drawn / times expected): the log-Q correction


def sampled_softmax(
    queries: Tensor,
    target_vectors: Tensor,
    targets: Tensor,
    negative_vectors: Tensor,
    negatives: Negatives,
    target_bias: Tensor | float = 0,
) -> Tensor:
    """`full_softmax` with its sum over the other items estimated, without bias, from shared negatives."""
    own = (queries * target_vectors).sum(1) + target_bias
    column = torch.searchsorted(negatives.items, targets).clamp(max=len(negatives.items) - 1)
    drawn = negatives.items[column] == targets
    return _SoftmaxAgainst.apply(own, queries, negative_vectors, negatives.log_weights, column, drawn)


class NegativeSampler:
    """Draws items in proportion to clicks ** exponent, one from each of `count` equal slices of that mass."""

    def __init__(self, clicks: Ints, exponent: float, count: int) -> None:
        mass = np.maximum(clicks, 1) ** float(exponent)
        self.expected = mass * (count / mass.sum())
        self.bounds = np.cumsum(self.expected)[:-1]
        self.count = count

    def draw(self, device: torch.device, generator: torch.Generator | None = None) -> Negatives:
        points = np.arange(self.count) + torch.rand(self.count, dtype=torch.float64, generator=generator).numpy()
        items, times = np.unique(np.searchsorted(self.bounds, points, side="right"), return_counts=True)
        log_weights = np.log(times / self.expected[items]).astype(np.float32)
        return Negatives(*(to_device(torch.from_numpy(array), device) for array in (items, log_weights)))


@cache
def _chunk_logits(device: torch.device) -> int:
    if device.type == "cpu":
        return _CPU_LOGITS
    return torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_A_LOGIT


class _SoftmaxAgainst(torch.autograd.Function):
    """mean_i softplus(logsumexp_j(q_i · c_j + bias_j) - own_i), leaving out j = column_i where `masked`.

    Gradients are formed in the forward pass, a chunk of rows at a time, while the chunk is in cache.
    """

    @staticmethod
    def forward(
        context: Any,
        own: Tensor,
        queries: Tensor,
        candidates: Tensor,
        bias: Tensor | None,
        column: Tensor,
        masked: Tensor,
    ) -> Tensor:
        device = queries.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else candidates.dtype
        count = len(queries)
        rows = min(count, max(1, _chunk_logits(queries.device) // (len(candidates) * _ROW_MULTIPLE)) * _ROW_MULTIPLE)
        with torch.autocast(device, enabled=False):
            margins = torch.empty(count, dtype=candidates.dtype, device=queries.device)
            query_gradient = torch.empty(queries.shape, dtype=candidates.dtype, device=queries.device)
            candidate_gradient = torch.zeros_like(candidates)
            queries, candidates = queries.to(dtype), candidates.to(dtype)
            buffer = queries.new_empty(rows * len(candidates))
            penalty = torch.where(masked, _MASKED, 0.0).to(margins.dtype)
            for start in range(0, count, rows):
                chunk = slice(start, start + rows)
                # [candidates, rows] in base 2: tall products and exp2 are the faster forms on CPUs.
                out = buffer[: len(candidates) * len(queries[chunk])].view(len(candidates), -1)
                logits = torch.mm(candidates, queries[chunk].T * _LOG2_E, out=out).to(margins.dtype)
                if bias is not None:
                    logits.add_(bias[:, None], alpha=_LOG2_E)
                logits.scatter_add_(0, column[None, chunk], penalty[None, chunk])
                peak = logits.amax(0)
                weights = logits.sub_(peak).exp2_()
                total = weights.sum(0)
                margins[chunk] = peak / _LOG2_E + total.log() - own[chunk]
                share = (margins[chunk].sigmoid() / (total * count))[:, None]
                weights = weights.to(dtype)
                query_gradient[chunk] = (weights.T @ candidates) * share
                scaled = (queries[chunk] * share).to(dtype)
                if dtype == candidate_gradient.dtype:
                    candidate_gradient.addmm_(weights, scaled)
                else:
                    candidate_gradient += weights @ scaled
        context.save_for_backward(-margins.sigmoid() / count, query_gradient, candidate_gradient)
        return functional.softplus(margins).mean()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * upstream for gradient in context.saved_tensors), None, None, None
