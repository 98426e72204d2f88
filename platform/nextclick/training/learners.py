"""One gradient step: the loss, and the optimisers that follow it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer

from nextclick.training.team import Team
from nextclick_models.losses import NegativeSampler, full_softmax, sampled_softmax
from nextclick_models.neural import Batch, Dropout, NeuralModel, NeuralSettings


class Learner:
    """Trains `module` with `optimiser`. A subclass says what the loss is."""

    def __init__(self, module: nn.Module, optimiser: Optimizer, team: Team) -> None:
        self.module = module
        self.parallel = team.parallel(module)
        self.optimiser = optimiser
        self.team = team
        self.rates = [group["lr"] for group in optimiser.param_groups]

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from a batch, at this share of the learning rates."""
        loss = self.loss(batch)
        loss.backward()
        self.update(rate)
        return loss.detach()

    def update(self, rate: float) -> None:
        for group, full_rate in zip(self.optimiser.param_groups, self.rates, strict=True):
            group["lr"] = full_rate * rate
        self.optimiser.step()
        self.optimiser.zero_grad()

    def weights(self) -> dict[str, Tensor]:
        """Views of everything that steps change in the model."""
        return self.module.state_dict()

    def agree(self) -> None:
        """Make all workers' models equal: each has BatchNorm statistics of its own batches."""
        for buffer in self.module.buffers():
            if buffer.is_floating_point():
                self.team.average(buffer)

    def moments(self) -> dict[str, Tensor]:
        states = self.optimiser.state_dict()["state"]
        return {f"{index}.{name}": value for index, state in states.items() for name, value in state.items()}

    def restore_moments(self, moments: dict[str, Tensor]) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in moments.items():
            index, name = key.split(".")
            states.setdefault(int(index), {})[name] = value
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": states})


class NextItemLearner(Learner):
    """Softmax cross-entropy for the next click. With a sampled loss, a step's cost does not depend on the catalogue."""

    def __init__(self, model: NeuralModel, team: Team) -> None:
        settings: NeuralSettings = model.settings
        self.model = model
        self.settings = settings
        self.table = nn.Parameter(model.table)  # shares the model's memory
        parameters = [*model.encoder.parameters(), *[self.table] * (settings.item_learning_rate is None)]
        super().__init__(model.encoder, _optimiser(parameters, settings), team)
        self.dropout = Dropout(settings.candidate_dropout)
        self.sampler = None
        if settings.loss == "sampled" and model.item_count > settings.negatives:  # else the exact loss is cheaper
            self.sampler = NegativeSampler(model.clicks.cpu().numpy(), settings.negative_exponent, settings.negatives)
        self.mixed_precision = settings.mixed_precision
        if self.mixed_precision is None:
            self.mixed_precision = team.device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def loss(self, batch: Batch) -> Tensor:
        model, items, targets = self.model, batch["items"], batch["targets"]
        with torch.autocast(self.team.device.type, torch.bfloat16, self.mixed_precision or False):
            if self.sampler is None:
                vectors = model.as_vectors(self.table)
                queries = self._queries(vectors.index_select(0, items), batch)
                return full_softmax(queries, self.dropout(vectors), targets)
            negatives = self.sampler.draw(self.team.device, self.team.leaders)
            self.touched, self.negative_count = torch.cat([items, targets, negatives.items]), len(negatives.items)
            self.rows = model.table.index_select(0, self.touched).requires_grad_()
            inputs, candidates = model.as_vectors(self.rows).split([len(items), len(self.touched) - len(items)])
            target_vectors, negative_vectors = self.dropout(candidates).split([len(targets), len(negatives.items)])
            return sampled_softmax(self._queries(inputs, batch), target_vectors, targets, negative_vectors, negatives)

    def _queries(self, vectors: Tensor, batch: Batch) -> Tensor:
        return self.model.as_queries(self.parallel(vectors, batch).float())

    @torch.no_grad()
    def update(self, rate: float) -> None:
        model, item_rate = self.model, self.settings.item_learning_rate
        if self.sampler is None:
            assert self.table.grad is not None
            touched, gradients = torch.arange(model.item_count, device=self.team.device), self.table.grad
            self.team.average(gradients)
        else:
            assert self.rows.grad is not None
            touched, gradients = self.team.gather_rows(self.touched, self.rows.grad, self.negative_count)
        super().update(rate)
        if item_rate is not None:
            row_adagrad(model.table, model.squared_gradients, touched, gradients, item_rate * rate)
            self.table.grad = None
        if self.settings.item_max_norm is not None:
            model.table.index_copy_(0, touched, model.within_norm(model.table.index_select(0, touched)))

    def weights(self) -> dict[str, Tensor]:
        return super().weights() | {"table": self.model.table, "squared_gradients": self.model.squared_gradients}


def row_adagrad(table: Tensor, sums: Tensor, ids: Tensor, gradients: Tensor, rate: float) -> None:
    """Adagrad with one sum for each row. A repeated id counts as several gradients, which saves a sort."""
    sums.index_add_(0, ids, torch.linalg.vector_norm(gradients, dim=1).square_(), alpha=1 / table.shape[1])
    table.index_add_(0, ids, gradients.mul_(sums[ids].add_(1e-20).rsqrt_().mul_(-rate)[:, None]))


def _optimiser(parameters: list[nn.Parameter], settings: NeuralSettings) -> Optimizer:
    if settings.optimiser == "adam":
        return Adam(parameters, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
    groups: list[dict[str, Any]] = [
        {"params": [p for p in parameters if p.dim() > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.dim() <= 1], "weight_decay": 0.0},  # biases, norms and slopes
    ]
    return AdamW(groups, settings.learning_rate, fused=True)
