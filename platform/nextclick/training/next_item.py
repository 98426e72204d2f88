"""Learning to predict the next click."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from nextclick.training.learners import Learner
from nextclick.training.tables import Table
from nextclick.training.team import Team
from nextclick_models.losses import NegativeSampler, full_softmax, sampled_softmax
from nextclick_models.mtd.model import Mtd
from nextclick_models.neural import Batch, Dropout, NeuralModel, NeuralSettings


class NextItemLearner(Learner):
    """Softmax cross-entropy. With a sampled loss, a step's cost does not depend on the catalogue."""

    def __init__(self, model: NeuralModel, team: Team, also: Iterable[nn.Parameter] = ()) -> None:
        settings: NeuralSettings = model.settings
        self.model = model
        self.settings = settings
        self.sampler = None
        if settings.loss == "sampled" and model.item_count > settings.negatives:  # else the exact loss is cheaper
            self.sampler = NegativeSampler(model.clicks.cpu().numpy(), settings.negative_exponent, settings.negatives)
        by_rows = settings.item_learning_rate is not None
        self.items = Table(model.table, model.squared_gradients, team, sparse=self.sampler is not None)
        self.users = Table(model.user_table, model.user_squared_gradients, team, sparse=by_rows)
        tables = [] if by_rows else [self.items.whole, *[self.users.whole] * model.reads_users]
        super().__init__(model.encoder, _optimiser([*model.encoder.parameters(), *also, *tables], settings), team)
        self.generator = torch.default_generator
        self.dropout = Dropout(settings.candidate_dropout)
        self.mixed_precision = settings.mixed_precision
        if self.mixed_precision is None:
            self.mixed_precision = team.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def begin(self, epoch: int) -> None:
        self.generator = self.team.common_generator()  # so that workers share their negatives without sending them

    def loss(self, batch: Batch) -> Tensor:
        model, items, targets = self.model, batch["items"], batch["targets"]
        with torch.autocast(self.team.device.type, torch.bfloat16, self.mixed_precision or False):
            if self.sampler is None:
                vectors = model.as_vectors(self.items.whole)
                queries = self._queries(vectors.index_select(0, items), batch)
                return full_softmax(queries, self.dropout(vectors), targets)
            negatives = self.sampler.draw(self.team.device, self.generator)
            rows = self.items.read(torch.cat([items, targets, negatives.items]), len(negatives.items))
            inputs, candidates = model.as_vectors(rows).split([len(items), len(rows) - len(items)])
            target_vectors, negative_vectors = self.dropout(candidates).split([len(targets), len(negatives.items)])
            return sampled_softmax(self._queries(inputs, batch), target_vectors, targets, negative_vectors, negatives)

    def _queries(self, vectors: Tensor, batch: Batch) -> Tensor:
        if self.model.reads_users:
            batch = batch | {"user_vectors": self.users.read(batch["users"])}
        return self.model.as_queries(self.parallel(vectors, batch).float())

    @torch.no_grad()
    def update(self, rate: float) -> None:
        model, row_rate = self.model, self.settings.item_learning_rate
        row_rate = row_rate and row_rate * rate
        touched = self.items.update(row_rate)
        if model.reads_users:
            self.users.update(row_rate)
        super().update(rate)
        if self.settings.item_max_norm is not None:
            model.table.index_copy_(0, touched, model.within_norm(model.table.index_select(0, touched)))

    def weights(self) -> dict[str, Tensor]:
        tables = ("table", "squared_gradients", "user_table", "user_squared_gradients")
        return super().weights() | {name: getattr(self.model, name) for name in tables}


class SummedLearner(NextItemLearner):
    """MTD as its paper has it: the graph's loss is added to each step's."""

    model: Mtd

    def __init__(self, model: Mtd, team: Team) -> None:
        super().__init__(model, team, model.graph_stage.parameters())
        self.graph_stage = team.parallel(model.graph_stage)

    def loss(self, batch: Batch) -> Tensor:
        around = self.model.draw_neighbourhoods()
        graph_loss = self.graph_stage(self.items.read(around.items), around)
        return super().loss(batch) + self.model.settings.graph_weight * graph_loss


class AlternatingLearner(NextItemLearner):
    """MTD as its authors' code has it: a round trains the graph stage on fixed items, which then take its output."""

    model: Mtd

    def begin(self, epoch: int) -> None:
        super().begin(epoch)
        model, settings = self.model, self.model.settings
        if epoch % settings.round_epochs or epoch // settings.round_epochs >= settings.graph_rounds:
            return
        optimiser = Adam(model.graph_stage.parameters(), settings.learning_rate, fused=True)
        stage = self.team.parallel(model.graph_stage)
        for _ in range(settings.graph_steps):
            around = model.draw_neighbourhoods()
            stage(model.table.index_select(0, around.items), around).backward()
            optimiser.step()
            optimiser.zero_grad()
        model.take_graph_vectors()
        self.team.follow_leader(model.table)


def next_item_learner(model: NeuralModel, team: Team, from_scratch: bool) -> NextItemLearner:
    if isinstance(model, Mtd) and model.settings.graph_task == "summed":
        return SummedLearner(model, team)
    if isinstance(model, Mtd) and from_scratch:
        return AlternatingLearner(model, team)
    return NextItemLearner(model, team)


def _optimiser(parameters: list[nn.Parameter], settings: NeuralSettings) -> Optimizer:
    if settings.optimiser == "adam":
        return Adam(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.dim() <= 1], "weight_decay": 0.0},  # biases, norms and slopes
    ]
    return AdamW(groups, settings.learning_rate, fused=True)
