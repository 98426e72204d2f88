"""Preparing, training and evaluating."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nextclick.api.arguments import name_of, plan_dataset, require_range
from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.destination import check_destination
from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.errors import UserError
from nextclick.evaluation.protocol import CUTOFFS
from nextclick.evaluation.workers import evaluate_on_ray
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.report import write_report
from nextclick.experiments.runs import BASELINE, baseline, published
from nextclick.logs.sources import Source
from nextclick.recommender.card import Evaluation
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.runtime.capacity import retire_idle_workers
from nextclick.runtime.private import ray_is_on_loopback
from nextclick.runtime.session import ray_session
from nextclick.training.phases import Job
from nextclick.training.progress import Progress, ProgressFile, ignore, progress_bars
from nextclick.training.recipes import resolve_settings
from nextclick.training.workers import train_on_ray
from nextclick.training.workspace import workspace
from nextclick_models.registry import DEFAULT_MODEL

MAX_WORKERS = 1024


def prepare(
    source: Source, out: str | Path, *, test: Source | None = None, address: str | None = None, **options: Any
) -> Dataset:
    """Turn a log into a dataset that any number of runs can share.

    `options` are the fields of `LogOptions` and `SplitOptions`, such as `item_column="sku"`.
    """
    log, split = choose(source, test, options)
    check_destination(Path(out))
    with ray_session(address):
        return prepare_on_ray(source, Path(out).resolve(), log=log, split=split, test=test)


def train(
    source: Source,
    out: str | Path,
    *,
    model: str = DEFAULT_MODEL,
    recipe: str = "default",
    settings: Mapping[str, Any] | None = None,
    test: Source | None = None,
    workers: int = 1,
    seed: int = 0,
    refit: bool = True,
    resume: bool = False,
    address: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Recommender:
    """Train on a log or a prepared dataset, publish a new version in the folder `out`, and return it.

    Its test figures are in `.card.test`. A `test` log replaces the test period and is never learned from.
    `options` are as for `prepare`.
    """
    out = Path(out).resolve()
    chosen = resolve_settings(model, recipe, settings or {})
    require_range("workers", workers, 1, MAX_WORKERS)
    require_range("seed", seed, 0, 2**32 - 1)
    obtain = plan_dataset(source, test, options, [model])
    with workspace(out, resume) as space, progress_bars(progress) as watcher:
        watcher(Progress(activity="start Ray"))
        with ray_session(address, min_cpus=workers):
            dataset = obtain(space.scratch / "dataset", watcher)
            if dataset.path.is_relative_to(space.scratch):
                retire_idle_workers()
            watcher(Progress(activity="data", result=dataset.describe()))
            job = Job(dataset, model, chosen, seed, refit, space.checkpoint)
            space.begin(job, resume)
            reports = ProgressFile(space.scratch / "progress.jsonl")
            watcher(Progress(activity="start workers"))
            with reports.relayed_to(watcher):
                train_on_ray(job, out, space.scratch, workers, reports)
        recommender = load(out)
        if recommender.card.test:
            watcher(Progress(activity="write the report"))
            beside = [] if dataset.manifest.unordered or model == BASELINE else [baseline(dataset, refit)]
            write_report(out, Comparison.of(name_of(source), dataset, [published(model, out, recommender), *beside]))
        return recommender


def evaluate(
    model: str | Path,
    source: Source,
    *,
    k: Sequence[int] | None = None,
    workers: int = 1,
    address: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on every session of a log, or on a prepared dataset's test period. `options` are `LogOptions`."""
    folder = Path(model).resolve()
    recommender = load(folder)
    cutoffs = sorted({require_range("k", cutoff, 1, 2**31) for cutoff in k or CUTOFFS})
    require_range("workers", workers, 1, MAX_WORKERS)
    period: PeriodName = "test" if already_prepared(source, None, options) else "train"
    whole = {"validation_share": 0, "test_share": 0, "unordered": recommender.card.unordered}
    obtain = plan_dataset(source, None, {} if period == "test" else options | whole, [recommender.card.model])
    # Workers on other nodes can see the model's surroundings, but not this machine's temporary folder.
    with (
        ray_session(address, min_cpus=workers),
        tempfile.TemporaryDirectory(prefix=".evaluate-", dir=None if ray_is_on_loopback() else folder) as scratch,
    ):
        dataset = obtain(Path(scratch, "dataset"), ignore)
        if not dataset.examples(period):
            raise UserError("There is nothing to score: no test session has two or more clicks.")
        return evaluate_on_ray(folder, recommender, dataset, period, cutoffs, workers)
