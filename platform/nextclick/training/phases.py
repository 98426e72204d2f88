"""From a prepared dataset to a model that has seen all of it, with a test figure from before it saw the test period."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import torch

from nextclick.datasets.batches import BatchBuilder, Feed, feed_in_process, plan_epoch
from nextclick.datasets.folder import PERIODS, Dataset, PeriodName
from nextclick.datasets.summaries import Summaries
from nextclick.evaluation.metrics import Tally
from nextclick.evaluation.protocol import CUTOFFS, Examples
from nextclick.recommender.card import ModelCard
from nextclick.recommender.folder import publish
from nextclick.training.checkpoints import Checkpoint
from nextclick.training.learners import NextItemLearner
from nextclick.training.loop import Course, Run, fit
from nextclick.training.profile import profile
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.reranking import fit_ranker
from nextclick.training.team import Team
from nextclick_models.contract import Model, Size
from nextclick_models.neural import NeuralModel
from nextclick_models.registry import model_type
from nextclick_models.sessions import Arrays
from nextclick_models.two_stage.model import FirstStage, TwoStage

_VALIDATION_EXAMPLES = 20_000  # scored after each epoch
_MIN_BATCH = 16


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    model: str
    settings: dict[str, Any]
    seed: int = 0
    refit: bool = True
    checkpoint: Path | None = None  # resumed from, if it exists


class Training:
    """One worker's part in a job. Every worker ends with the same model."""

    def __init__(
        self, job: Job, team: Team | None = None, feed: Feed = feed_in_process, watcher: Watcher = ignore
    ) -> None:
        self.job, self.feed, self.periods = job, feed, job.dataset.manifest.periods
        self.team = team or Team()
        torch.manual_seed(job.seed)
        kind = model_type(job.model)
        settings = kind.settings_type.model_validate(job.settings).adapted(profile(job.dataset))
        self.model = kind(settings).to(self.team.device).eval()
        self.run = Run(self.model, job.seed, self.team, watcher, job.checkpoint)
        if job.checkpoint and job.checkpoint.exists():
            self.run.state = Checkpoint.read(job.checkpoint)
            self.model.restore(self.run.state.model)
            self.run.state.model = {}
        later: list[PeriodName] = ["validation"] if job.dataset.manifest.test_is_separate else ["validation", "test"]
        self.learned: list[PeriodName] = ["train", *(name for name in later if job.refit and self.periods[name].shards)]

    def complete(self) -> ModelCard:
        record, phases = self.run.state.record, self._phases()
        while record.phase < len(phases):
            phases[record.phase]()
            record.phase += 1
        return ModelCard(
            model=self.job.model,
            settings=self.model.settings.model_dump(),
            seed=self.job.seed,
            workers=self.team.size,
            dataset=self.job.dataset.manifest.fingerprint,
            learned={name: self.periods[name].fingerprint for name in self.learned},
            test=record.test,
            epochs=record.epochs,
        )

    def take_in(self, period: PeriodName) -> None:
        """Count and learn one period. `complete` does this for each in turn, with checkpoints."""
        for phase in self._phases_of(period):
            phase()

    def publish(self, folder: Path, card: ModelCard) -> int:
        size, dataset = self._size(self.learned[-1]), self.job.dataset
        return publish(folder, self.model, card, dataset.item_ids()[: size.items], dataset.user_ids()[: size.users])

    def _phases(self) -> list[Callable[[], None]]:
        phases = self._phases_of("train")
        if isinstance(self.model, TwoStage):
            phases.append(partial(fit_ranker, self.run, self.model, self._validation(None)))
        if "validation" in self.learned:
            phases += self._phases_of("validation")
        if self.periods["test"].examples:
            phases.append(self._test)
        if "test" in self.learned:
            phases += self._phases_of("test")
        return phases

    def _phases_of(self, period: PeriodName) -> list[Callable[[], None]]:
        return [partial(self._count, period), partial(self._learn, period), self.model.reindex]

    def _count(self, period: PeriodName) -> None:
        self.run.watcher(Progress(activity=f"count {period}"))
        torch.manual_seed(self.run.seed_for("grow", period))
        self.model.grow(self._size(period))
        for summary in self.feed(Summaries(self.job.dataset, self.model.summariser()), self.periods[period].shards):
            self.model.absorb(summary)
        self.model.eval()

    def _learn(self, period: PeriodName) -> None:
        model, examples = self.model, self.periods[period].examples
        if not isinstance(model, NeuralModel) or not examples:
            return
        settings, first = model.settings, period == "train"
        earlier = [shard for name in PERIODS[: PERIODS.index(period)] for shard in self.periods[name].shards]
        batch_size = min(settings.batch_size, max(_MIN_BATCH, self.periods["train"].examples // settings.min_steps))
        plans = [
            plan_epoch(self.periods[period].shards, earlier, settings.warm_replay, batch_size, seed)
            for epoch in range(settings.epochs if first else settings.warm_epochs)
            for seed in [self.run.seed_for("shuffle", period, epoch)]
        ]
        build = BatchBuilder(
            self.job.dataset, model.collator(), settings.max_clicks, model.run_length, self.team.rank, self.team.size
        )

        def batches(first_epoch: int) -> Iterator[Arrays]:
            return self.feed(build, [pool for plan in plans[first_epoch:] for pool in plan])

        course = Course(
            name="fit" if first else f"take in {period}",
            steps=[sum(pool.steps for pool in plan) for plan in plans],
            examples=[sum(pool.examples for pool in plan) for plan in plans],
            batches=batches,
            schedule=settings.schedule if first else "linear",
            rate=1.0 if first else settings.warm_rate,
            validate=self._validate if first and self.periods["validation"].examples else None,
            patience=settings.patience,
        )
        fit(self.run, NextItemLearner(model, self.team), course)

    def _validate(self) -> float:
        """While a two-stage model's first stage is learning, it alone is scored."""
        model = FirstStage(self.model) if isinstance(self.model, TwoStage) else self.model
        return self._tally(model, self._validation(_VALIDATION_EXAMPLES)).metrics([20])["NDCG@20"]

    def _validation(self, at_most: int | None) -> Examples:
        return Examples.within(self._size("train"), self.job.dataset, "validation", at_most)

    def _test(self) -> None:
        self.run.watcher(Progress(activity="score test"))
        seen = self._size("validation" if "validation" in self.learned else "train")
        examples = Examples.within(seen, self.job.dataset, "test")
        self.run.state.record.test = examples.report(self._tally(self.model, examples), CUTOFFS)

    def _tally(self, model: Model, examples: Examples) -> Tally:
        return reduce(add, self.team.gather(examples.tally(model, max(CUTOFFS), self.team.rank, self.team.size)))

    def _size(self, period: PeriodName) -> Size:
        return Size(self.periods[period].items, self.periods[period].users)
