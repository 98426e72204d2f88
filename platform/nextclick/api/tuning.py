"""Searching for a model's best settings."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nextclick.api.arguments import name_of, plan_dataset, require_range, require_seed, require_workers
from nextclick.api.setting_up import set_up
from nextclick.api.training import train_and_report
from nextclick.errors import UserError
from nextclick.experiments.report import write_report
from nextclick.experiments.tuning.record import FORMAT_VERSION, SWEEP, SWEEP_PAGE, Sweep
from nextclick.experiments.tuning.space import search_space
from nextclick.experiments.tuning.sweep import Budget, run_sweep
from nextclick.logs.sources import Source
from nextclick.storage.files import write_whole
from nextclick.storage.manifests import read_manifest
from nextclick.storage.paths import PathLike, locate
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job
from nextclick.training.recipes import resolve_settings
from nextclick.training.workspace import workspace
from nextclick_models.registry import DEFAULT_MODEL

DEFAULT_TRIALS, MAX_TRIALS = 20, 10_000
_FEWEST_EXAMPLES = 50


def tune(
    source: Source,
    out: PathLike,
    *,
    model: str = DEFAULT_MODEL,
    trials: int | None = None,
    minutes: float | None = None,
    space: PathLike | Mapping[str, Any] | None = None,
    recipe: str = "default",
    settings: Mapping[str, Any] | None = None,
    test: Source | None = None,
    workers: int = 1,
    gpu_share: float = 1,
    seed: int = 0,
    refit: bool = True,
    resume: bool = False,
    address: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Sweep:
    """Try settings on the validation period, publish the best as `train` would, and write tuning.html beside it.

    `space` is a YAML file or a mapping, which replaces the model's own search space. The rest is as for `train`.
    """
    folder, base = locate(out).resolve(), resolve_settings(model, recipe, settings or {})
    searched, budget = search_space(model, recipe, settings or {}, space), _budget(trials, minutes)
    require_workers(workers)
    require_seed(seed)
    if not 0.01 <= gpu_share <= 1 or (gpu_share < 1 and workers > 1):
        raise UserError("--gpu-share must be from 0.01 to 1. For several GPUs in a trial, give --workers in its place.")
    obtain = plan_dataset(source, test, options, [model])
    with (
        workspace(folder, resume) as work,
        set_up(obtain, folder, work.scratch, address, progress, workers) as (dataset, watcher),
    ):
        if (examples := dataset.examples("validation")) < _FEWEST_EXAMPLES:
            raise UserError(
                f"Tuning needs {_FEWEST_EXAMPLES} validation examples to choose by, and there are {examples}."
            )
        job = Job(dataset, model, base, JobOptions(seed=seed, refit=refit))
        work.begin(job, searched)
        sweep = Sweep(data=name_of(source), model=model, settings=base)
        if resume:
            sweep = read_manifest(work.trials, Sweep, FORMAT_VERSION)
        if sweep.winner is None:
            sweep = run_sweep(sweep, job, searched, budget, workers, gpu_share, work.trials, watcher)
        chosen = resolve_settings(model, "default", base | sweep.ranked()[0].changes)
        job = replace(job, settings=chosen, checkpoint=work.checkpoint)
        published = train_and_report(job, sweep.data, folder, workers, watcher)
        sweep = sweep.model_copy(update={"version": published.version, "test": published.card.test})
        write_whole(folder / SWEEP, sweep.model_dump_json(indent=2).encode())
        write_report(folder / SWEEP_PAGE, sweep)
    return sweep


def _budget(trials: int | None, minutes: float | None) -> Budget:
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f"minutes must be above 0, not {minutes!r}.")
    if trials is None:
        trials = MAX_TRIALS if minutes else DEFAULT_TRIALS
    return Budget(require_range("trials", trials, 1, MAX_TRIALS), 60 * (minutes or math.inf))
