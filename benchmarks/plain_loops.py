"""The plain PyTorch loops that gpu.py times: a DataLoader, eager float32, autograd and Adam, all at their defaults."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from nextclick.training.phases import Training
from nextclick_models.dgcn.model import DgcnHn
from nextclick_models.dgcn.training import collate_pairs
from nextclick_models.gru import Gru
from nextclick_models.neural import NeuralModel
from nextclick_models.sessions import Arrays, Ints, Prefixes
from nextclick_models.tensors import Batch, stays_on_host

LOADER_PROCESSES = 4


class SameEncoder(nn.Module):
    """The model's own encoder on nn.Embedding, with `cross_entropy` over the catalogue."""

    def __init__(self, model: NeuralModel) -> None:
        super().__init__()
        self.encoder, self.as_queries, self.cosine = model.encoder, model.as_queries, model.settings.cosine_scale
        self.items = nn.Embedding.from_pretrained(model.item_embedding.weight, freeze=False)
        self.users = nn.Embedding.from_pretrained(model.user_embedding.weight, False) if model.reads_users else None

    def forward(self, batch: Batch) -> Tensor:
        vectors = functional.normalize(self.items.weight) if self.cosine else self.items.weight
        if self.users:
            batch["user_vectors"] = self.users(batch["users"])
        queries = self.as_queries(self.encoder(functional.embedding(batch["items"], vectors), batch))
        return functional.cross_entropy(queries @ vectors.T, batch["targets"])


class PaddedGru(nn.Module):
    """It shares no code with ours: cuDNN's GRU over padded prefixes, with dot products and no dropout."""

    def __init__(self, items: int, dim: int) -> None:
        super().__init__()
        self.items, self.gru = nn.Embedding(items, dim), nn.GRU(dim, dim, batch_first=True)
        self.output = nn.Linear(dim, dim)

    def forward(self, batch: Batch) -> Tensor:
        states, last = self.gru(self.items(batch["items"]))[0], batch["last"]
        queries = self.output(states[torch.arange(len(last), device=last.device), last])
        return functional.cross_entropy(queries @ self.items.weight.T, batch["targets"])


class SparseDgcn(nn.Module):
    """DGCN-HN's equations with `torch.sparse.mm` on CSR matrices, and BPR."""

    def __init__(self, model: DgcnHn) -> None:
        super().__init__()
        self.rows, self.items, self.depth = nn.Parameter(model.embeddings()), model.item_count, model.settings.depth
        self.matrices = []
        for edges in model.edges("left"), model.edges("symmetric"):
            bounds = functional.pad(edges.first, (0, 1), value=len(edges.neighbours))
            shape = len(self.rows), len(self.rows)
            self.matrices.append(torch.sparse_csr_tensor(bounds, edges.neighbours, edges.weights[0][0], shape))

    def forward(self, batch: Batch) -> Tensor:
        h = total = self.rows
        for _ in range(self.depth):
            left, symmetric = (torch.sparse.mm(matrix, h) for matrix in self.matrices)
            shares = torch.stack([(n + n * h).mean(1, keepdim=True) for n in (left, symmetric)]).softmax(0)
            h = h + shares[0] * left + shares[1] * symmetric
            total = total + h
        vectors, liked = total / (self.depth + 1), batch["items"]
        users, others = vectors[self.items + batch["nodes"]], vectors[torch.randint_like(liked, self.items)]
        return functional.softplus((users * (others - vectors[liked])).sum(1)).mean()


def padded_prefixes(prefixes: Prefixes) -> Arrays:
    rows = [torch.from_numpy(prefixes.items[a:b]) for a, b in zip(prefixes.starts, prefixes.ends, strict=True)]
    return {"items": pad_sequence(rows, batch_first=True).numpy(), "last": prefixes.lengths - 1}


def next_click_batch(collate: Callable[[Prefixes], Arrays], prefixes: Prefixes, targets: Ints, rows: Ints) -> Arrays:
    return collate(prefixes[rows]) | {"targets": targets[rows]}


def as_tensors(batch_of: Callable[[Ints], Arrays], rows: Iterable[int]) -> Batch:
    return {key: torch.from_numpy(array) for key, array in batch_of(np.array(rows)).items()}


def plain_step(training: Training) -> Callable[[], float]:
    """For a model that has counted the training period. It learns a batch and returns its size."""
    model, dataset, device = training.model, training.job.dataset, training.workers.device
    if isinstance(model, DgcnHn):
        pairs = model.pairs.cpu().numpy()
        module, examples, batch_of = SparseDgcn(model), len(pairs), lambda rows: collate_pairs(pairs[rows])
    else:
        shards = [dataset.sessions(shard).examples() for shard in dataset.manifest.periods["train"].shards]
        prefixes = Prefixes.join([part for part, _ in shards]).latest(model.settings.max_clicks)
        targets = np.concatenate([part for _, part in shards])
        module, collate = SameEncoder(model), model.collate_fn()
        if isinstance(model, Gru):
            module, collate = PaddedGru(model.item_count, model.settings.dim), padded_prefixes
        examples, batch_of = len(targets), partial(next_click_batch, collate, prefixes, targets)
    batch_size = model.settings.batch_size_for(examples)
    loader = DataLoader(
        range(examples),
        batch_size,
        shuffle=True,
        drop_last=True,
        collate_fn=partial(as_tensors, batch_of),
        num_workers=LOADER_PROCESSES,
        multiprocessing_context="fork",
        persistent_workers=True,
        pin_memory=device.type == "cuda",
    )
    optimiser = torch.optim.Adam(module.to(device).train().parameters())
    batches = (batch for _ in count() for batch in loader)

    def step() -> float:
        batch = {key: t if stays_on_host(key) else t.to(device, non_blocking=True) for key, t in next(batches).items()}
        module(batch).backward()
        optimiser.step()
        optimiser.zero_grad()
        return batch_size

    return step
