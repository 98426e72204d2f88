"""Training the ranker on a period that stage one and the counts have not seen."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.optim import AdamW

from nextclick_models.sessions import Arrays, Ints
from nextclick_models.tensors import Batch
from nextclick_models.training.spec import Examples, HeldOutData, Loader, TrainSpec
from nextclick_models.training.trainer import Trainer
from nextclick_models.training.workers import WorkerGroup
from nextclick_models.two_stage.features import FEATURES

if TYPE_CHECKING:
    from nextclick_models.two_stage.model import TwoStage

LOSS_EXPONENT = 0.15
_WEIGHT_DECAY = 0.25
_VALIDATION_SHARE = 0.1
_CUTOFF = 20
_MIN_STEPS = 32
_SAMPLE_LISTS = 2048
_LISTS_AT_ONCE = 256


class ListTrainer(Trainer):
    """(1 - p^q) / q, where p is the target's softmax share of its list.

    As q nears 0 this is cross-entropy. A little above, it spends less on targets that nothing could have foretold.
    """

    def loss(self, batch: Batch) -> Tensor:
        scores = self.ddp(batch["features"].float())
        surprise = functional.cross_entropy(scores, batch["places"], reduction="none")
        return (1 - torch.exp(-LOSS_EXPONENT * surprise)).mean() / LOSS_EXPONENT

    def synchronise(self) -> None:
        """The ranker's buffers are equal from the start."""


def ranker_spec(model: "TwoStage", data: HeldOutData) -> TrainSpec | None:
    settings, ranker, workers = model.settings, model.ranker, data.workers
    epochs = settings.ranker_epochs
    if not epochs:
        return None
    examples = data.sample(settings.ranker_examples)
    features, places = _lists(model, examples, workers)
    counts = workers.gather(len(places))
    if min(counts) < 2:
        return None  # too little to learn from, so stage one's order stands
    validated = max(1, int(len(places) * _VALIDATION_SHARE))
    trained = len(places) - validated
    full_batches = int(sum(counts) * (1 - _VALIDATION_SHARE)) // settings.ranker_batch_size
    steps = min(max(full_batches, min(_MIN_STEPS, min(counts) // 2)), *workers.gather(trained))

    ranker.standardise(torch.from_numpy(features[:: math.ceil(trained / _SAMPLE_LISTS)]))
    workers.average(ranker.mean)
    workers.average(ranker.scale)

    def batches(first_epoch: int) -> Iterator[Arrays]:
        for epoch in range(first_epoch, epochs):
            order = np.random.default_rng(data.shuffle_seed(epoch)).permutation(trained)
            for rows in np.array_split(order, steps):
                yield {"features": features[rows], "places": places[rows]}

    @torch.no_grad()
    def validate() -> float:
        """NDCG on the latest lists, scaled to count the targets that were never retrieved."""
        lists = torch.from_numpy(features[trained:]).split(_LISTS_AT_ONCE)
        scores = torch.cat([ranker(part.to(workers.device).float()).cpu() for part in lists])
        ranks = (scores >= scores[np.arange(validated), places[trained:], None]).sum(1)
        gain = float(torch.where(ranks <= _CUTOFF, 1 / torch.log2(ranks + 1.0), 0).mean())
        return float(np.mean(workers.gather(gain))) * sum(counts) / len(examples)

    loader = Loader([steps] * epochs, [sum(workers.gather(trained))] * epochs, batches)
    optimiser = AdamW(ranker.named_parameters(), settings.ranker_learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    return TrainSpec(ListTrainer(ranker, optimiser, workers), loader, validate=validate, patience=epochs)


def _lists(model: "TwoStage", examples: Examples, workers: WorkerGroup) -> tuple[NDArray[np.float16], Ints]:
    """This worker's lists that hold their target: their features in half precision, and the target's place."""
    head = min(model.settings.head, model.item_count)
    features = torch.empty(len(examples), head, len(FEATURES), dtype=torch.float16)  # unwritten rows take no memory
    places, count = [np.zeros(0, np.int64)], 0
    for prefixes, targets in examples.batches():
        rows = np.array_split(np.flatnonzero(prefixes.lengths > 0), workers.size)[workers.rank]
        if len(rows):
            heads, described = model.candidates(prefixes[rows])
            hits, place = np.nonzero(heads == targets[rows, None])
            features[count : count + len(hits)] = described.half()[hits]
            places.append(place)
            count += len(hits)
    return features[:count].numpy(), np.concatenate(places)
