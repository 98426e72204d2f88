"""How far a model's prediction is from what happened."""

import math

import numpy as np
import torch
from torch import Tensor

from nextclick.online.options import Distance
from nextclick_models.contract import Model
from nextclick_models.sessions import Floats, Ints, Prefixes

_QUERIES_AT_ONCE, _ITEMS_AT_ONCE = 128, 1024  # their scores and costs stay in a core's own cache


@torch.inference_mode()
def distances(model: Model, prefixes: Prefixes, targets: Ints, kind: Distance) -> Floats:
    """The prediction is the softmax of the neural scores over the whole catalogue."""
    order, found = np.argsort(targets, kind="stable"), []  # equal targets then share their costs
    vectors, squares = model.vectors, model.vectors.square().sum(1, keepdim=True)
    for rows in np.array_split(order, math.ceil(len(order) / _QUERIES_AT_ONCE)):
        queries, outcomes = model.queries(prefixes[rows]), torch.from_numpy(targets[rows]).to(vectors.device)
        if kind == "wasserstein":
            found.append(_wasserstein(queries, outcomes, vectors, squares))
        else:
            totals = torch.stack([(block @ queries.T).logsumexp(0) for block in vectors.split(_ITEMS_AT_ONCE)])
            surprise = totals.logsumexp(0) - torch.linalg.vecdot(queries, vectors[outcomes])
            found.append(surprise if kind == "kl" else -torch.expm1(-surprise))
    return torch.cat(found).cpu().numpy()[order.argsort()]


def _wasserstein(queries: Tensor, targets: Tensor, vectors: Tensor, squares: Tensor) -> Tensor:
    """Σ_j p_j ‖e_j - e_y‖: all mass has to go to the one target, so there is only one way to move it."""
    distinct, column = targets.unique_consecutive(return_inverse=True)
    columns, own_squares = torch.cat([queries * math.log2(math.e), -2 * vectors[distinct]]), squares[distinct]
    peaks, totals, moved = [], [], []
    for block, block_squares in zip(vectors.split(_ITEMS_AT_ONCE), squares.split(_ITEMS_AT_ONCE), strict=True):
        logits, products = (columns @ block.T).split([len(queries), len(distinct)])
        costs = products.add_(block_squares.T).add_(own_squares).clamp_(min=0).sqrt_()
        peaks.append(logits.amax(1))
        weights = logits.sub_(peaks[-1][:, None]).exp2_()
        totals.append(weights.sum(1))
        moved.append(weights.mul_(costs.index_select(0, column)).sum(1))
    scales = (torch.stack(peaks) * math.log(2)).softmax(0)
    return (scales * torch.stack(moved)).sum(0) / (scales * torch.stack(totals)).sum(0)
