"""How far a model's prediction is from what happened."""

import numpy as np
import torch
from torch import Tensor

from nextclick.online.options import Distance
from nextclick_models.neural import NeuralModel
from nextclick_models.sessions import Floats, Ints, Prefixes

_SCORES_AT_ONCE = 1 << 22
_QUERIES_AT_ONCE = 2048


@torch.inference_mode()
def distances(model: NeuralModel, prefixes: Prefixes, targets: Ints, kind: Distance) -> Floats:
    """The prediction is the softmax of the neural scores over the whole catalogue."""
    order, found = np.argsort(targets, kind="stable"), []  # equal targets then share their costs
    vectors, rows = model.vectors, max(1, _SCORES_AT_ONCE // model.item_count)
    squares = vectors.square().sum(1)
    for block in np.array_split(order, -(-len(order) // _QUERIES_AT_ONCE)):
        outcomes = torch.from_numpy(targets[block]).to(vectors.device)
        for queries, outcome in zip(model.queries(prefixes[block]).split(rows), outcomes.split(rows), strict=True):
            logits = queries @ vectors.T
            if kind == "wasserstein":
                found.append(_wasserstein(logits.softmax(1), outcome, vectors, squares))
            else:
                surprise = logits.logsumexp(1) - logits.gather(1, outcome[:, None])[:, 0]
                found.append(surprise if kind == "kl" else -torch.expm1(-surprise))
    return torch.cat(found).cpu().numpy()[order.argsort()]


def _wasserstein(predictions: Tensor, targets: Tensor, vectors: Tensor, squares: Tensor) -> Tensor:
    """Σ_j p_j ‖e_j - e_y‖: all mass has to go to the one target, so there is only one way to move it."""
    distinct, row = targets.unique_consecutive(return_inverse=True)
    costs = torch.addmm(squares, vectors[distinct], vectors.T, alpha=-2).add_(squares[distinct, None])
    return predictions.mul_(costs.clamp_(min=0).sqrt_()[row]).sum(1)
