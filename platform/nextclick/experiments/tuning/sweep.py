"""Running a sweep's trials on Ray Tune."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search import Searcher

from nextclick.errors import UserError
from nextclick.experiments.tuning.options import SweepOptions
from nextclick.experiments.tuning.proposals import importances, propose, size_of
from nextclick.experiments.tuning.record import Sweep, Trial
from nextclick.experiments.tuning.space import as_written
from nextclick.experiments.tuning.trial import stop_file, trainable
from nextclick.runtime.capacity import Capacity
from nextclick.runtime.environment import attributes, environment
from nextclick.storage.files import write_whole
from nextclick.storage.paths import Location
from nextclick.training.phases import Job
from nextclick.training.progress import Progress, Watcher
from nextclick.training.workspace import Workspace
from nextclick_models.contract import SearchSpace

_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the trials are recorded as JSON, not as Tune's pickles
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _Search(Searcher):
    """Hands out trials while the budget lasts, and records each one that ends."""

    def __init__(
        self, sweep: Sweep, space: SearchSpace, options: SweepOptions, seed: int, path: Location, watcher: Watcher
    ) -> None:
        super().__init__(metric="score", mode="max")
        self.sweep, self.space, self.seed = sweep, space, seed
        self.path, self.watcher = path, watcher
        self.max_trials, self.max_seconds = _max_trials(options, space), options.max_seconds
        self.running: dict[str, Trial] = {}
        self._began: float | None = None

    @property
    def seconds(self) -> float:
        return self.sweep.seconds if self._began is None else time.monotonic() - self._began

    @property
    def is_spent(self) -> bool:
        """Trial 0 runs whatever the time."""
        known = [*self.sweep.trials, *self.running.values()]
        is_late = self.seconds >= self.max_seconds and any(trial.number == 0 for trial in known)
        return is_late or len(known) >= self.max_trials

    def suggest(self, trial_id: str) -> Any:
        if self.is_spent:
            return Searcher.FINISHED
        if len(self.running) >= self.sweep.at_once:
            return None
        taken = {trial.number for trial in [*self.sweep.trials, *self.running.values()]}
        number, running = min({*range(len(taken) + 1)} - taken), [trial.changes for trial in self.running.values()]
        changes = propose(self.space, self.sweep.trials, running, self.seed) if number else {}
        self.running[trial_id] = Trial(number=number, changes=changes)
        return {"trial": self.running[trial_id].model_dump_json()}

    def on_trial_result(self, trial_id: str, result: dict) -> None:
        self.running[trial_id] = trial = Trial.model_validate_json(result["trial"])
        if self._began is None:
            self._began = time.monotonic() - trial.seconds - self.sweep.seconds
            started = self.sweep.started or datetime.now(UTC) - timedelta(seconds=trial.seconds)
            self.sweep = self.sweep.model_copy(update={"started": started})

    def on_trial_complete(self, trial_id: str, result: dict | None = None, error: bool = False) -> None:
        trial = self.running.pop(trial_id)
        if error:
            trial = trial.model_copy(update={"state": "failed", "error": "Its process died, twice."})
        self.sweep = self.sweep.model_copy(update={"trials": [*self.sweep.trials, trial], "seconds": self.seconds})
        write_whole(self.path, self.sweep.model_dump_json().encode())
        self.watcher(Progress(activity=f"trial {trial.number}", result=f"{trial.outcome}; {trial.label}"))
        self.watcher(Progress(activity="run trials", done=len(self.sweep.trials), total=self.max_trials))

    def __getstate__(self) -> dict:
        """Tune pickles its arguments for a kind of resuming that is not used here."""
        return {}

    def save(self, checkpoint_path: str) -> None:
        """It is in `path` already."""


class _Halving(ASHAScheduler):
    """Stops the worse half of the trials after a quarter of their epochs, and again after half."""

    def __init__(self, search: _Search, stops: Location) -> None:
        # A little under a quarter, so that rounding makes no trial miss a rung.
        limits: dict[str, Any] = {"grace_period": 0.24, "max_t": 0.9, "stop_last_trials": False}
        super().__init__("progress", "score", "max", reduction_factor=2, **limits)
        self.search, self.stops = search, stops
        self.controller: Any = None
        for trial in search.sweep.trials:
            earlier: Any = SimpleNamespace(trial_id=trial.number)
            super().on_trial_add(earlier, earlier)
            for reading in trial.readings:
                super().on_trial_result(earlier, earlier, dict(reading))

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self.controller = tune_controller
        super().on_trial_add(tune_controller, trial)

    def release(self) -> None:
        """After an interruption, Tune leaves its actors running."""
        if self.controller:
            self.controller.cleanup()

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict) -> str:
        latest = Trial.model_validate_json(result["trial"])
        if latest.state == "stopped":  # which it will be, if no more is heard of it
            is_behind = super().on_trial_result(tune_controller, trial, result) == self.STOP
            if latest.number and (is_behind or self.search.seconds > self.search.max_seconds):
                write_whole(stop_file(self.stops, latest.number), b"")
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: dict) -> None:
        self.on_trial_remove(tune_controller, trial)


def _max_trials(options: SweepOptions, space: SearchSpace) -> int:
    """Trial 0 comes on top of a grid's points."""
    return int(min(options.max_trials, 1 + size_of(space)))


def _run_on_tune(trial: Callable[[dict], None], resources: dict, search: _Search, halving: _Halving) -> None:
    variables = _TUNE_ENVIRONMENT | {"TUNE_MAX_PENDING_TRIALS_PG": str(search.sweep.at_once)}
    # Tune warns of the result files that are turned off here, and of `release`.
    silence = attributes(logging.getLogger("ray.tune"), handlers=[logging.NullHandler()], propagate=False)
    with TemporaryDirectory() as unused, environment(**variables), silence:
        tuner = tune.Tuner(
            tune.with_resources(trial, tune.PlacementGroupFactory([resources])),
            tune_config=tune.TuneConfig(
                search_alg=search, scheduler=halving, num_samples=-1, reuse_actors=True, trial_dirname_creator=str
            ),
            run_config=tune.RunConfig("sweep", unused, failure_config=tune.FailureConfig(max_failures=1), verbose=0),
        )
        try:
            tuner.fit()
        except (KeyboardInterrupt, SystemExit):
            halving.release()
            raise


def run_sweep(
    sweep: Sweep,
    job: Job,
    space: SearchSpace,
    options: SweepOptions,
    workers: int,
    capacity: Capacity,
    work: Workspace,
    watcher: Watcher,
) -> Sweep:
    """Adds trials to those that `sweep` has, and chooses the winner. `work.trials` always holds the sweep so far."""
    total, done = _max_trials(options, space), len(sweep.trials)
    at_once = max(1, min(total - done, capacity.room(options.gpu_share) // workers))
    share, stops = capacity.share(at_once * workers, options.gpu_share), work.scratch
    search = _Search(
        sweep.model_copy(update={"at_once": at_once}), space, options, job.options.seed, work.trials, watcher
    )
    # Ray Train asks for several workers' resources itself, but Tune refuses a trial that asks for nothing.
    resources = {"CPU": share.cpus, "GPU": share.gpus} if workers == 1 else {"memory": 1.0}
    run = partial(trainable, job, workers, share, stops)
    for name, values in space.items():
        watcher(Progress(activity=f"search {name}", result=as_written(values)))
    kept = f", of which {done} are done" if done else ""
    watcher(Progress(activity="trials", result=f"up to {total:,}{kept}; {at_once} at a time"))
    watcher(Progress(activity="run trials", done=done, total=total))
    if not search.is_spent:
        _run_on_tune(lambda config: run(config), resources, search, _Halving(search, stops))
    best = search.sweep.ranked()[0]
    if best.state != "complete":
        raise UserError(f"No trial came to its end. With the default settings: {search.sweep.defaults.error}")
    sweep = search.sweep.model_copy(
        update={"winner": best.number, "importances": importances(space, search.sweep.trials)}
    )
    write_whole(work.trials, sweep.model_dump_json().encode())
    return sweep
