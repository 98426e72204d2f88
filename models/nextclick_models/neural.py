"""Models that encode a prefix as a vector and score it against a table of item vectors."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from nextclick_models.contract import Model, Range, SearchSpace, Settings, Size, padded, scan
from nextclick_models.ranking import INSERTION_LIMIT, Ranking, best_of_blocks
from nextclick_models.sessions import Arrays, Floats, Ints, Prefixes, Sessions

Batch = dict[str, Tensor]

_BLOCK_SCORES = 1 << 18
_GPU_BLOCK_SCORES = 1 << 25
_PREFIXES_AT_ONCE = 256


class NeuralSettings(Settings, frozen=True):
    dim: int = Field(100, ge=1, le=4096)
    max_clicks: int = Field(20, ge=1, le=1000)  # the latest clicks of a prefix that the encoder reads
    dropout: float = Field(0.2, ge=0, lt=1)
    cosine_scale: float | None = Field(14.0, gt=0)  # None scores by plain dot products
    item_deviation: float = Field(0.02, gt=0)  # of new item vectors
    item_max_norm: float | None = Field(None, gt=0)

    loss: Literal["sampled", "full"] = "sampled"
    negatives: int = Field(2048, ge=1)
    negative_exponent: float = Field(0.5, ge=0, le=1)  # negatives are drawn by clicks ** exponent
    candidate_dropout: float = Field(0.0, ge=0, lt=1)

    batch_size: int = Field(512, ge=2)  # over all workers
    run_length: int = Field(1, ge=1)  # consecutive examples shuffled as one, for encoders that share their work
    epochs: int = Field(4, ge=1)
    patience: int = Field(2, ge=1)
    min_steps: int = Field(64, ge=1)  # on a small log, batches shrink until an epoch has this many
    schedule: Literal["linear", "constant", "tenth-every-3"] = "linear"
    learning_rate: float = Field(0.003, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    optimiser: Literal["adamw", "adam"] = "adamw"  # "adam" adds the decay to the gradient, as an L2 penalty
    item_learning_rate: float | None = Field(0.04, gt=0)  # row-wise Adagrad; None leaves items to `optimiser`
    mixed_precision: bool | None = None  # bfloat16; None turns it on for GPUs that have it

    warm_rate: float = Field(0.5, gt=0)  # share of the learning rates with which a later period is taken in
    warm_epochs: int = Field(3, ge=1)
    warm_replay: float = Field(1.0, ge=0)  # earlier examples mixed in for each new one
    update_rate: float = Field(1.0, gt=0)  # the same, for an online update
    update_epochs: int = Field(3, ge=1)

    @model_validator(mode="after")
    def _sampling_updates_rows(self) -> Self:
        if self.loss == "sampled" and self.item_learning_rate is None:
            raise ValueError("loss=sampled updates only the touched items, and needs an item_learning_rate")
        return self


# What most papers' training has in common.
PAPER_TRAINING: dict[str, Any] = {
    "dropout": 0.0,
    "candidate_dropout": 0.0,
    "cosine_scale": None,
    "loss": "full",
    "run_length": 1,
    "epochs": 30,
    "schedule": "constant",
    "optimiser": "adam",
    "learning_rate": 1e-3,
    "item_learning_rate": None,
}

N = TypeVar("N", bound=NeuralSettings)


class NeuralModel(Model[N]):
    """A subclass sets `encoder` and says how prefixes become its batch.

    `encoder(vectors, batch)` gets one vector for each of `batch["items"]`, and returns [prefixes, dim]. The
    item table stays outside it, so that a step reads, updates and sends only the rows that it touches.
    """

    search_space: ClassVar[SearchSpace] = {
        "dim": [64, 96, 128, 192],
        "dropout": Range(0.0, 0.5),
        "learning_rate": Range(3e-4, 1e-2, log=True),
        "item_learning_rate": Range(0.01, 0.1, log=True),
        "cosine_scale": Range(8.0, 20.0),
    }
    reads_users = False  # if so, `batch["users"]` holds each user + 1, and the encoder gets `batch["user_vectors"]`

    encoder: nn.Module
    table: Tensor  # [items, dim]
    squared_gradients: Tensor  # [items] Adagrad's sums; with them, later learning moves well-known items least
    user_table: Tensor  # [1 + users, dim]; a new user starts at zero
    user_squared_gradients: Tensor

    def __init__(self, settings: N) -> None:
        super().__init__(settings)
        self.register_buffer("table", torch.zeros(0, settings.dim))
        self.register_buffer("squared_gradients", torch.zeros(0))
        self.register_buffer("user_table", torch.zeros(0, settings.dim))
        self.register_buffer("user_squared_gradients", torch.zeros(0))
        self._vectors: Tensor | None = None

    def collator(self) -> Callable[[Prefixes], Arrays]:
        """A function from prefixes to a batch. It runs in other processes, so it must not hold the model."""
        raise NotImplementedError

    def grow(self, size: Size) -> None:
        fresh = torch.randn(size.items - self.item_count, self.settings.dim) * self.settings.item_deviation
        self.table = torch.cat([self.table, self.within_norm(fresh).to(self.table.device)])
        self.squared_gradients = padded(self.squared_gradients, size.items)
        if self.reads_users:
            self.user_table = padded(self.user_table, 1 + size.users)
            self.user_squared_gradients = padded(self.user_squared_gradients, 1 + size.users)
        super().grow(size)

    def place_new_items(self, sessions: Sessions, first_new: int) -> None:
        """Start each new item near the known items that it was clicked with."""
        owner, new = np.arange(len(sessions)).repeat(sessions.lengths), sessions.items >= first_new
        known = ~new & np.isin(owner, owner[new])
        mates, mate_owner, items, item_owner = (
            torch.from_numpy(array).to(self.table.device)
            for array in (sessions.items[known], owner[known], sessions.items[new], owner[new])
        )
        means = self.table.new_zeros(len(sessions), self.settings.dim)
        means.index_add_(0, mate_owner, self.table[mates] / mate_owner.bincount()[mate_owner, None])
        shares = items.bincount()[items, None].reciprocal()
        self.table[first_new:] = self.within_norm(
            self.table.index_add_(0, items, means[item_owner] * shares)[first_new:]
        )
        self.eval()

    def within_norm(self, rows: Tensor) -> Tensor:
        limit = self.settings.item_max_norm
        return rows if limit is None else rows * (limit / rows.norm(dim=1, keepdim=True)).clamp(max=1)

    def as_vectors(self, rows: Tensor) -> Tensor:
        return rows if self.settings.cosine_scale is None else unit(rows)

    def as_queries(self, encoded: Tensor) -> Tensor:
        scale = self.settings.cosine_scale
        return encoded if scale is None else unit(encoded) * scale

    @property
    def vectors(self) -> Tensor:
        """The table as scoring sees it."""
        if self._vectors is None:
            self._vectors = self.as_vectors(self.table)
        return self._vectors

    def train(self, mode: bool = True) -> Self:
        self._vectors = None
        return super().train(mode)

    @torch.inference_mode()
    def queries(self, prefixes: Prefixes) -> Tensor:
        batch = as_batch(self.collator()(prefixes.latest(self.settings.max_clicks)), self.table.device)
        if self.reads_users:
            batch["user_vectors"] = self.user_table.index_select(0, batch["users"])
        return self.as_queries(self.encoder(self.vectors.index_select(0, batch["items"]), batch))

    def top(self, prefixes: Prefixes, k: int, among: Ints | None = None) -> Ranking:
        """Many prefixes meet the table a block at a time, so that it is read once and the scores stay in cache."""
        if among is not None or k > INSERTION_LIMIT or len(prefixes) * self.item_count <= _BLOCK_SCORES:
            return scan(partial(NeuralModel.scores, self), prefixes, k, among, self.item_count)
        starts = range(0, len(prefixes), _PREFIXES_AT_ONCE)
        parts = [self._top_by_blocks(self.queries(prefixes[at : at + _PREFIXES_AT_ONCE]), k) for at in starts]
        return Ranking(*map(np.concatenate, zip(*parts, strict=True)))

    def _top_by_blocks(self, queries: Tensor, k: int) -> Ranking:
        width = (_GPU_BLOCK_SCORES if queries.is_cuda else _BLOCK_SCORES) // len(queries)
        blocks = (
            ((queries @ vectors.T).cpu().numpy(), number * width + np.arange(len(vectors)))
            for number, vectors in enumerate(self.vectors.split(width))
        )
        return best_of_blocks(blocks, len(queries), min(k, self.item_count))

    def scores(self, prefixes: Prefixes, among: Ints | None = None) -> Floats:
        if (
            among is not None and 4 * len(among) < self.item_count
        ):  # else copying their vectors costs more than it saves
            return (self.queries(prefixes) @ self.vectors[torch.from_numpy(among)].T).cpu().numpy()
        scores = (self.queries(prefixes) @ self.vectors.T).cpu().numpy()
        return scores if among is None else scores.take(among, 1)


def as_batch(arrays: Arrays, device: torch.device) -> Batch:
    """Arrays named `*_sizes` steer Python loops, so they stay on the host."""
    tensors = {key: torch.from_numpy(array) for key, array in arrays.items()}
    return {key: t if key.endswith("_sizes") else sent(t, device) for key, t in tensors.items()}


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """A copy from pinned memory is queued, and the host does not wait for it."""
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def weighted_sums(values: Tensor, rows: Tensor, first: Tensor, weights: Tensor) -> Tensor:
    """Σ weights[p] · values[rows[p]] over each run of p; runs begin at `first`. No [pairs, dim] copy is made."""
    weights = weights.flatten().to(values.dtype)
    return functional.embedding_bag(rows, values, first, mode="sum", per_sample_weights=weights)


@torch.no_grad()
def start_as_identity(weight: Tensor) -> None:
    """The layer then gives the mean of the blocks of its input."""
    blocks = weight.split(len(weight), 1)
    for block in blocks:
        nn.init.eye_(block).div_(len(blocks))


def unit(rows: Tensor) -> Tensor:
    return rows * torch.linalg.vector_norm(rows, dim=1, keepdim=True).clamp(min=1e-12).reciprocal()


class Dropout(nn.Dropout):
    """Dropout that draws 16 random bits an element, four at a time: on CPUs, drawing is most of its cost."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0 or input.is_cuda:
            return functional.dropout(input, self.p, self.training)
        words = torch.empty((input.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: input.numel()].view(input.shape).to(input.dtype)
        return input * draws.ge_(self.p * 2**16 - 2**15).mul_(1 / (1 - self.p))
