"""The training loop."""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import torch

from nextclick.errors import UserError
from nextclick.recommender.card import Epoch
from nextclick.storage.paths import Location
from nextclick.training.checkpoints import Checkpoint
from nextclick.training.devices import on_device
from nextclick.training.learners import Learner
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.team import Team
from nextclick_models.contract import Model
from nextclick_models.sessions import Arrays

_REPORTS_IN_EPOCH = 50


@dataclass
class Run:
    """What all phases of one training run share."""

    model: Model
    seed: int = 0
    team: Team = field(default_factory=Team)
    watcher: Watcher = ignore
    checkpoint_path: Location | None = None
    state: Checkpoint = field(default_factory=Checkpoint)
    after_epoch: Callable[[float, float], None] | None = None  # gets the share done and the validation score

    def seed_for(self, *purpose: object) -> int:
        """Each random choice has a seed of its own, so a resumed run repeats an uninterrupted one."""
        return zlib.crc32(repr((self.seed, *purpose)).encode())


@dataclass(frozen=True)
class Course:
    """What a learner goes through in one phase."""

    name: str
    steps: list[int]  # in each epoch
    examples: list[int]
    batches: Callable[[int], Iterator[Arrays]]  # from the given epoch to the last
    schedule: str = "linear"
    rate: float = 1.0
    validate: Callable[[], float] | None = None  # higher is better, and equal on all workers
    patience: int = 2

    def rate_at(self, epoch: int, step: int) -> float:
        if self.schedule == "linear":
            return self.rate * (1 - (epoch + step / self.steps[epoch]) / len(self.steps))
        return self.rate * (0.1 ** (epoch // 3) if self.schedule == "tenth-every-3" else 1)


def fit(run: Run, learner: Learner, course: Course) -> None:
    """Train until the course ends or validation stops improving, and leave the best epoch's weights in the model."""
    model, team, state = run.model, run.team, run.state
    scores = [epoch.validation for epoch in state.record.epochs if epoch.phase == course.name]
    learner.restore_moments(state.moments)
    batches = on_device(course.batches(len(scores)), team.device)

    for epoch in range(len(scores), len(course.steps)):
        if _epochs_since_best(scores) >= course.patience:
            break
        torch.manual_seed(run.seed_for(course.name, epoch, team.rank))
        activity, steps = f"{course.name}, epoch {epoch + 1}/{len(course.steps)}", course.steps[epoch]
        started, loss = time.perf_counter(), torch.zeros((), device=team.device)
        model.train()
        learner.begin(epoch)
        for step, batch in enumerate(islice(batches, steps)):
            if step % -(-steps // _REPORTS_IN_EPOCH) == 0:
                run.watcher(Progress(activity=activity, done=step, total=steps))
            loss += learner.step(batch, course.rate_at(epoch, step))
        learner.agree()
        team.average(loss)
        mean_loss, seconds = float(loss) / steps, time.perf_counter() - started
        if not math.isfinite(mean_loss):
            raise UserError(f"Training diverged in {activity}: the loss is {mean_loss}. Lower the learning rates.")

        model.eval()
        score = course.validate() if course.validate else None
        scores.append(score)
        if score is not None and _epochs_since_best(scores) == 0:
            state.best = {name: value.clone() for name, value in learner.weights().items()}
        examples = course.examples[epoch]
        state.record.epochs.append(
            Epoch(
                phase=course.name, epoch=epoch + 1, loss=mean_loss, examples=examples, seconds=seconds, validation=score
            )
        )
        if run.checkpoint_path and team.leads:
            Checkpoint(state.record, model.state_dict(), learner.moments(), state.best).write(run.checkpoint_path)
        validation = "" if score is None else f", validation NDCG@20 {score:.2%}"
        result = f"loss {mean_loss:.3f}{validation}, {examples / seconds:,.0f} examples/s"
        run.watcher(Progress(activity=activity, result=result))
        if run.after_epoch and score is not None:
            run.after_epoch((epoch + 1) / len(course.steps), score)

    weights = learner.weights()
    for name, value in state.best.items():
        weights[name].copy_(value)
    state.moments, state.best = {}, {}
    model.eval()


def _epochs_since_best(scores: list[float | None]) -> int:
    """Among equal scores the latest is best, since it has learned longest."""
    measured = [score for score in reversed(scores) if score is not None]
    return measured.index(max(measured)) if measured else 0
