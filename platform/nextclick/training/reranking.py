"""Training a two-stage model's ranker on a period that its first stage and its counts have not seen."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import AdamW

from nextclick.evaluation.next_click import Examples
from nextclick.training.learners import Learner
from nextclick.training.loop import Course, Run, fit
from nextclick.training.progress import Progress
from nextclick_models.neural import Batch
from nextclick_models.sessions import Arrays
from nextclick_models.two_stage.features import FEATURES
from nextclick_models.two_stage.model import TwoStage

LOSS_EXPONENT = 0.15
_WEIGHT_DECAY = 0.25
_HELD_OUT_SHARE = 0.1
_MIN_STEPS = 32
_SAMPLE_LISTS = 2048
_LISTS_AT_ONCE = 256


class ListLearner(Learner):
    """(1 - p^q) / q, where p is the target's softmax share of its list.

    As q nears 0 this is cross-entropy. A little above, it spends less on targets that nothing could have foretold.
    """

    def loss(self, batch: Batch) -> Tensor:
        scores = self.parallel(batch["features"].float())
        surprise = functional.cross_entropy(scores, batch["places"], reduction="none")
        return (1 - torch.exp(-LOSS_EXPONENT * surprise)).mean() / LOSS_EXPONENT

    def agree(self) -> None:
        """The ranker's buffers are equal from the start."""


def fit_ranker(run: Run, model: TwoStage, unseen: Examples) -> None:
    settings, team = model.settings, run.team
    if not settings.ranker_epochs:
        return
    run.watcher(Progress(activity="describe candidates"))
    unseen = replace(unseen, at_most=settings.ranker_examples)
    features, places = _lists(model, unseen, team.rank, team.size)
    counts = team.gather(len(places))
    if min(counts) < 2:
        return  # too little to learn from, so stage one's order stands
    held_out = max(1, int(len(places) * _HELD_OUT_SHARE))
    trained = len(places) - held_out
    steps = max(
        min(_MIN_STEPS, min(counts) // 2), int(sum(counts) * (1 - _HELD_OUT_SHARE)) // settings.ranker_batch_size
    )
    steps = min(steps, *team.gather(trained))

    ranker = model.ranker
    ranker.standardise(torch.from_numpy(features[:: -(-trained // _SAMPLE_LISTS)]))
    for buffer in ranker.buffers():
        team.average(buffer)

    def batches(first_epoch: int) -> Iterator[Arrays]:
        for epoch in range(first_epoch, settings.ranker_epochs):
            order = np.random.default_rng(run.seed_for("lists", epoch, team.rank)).permutation(trained)
            for rows in np.array_split(order, steps):
                yield {"features": features[rows], "places": places[rows]}

    @torch.no_grad()
    def validate() -> float:
        """NDCG@20 on the latest lists, scaled to count the targets that were never retrieved."""
        lists = torch.from_numpy(features[trained:]).split(_LISTS_AT_ONCE)
        scores = torch.cat([ranker(part.to(team.device).float()).cpu() for part in lists])
        ranks = (scores >= scores[np.arange(held_out), places[trained:], None]).sum(1)
        gain = float(torch.where(ranks <= 20, 1 / torch.log2(ranks + 1.0), 0).mean())
        return float(np.mean(team.gather(gain))) * sum(counts) / len(unseen)

    epochs = settings.ranker_epochs
    examples = [sum(team.gather(trained))] * epochs
    optimiser = AdamW(ranker.parameters(), settings.ranker_learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)
    course = Course("fit ranker", [steps] * epochs, examples, batches, validate=validate, patience=epochs)
    fit(run, ListLearner(ranker, optimiser, team), course)


def _lists(model: TwoStage, examples: Examples, worker: int, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """This worker's lists that hold their target: their features in half precision, and the target's place."""
    head = min(model.settings.head, model.item_count)
    features = torch.empty(len(examples), head, FEATURES, dtype=torch.float16)  # unwritten rows take no memory
    places, count = [np.zeros(0, np.int64)], 0
    for prefixes, targets in examples.batches():
        rows = np.array_split(np.flatnonzero(prefixes.lengths > 0), workers)[worker]
        if len(rows):
            heads, described = model.candidates(prefixes[rows])
            hits, place = np.nonzero(heads == targets[rows, None])
            features[count : count + len(hits)] = described.half()[hits]
            places.append(place)
            count += len(hits)
    return features[:count].numpy(), np.concatenate(places)
