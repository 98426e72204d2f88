"""From a prepared dataset to a model that has seen all of it, with a test figure from before it saw the test period."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import pyarrow as pa
import torch

from nextclick.datasets.batches import Feed, feed_in_process
from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.datasets.summaries import Summaries
from nextclick.evaluation.breakdown import BREAKDOWN, Breakdown
from nextclick.evaluation.next_click import Examples
from nextclick.evaluation.protocol import CUTOFFS, Questions, Tallied
from nextclick.evaluation.protocols import protocol_for
from nextclick.recommender.card import ModelCard
from nextclick.recommender.folder import publish, version_files
from nextclick.storage.paths import Location
from nextclick.training.checkpoints import Checkpoint
from nextclick.training.courses import next_item_course, pair_course
from nextclick.training.loop import Run, fit
from nextclick.training.next_item import next_item_learner
from nextclick.training.options import JobOptions
from nextclick.training.pairs import PairLearner
from nextclick.training.profile import profile
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.reranking import fit_ranker
from nextclick.training.reservoir import RESERVOIR, Reservoir
from nextclick.training.team import Team
from nextclick_models.contract import Model, Size
from nextclick_models.dgcn.model import DgcnHn
from nextclick_models.neural import NeuralModel
from nextclick_models.registry import model_type
from nextclick_models.two_stage.model import FirstStage, TwoStage

_VALIDATION_EXAMPLES = 20_000  # scored after each epoch
_VALIDATION_SCORES = 5 * 10**9  # with a large catalogue fewer are, down to a quarter
_TRIAL_EXAMPLES = 200_000


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    model: str
    settings: dict[str, Any]
    options: JobOptions = field(default_factory=JobOptions)
    checkpoint: Location | None = None  # resumed from, if it exists


class Training:
    """One worker's part in a job. Every worker ends with the same model."""

    def __init__(
        self, job: Job, team: Team | None = None, feed: Feed = feed_in_process, watcher: Watcher = ignore
    ) -> None:
        self.job, self.feed, self.periods = job, feed, job.dataset.manifest.periods
        self.team = team or Team()
        torch.manual_seed(job.options.seed)
        kind = model_type(job.model)
        settings = kind.settings_type.model_validate(job.settings).adapted(profile(job.dataset))
        self.model = kind(settings).to(self.team.device).eval()
        self.run = Run(self.model, job.options.seed, self.team, watcher, job.checkpoint)
        if job.checkpoint and job.checkpoint.exists():
            self.run.state = Checkpoint.read(job.checkpoint)
            self.model.restore(self.run.state.model)
            self.run.state.model = {}
        later: list[PeriodName] = ["validation"] if job.dataset.manifest.test_is_separate else ["validation", "test"]
        self.learned: list[PeriodName] = [
            "train",
            *(name for name in later if job.options.refit and self.periods[name].shards),
        ]

    def complete(self) -> ModelCard:
        record, phases = self.run.state.record, self._phases()
        while record.phase < len(phases):
            started = time.perf_counter()
            phases[record.phase]()
            record.seconds += (time.perf_counter() - started) * (phases[record.phase] != self._test)
            record.phase += 1
        return ModelCard(
            model=self.job.model,
            settings=self.model.settings.model_dump(),
            seed=self.job.options.seed,
            workers=self.team.size,
            dataset=self.job.dataset.manifest.fingerprint,
            unordered=self.job.dataset.manifest.unordered,
            learned={name: self.periods[name].fingerprint for name in self.learned},
            test=record.test,
            epochs=record.epochs,
            seconds=record.seconds,
            has_times=self.job.dataset.manifest.has_times,
            clock=self.job.dataset.sessions(self.periods[self.learned[-1]].shards[-1]).clock[-1],
        )

    def try_out(self, after_epoch: Callable[[float, float], None]) -> float:
        """Learn the training period alone, and return validation NDCG@20.

        `after_epoch` gets the share of the epochs that are done, and the latest score. A ranker learns from every
        other validation session, and the score is that of the rest.
        """
        self.run.after_epoch = after_epoch
        self.count("train")
        self._learn("train")
        self.model.reindex()
        questions = self._questions("train", "validation", _TRIAL_EXAMPLES)
        if isinstance(self.model, TwoStage):
            self.run.after_epoch = None
            self._fit_ranker(half=0)
            questions = replace(questions, half=1)
        return self._tally(self.model, questions).metrics(CUTOFFS)["NDCG@20"]

    def take_in(self, period: PeriodName) -> None:
        """Count and learn one period. `complete` does this for each in turn, with checkpoints."""
        for phase in self._phases_of(period):
            phase()

    def ids(self) -> tuple[pa.Array, pa.Array]:
        """The items and users that the finished model knows."""
        size, dataset = self._size(self.learned[-1]), self.job.dataset
        return dataset.item_ids()[: size.items], dataset.user_ids()[: size.users]

    def publish(self, folder: Location, card: ModelCard) -> int:
        files = version_files(self.model, *self.ids())
        if self.breakdown:
            files[BREAKDOWN] = self.breakdown.model_dump_json().encode()
        if self.model.learns_online:
            files[RESERVOIR] = Reservoir.of_dataset(
                self.job.dataset, self.learned, self.run.seed_for(RESERVOIR)
            ).to_bytes()
        return publish(folder, card, files)

    @property
    def breakdown(self) -> Breakdown | None:
        return self.run.state.record.breakdown

    def _phases(self) -> list[Callable[[], None]]:
        phases = self._phases_of("train")
        if isinstance(self.model, TwoStage):
            phases.append(self._fit_ranker)
        if "validation" in self.learned:
            phases += self._phases_of("validation")
        if self.job.dataset.examples("test"):
            phases.append(self._test)
        if "test" in self.learned:
            phases += self._phases_of("test")
        return phases

    def _phases_of(self, period: PeriodName) -> list[Callable[[], None]]:
        return [partial(self.count, period), partial(self._learn, period), self.model.reindex]

    def count(self, period: PeriodName) -> None:
        self.run.watcher(Progress(activity=f"count {period}"))
        torch.manual_seed(self.run.seed_for("grow", period))
        self.model.grow(self._size(period))
        for summary in self.feed(Summaries(self.job.dataset, self.model.summariser()), self.periods[period].shards):
            self.model.absorb(summary)
        self.model.eval()

    def _learn(self, period: PeriodName) -> None:
        model, dataset, first = self.model, self.job.dataset, period == "train"
        validate = self._validate if first and dataset.examples("validation") else None
        if isinstance(model, NeuralModel) and dataset.examples(period):
            course = next_item_course(self.run, model, dataset, period, self.feed)
            fit(self.run, next_item_learner(model, self.team, first), replace(course, validate=validate))
        elif isinstance(model, DgcnHn):
            if first and not self.run.state.record.epochs:
                model.smooth()
            fit(
                self.run,
                PairLearner(model, self.team),
                replace(pair_course(self.run, model, period), validate=validate),
            )

    def _fit_ranker(self, half: int | None = None) -> None:
        assert isinstance(self.model, TwoStage)
        unseen = Examples.within(self._size("train"), self.job.dataset, "validation")
        fit_ranker(self.run, self.model, replace(unseen, half=half))

    def _validate(self) -> float:
        """While a two-stage model's first stage is learning, it alone is scored."""
        model = FirstStage(self.model) if isinstance(self.model, TwoStage) else self.model
        examples = max(_VALIDATION_EXAMPLES // 4, min(_VALIDATION_EXAMPLES, _VALIDATION_SCORES // model.item_count))
        questions = self._questions("train", "validation", examples)
        return self._tally(model, questions).metrics(CUTOFFS)["NDCG@20"]

    def _test(self) -> None:
        self.run.watcher(Progress(activity="score test"))
        questions = self._questions("validation" if "validation" in self.learned else "train", "test")
        tally, record = self._tally(self.model, questions), self.run.state.record
        record.test, record.breakdown = questions.report(tally, CUTOFFS), tally.slices.breakdown()

    def _questions(self, seen: PeriodName, period: PeriodName, at_most: int | None = None) -> Questions:
        return protocol_for(self.job.dataset).within(self._size(seen), self.job.dataset, period, at_most)

    def _tally(self, model: Model, questions: Questions) -> Tallied:
        return reduce(add, self.team.gather(questions.tally(model, CUTOFFS, self.team.rank, self.team.size)))

    def _size(self, period: PeriodName) -> Size:
        return Size(self.periods[period].items, self.periods[period].users)
