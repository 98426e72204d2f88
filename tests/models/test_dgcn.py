import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

from nextclick_models.contract import Size
from nextclick_models.dgcn.model import DgcnHn
from nextclick_models.dgcn.propagation import combined, layers
from nextclick_models.dgcn.settings import DgcnSettings
from nextclick_models.dgcn.training import PairTrainer
from nextclick_models.sessions import Prefixes, Sessions
from nextclick_models.training.workers import WorkerGroup

SETS = [[0, 1, 2], [1], [1, 3, 3], [0, 1, 3, 4]]
ITEMS = 6  # the last has no user


def counted(**changes):
    torch.manual_seed(0)
    settings = {"dim": 3, "depth": 3, "nodes": "users", "item_deviation": 0.5, "cosine_scale": None}
    settings |= {"popularity_weight": 0} | changes
    model = DgcnHn(DgcnSettings(**settings))
    model.grow(Size(ITEMS, len(SETS)))
    model.count(Sessions.of(SETS, range(len(SETS))))
    return model.eval()


def literal(embeddings, settings):
    linked = [[ITEMS + user for user, items in enumerate(SETS) if item in items] for item in range(ITEMS)]
    linked += [sorted(set(items)) for items in SETS]

    def neighbours(h, u, kind):
        own, other = {"left": (1, 0), "right": (0, 1), "symmetric": (0.5, 0.5)}[kind]
        return sum((h[v] / len(linked[u]) ** own / len(linked[v]) ** other for v in linked[u]), 0 * h[u])

    def step(h, u):
        if settings.normalisation != "hybrid":
            return neighbours(h, u, settings.normalisation)
        both = torch.stack([neighbours(h, u, kind) for kind in ("left", "symmetric")])
        return ((both + both * h[u]).mean(1) * settings.hybrid_attention).softmax(0) @ both

    states = [embeddings]
    for _ in range(settings.depth):
        states.append(torch.stack([step(states[-1], u) for u in range(len(linked))]) + states[-1] * settings.residual)
    return torch.stack(states).mean(0) if settings.layer_mean else states[-1]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"hybrid_attention": False},
        {"normalisation": "left", "layer_mean": False},
        {"normalisation": "right"},
        {"normalisation": "symmetric", "residual": False},
    ],
)
def test_the_convolution_and_its_gradient(changes):
    model = counted(**changes)
    embeddings = model.embeddings().requires_grad_()
    found = combined(list(layers(embeddings, model.edges(), model.settings)), model.settings)
    expected, upstream = literal(embeddings, model.settings), torch.randn(embeddings.shape)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(output, embeddings, upstream) for output in (found, expected)))


def test_a_user_gets_the_scores_of_their_own_node_with_their_items_last():
    model, priors = counted(popularity_weight=0.5), 0.5 * np.log([2, 4, 1, 3, 1, 1])
    vectors = literal(model.embeddings(), model.settings).numpy()
    for user, scores in enumerate(model.scores(Prefixes.of([[]] * len(SETS), range(len(SETS))))):
        held = np.isin(np.arange(ITEMS), SETS[user])
        assert scores[~held] == pytest.approx((vectors[:ITEMS] @ vectors[ITEMS + user] + priors)[~held], abs=1e-4)
        assert scores[held].max() < scores[~held].min()


def test_an_unseen_session_is_folded_in_as_a_node_with_no_embedding_would_be():
    model = counted(nodes="sessions")
    model.node_embedding.weight[3] = 0
    vectors = literal(model.embeddings(), model.settings)
    assert model.scores(Prefixes.of([SETS[3]]))[0] == pytest.approx((vectors[:ITEMS] @ vectors[-1]).numpy(), abs=1e-4)


def test_bpr_with_its_penalty_reaches_every_embedding():
    model = counted(loss="bpr", penalty=0.1)
    users, items = torch.tensor([0, 2, 3]), torch.tensor([2, 3, 0])
    trainer = PairTrainer(model, WorkerGroup(), from_scratch=False)
    torch.manual_seed(3)
    loss = trainer.loss({"nodes": users, "items": items})
    torch.manual_seed(3)
    others, embeddings = torch.randint_like(items, ITEMS), model.embeddings()
    vectors = literal(embeddings, model.settings)
    margins = (vectors[ITEMS + users] * (vectors[items] - vectors[others])).sum(1)
    squares = embeddings[torch.cat([ITEMS + users, items, others])].square().sum()
    assert_close(loss, -functional.logsigmoid(margins).mean() + 0.1 * squares / 2 / 3)
    loss.backward()
    assert trainer.module.node_rows.grad.ne(0).all()
    assert trainer.module.item_rows.grad[:-1].ne(0).all()
