"""The batches and schedule with which a model learns a period."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nextclick.datasets.batches import BatchBuilder, Feed, plan_epoch, worker_share
from nextclick.datasets.folder import PERIODS, Dataset, PeriodName
from nextclick.training.loop import Course, Run
from nextclick_models.dgcn.model import DgcnHn
from nextclick_models.dgcn.settings import DgcnSettings
from nextclick_models.neural import NeuralModel, NeuralSettings
from nextclick_models.sessions import Arrays

MIN_BATCH = 16


def next_item_course(run: Run, model: NeuralModel, dataset: Dataset, period: PeriodName, feed: Feed) -> Course:
    """The period's examples, mixed with some from the periods before it."""
    settings, periods = model.settings, dataset.manifest.periods
    earlier = [shard for name in PERIODS[: PERIODS.index(period)] for shard in periods[name].shards]
    batch_size = batch_size_for(settings, periods["train"].examples)
    plans = [
        plan_epoch(
            periods[period].shards, earlier, settings.warm_replay, batch_size, run.seed_for("shuffle", period, n)
        )
        for n in range(_epochs(settings, period))
    ]
    build = BatchBuilder(
        dataset, model.collator(), settings.max_clicks, settings.run_length, run.team.rank, run.team.size
    )
    return Course(
        steps=[sum(pool.steps for pool in plan) for plan in plans],
        examples=[sum(pool.examples for pool in plan) for plan in plans],
        batches=lambda first_epoch: feed(build, [pool for plan in plans[first_epoch:] for pool in plan]),
        **_pace(settings, period),
    )


def pair_course(run: Run, model: DgcnHn, period: PeriodName) -> Course:
    """Every pair that the model has counted, since each step convolves them all anyway."""
    pairs, epochs = model.pairs.cpu().numpy(), _epochs(model.settings, period)
    steps = -(-len(pairs) // batch_size_for(model.settings, len(pairs)))

    def batches(first_epoch: int) -> Iterator[Arrays]:
        for epoch in range(first_epoch, epochs):
            shuffled = np.random.default_rng(run.seed_for("shuffle", period, epoch)).permutation(pairs)
            for batch in np.array_split(shuffled, steps):
                share = worker_share(batch, run.team.rank, run.team.size)
                yield {"nodes": share >> 32, "items": share & 0xFFFFFFFF}

    return Course(
        steps=[steps] * epochs, examples=[len(pairs)] * epochs, batches=batches, **_pace(model.settings, period)
    )


def batch_size_for(settings: NeuralSettings | DgcnSettings, examples: int) -> int:
    return min(settings.batch_size, max(MIN_BATCH, examples // settings.min_steps))


def _epochs(settings: NeuralSettings | DgcnSettings, period: PeriodName) -> int:
    return settings.epochs if period == "train" else settings.warm_epochs


def _pace(settings: NeuralSettings | DgcnSettings, period: PeriodName) -> dict[str, Any]:
    if period == "train":
        return {"name": "fit", "schedule": settings.schedule, "patience": settings.patience}
    return {"name": f"take in {period}", "rate": settings.warm_rate}
