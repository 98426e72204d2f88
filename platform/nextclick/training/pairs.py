"""Learning from pairs of a user and an item, through a convolution of the whole graph."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Adam

from nextclick.training.learners import Learner
from nextclick.training.team import Team
from nextclick_models.dgcn.model import DgcnHn
from nextclick_models.dgcn.propagation import combined, layers
from nextclick_models.losses import NegativeSampler, sampled_softmax
from nextclick_models.neural import Batch


class _Convolution(nn.Module):
    """The model's tables as parameters. Every row gets a gradient in each step, so DDP may as well own them."""

    def __init__(self, model: DgcnHn) -> None:
        super().__init__()
        self.table, self.node_table = nn.Parameter(model.table), nn.Parameter(model.node_table)
        self.edges, self.settings = model.edges(), model.settings

    def forward(self) -> tuple[Tensor, Tensor]:
        embeddings = torch.cat([self.table, self.node_table])
        return embeddings, combined(list(layers(embeddings, self.edges, self.settings)), self.settings)


class PairLearner(Learner):
    """BPR against one uniform item for each pair, or the sampled softmax."""

    def __init__(self, model: DgcnHn, team: Team) -> None:
        settings, convolution = model.settings, _Convolution(model)
        super().__init__(convolution, Adam(convolution.parameters(), settings.learning_rate, fused=True), team)
        self.model, self.priors = model, model.priors()
        self.sampler = NegativeSampler(model.clicks.cpu().numpy(), settings.negative_exponent, settings.negatives)

    def loss(self, batch: Batch) -> Tensor:
        model, items = self.model, batch["items"]
        negatives = self.sampler.draw(self.team.device) if model.settings.loss == "sampled" else None
        others = negatives.items if negatives else torch.randint_like(items, model.item_count)
        ids = torch.cat([model.item_count + batch["nodes"], items, others])
        embeddings, convolved = self.parallel()
        queries, liked, other = model.as_vectors(convolved).index_select(0, ids).split([*[len(items)] * 2, len(others)])
        lead = self.priors[items]
        if negatives:
            weighted = negatives._replace(log_weights=negatives.log_weights + self.priors[others])
            loss = sampled_softmax(queries, liked, items, other, weighted, lead)
        else:
            loss = functional.softplus(torch.linalg.vecdot(queries, other - liked) + self.priors[others] - lead).mean()
        if model.settings.penalty:
            loss = loss + model.settings.penalty * embeddings.square().sum(1).index_select(0, ids).sum() / (
                2 * len(items)
            )
        return loss
