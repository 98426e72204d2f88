"""Learning to predict the next click."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from nextclick_models.layers import Dropout
from nextclick_models.losses import NegativeSampler, full_softmax, sampled_softmax
from nextclick_models.tensors import Batch
from nextclick_models.training.embeddings import EmbeddingUpdater
from nextclick_models.training.trainer import Trainer
from nextclick_models.training.workers import WorkerGroup

if TYPE_CHECKING:
    from nextclick_models.neural import NeuralModel, NeuralSettings

NamedParameter = tuple[str, nn.Parameter]


class NextItemTrainer(Trainer):
    """Softmax cross-entropy. With a sampled loss, a step's cost does not depend on the catalogue."""

    def __init__(self, model: "NeuralModel", workers: WorkerGroup, also: Iterable[NamedParameter] = ()) -> None:
        settings: NeuralSettings = model.settings
        self.model = model
        self.settings = settings
        self.sampler = None
        if settings.loss == "sampled" and model.item_count > settings.negatives:  # else the exact loss is cheaper
            self.sampler = NegativeSampler(model.clicks.cpu().numpy(), settings.negative_exponent, settings.negatives)
        by_rows = settings.item_learning_rate is not None
        self.items = EmbeddingUpdater(model.item_embedding, workers, sparse=self.sampler is not None)
        self.users = EmbeddingUpdater(model.user_embedding, workers, sparse=by_rows)
        parameters = [*model.encoder.named_parameters("encoder"), *also]
        if not by_rows:
            parameters.append(("item_embedding.weight", self.items.whole))
            if model.reads_users:
                parameters.append(("user_embedding.weight", self.users.whole))
        super().__init__(model.encoder, _optimiser(parameters, settings), workers)
        self.generator = torch.default_generator
        self.dropout = Dropout(settings.candidate_dropout)
        self.mixed_precision = settings.mixed_precision
        if self.mixed_precision is None:
            self.mixed_precision = workers.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def start_epoch(self, epoch: int) -> None:
        self.generator = self.workers.common_generator()  # so that workers share their negatives without sending them

    def loss(self, batch: Batch) -> Tensor:
        embed, device = self.model.item_embedding, self.workers.device
        items, targets = batch["items"], batch["targets"]
        with torch.autocast(device.type, torch.bfloat16, self.mixed_precision or False):
            if self.sampler is None:
                vectors = embed(self.items.whole)
                queries = self._queries(vectors.index_select(0, items), batch)
                return full_softmax(queries, self.dropout(vectors), targets)
            negatives = self.sampler.draw(device, self.generator)
            rows = self.items.read(torch.cat([items, targets, negatives.items]), len(negatives.items))
            inputs, candidates = embed(rows).split([len(items), len(rows) - len(items)])
            target_vectors, negative_vectors = self.dropout(candidates).split([len(targets), len(negatives.items)])
            return sampled_softmax(self._queries(inputs, batch), target_vectors, targets, negative_vectors, negatives)

    def _queries(self, vectors: Tensor, batch: Batch) -> Tensor:
        if self.model.reads_users:
            batch = batch | {"user_vectors": self.users.read(batch["users"])}
        return self.model.as_queries(self.ddp(vectors, batch).float())

    @torch.no_grad()
    def update(self, rate: float) -> None:
        row_rate = self.settings.item_learning_rate
        if row_rate is not None:
            row_rate *= rate
        touched = self.items.update(row_rate)
        if self.model.reads_users:
            self.users.update(row_rate)
        super().update(rate)
        self.items.limit_norms(touched)

    def weights(self) -> dict[str, Tensor]:
        items = self.model.item_embedding.state_dict(prefix="item_embedding.")
        return super().weights() | items | self.model.user_embedding.state_dict(prefix="user_embedding.")


def _optimiser(parameters: list[NamedParameter], settings: "NeuralSettings") -> Optimizer:
    if settings.optimiser == "adam":
        return Adam(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    matrices = [(name, value) for name, value in parameters if value.dim() > 1]
    others = [(name, value) for name, value in parameters if value.dim() <= 1]  # biases, norms and slopes
    groups: list[dict[str, Any]] = [
        {"params": matrices, "weight_decay": settings.weight_decay},
        {"params": others, "weight_decay": 0.0},
    ]
    return AdamW([group for group in groups if group["params"]], settings.learning_rate, fused=True)
