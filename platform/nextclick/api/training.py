"""Preparing, training and evaluating."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any
from uuid import uuid4

from nextclick.api.arguments import name_of, plan_dataset, require_range, require_seed, require_workers
from nextclick.api.setting_up import set_up
from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.destination import claim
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
from nextclick.recommender.versions import CURRENT, REPORT
from nextclick.runtime.private import ray_is_on_loopback
from nextclick.runtime.session import ray_session
from nextclick.runtime.visibility import require_shared_folder, require_visible
from nextclick.storage.folders import scratch_folder
from nextclick.storage.paths import Location, PathLike, locate
from nextclick.training.phases import Job
from nextclick.training.progress import Progress, Watcher, ignore
from nextclick.training.recipes import resolve_settings
from nextclick.training.workers import train_on_ray
from nextclick.training.workspace import workspace
from nextclick_models.registry import DEFAULT_MODEL


def prepare(
    source: Source, out: PathLike, *, test: Source | None = None, address: str | None = None, **options: Any
) -> Dataset:
    """Turn a log into a dataset that any number of runs can share.

    `options` are the fields of `LogOptions` and `SplitOptions`, such as `item_column="sku"`.
    """
    log, split = choose(source, test, options)
    folder = locate(out).resolve()
    with claim(folder), ray_session(address):
        require_shared_folder(folder)
        return prepare_on_ray(source, folder, log=log, split=split, test=test)


def train(
    source: Source,
    out: PathLike,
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
    folder, chosen = locate(out).resolve(), resolve_settings(model, recipe, settings or {})
    require_workers(workers)
    require_seed(seed)
    obtain = plan_dataset(source, test, options, [model])
    with (
        workspace(folder, resume) as work,
        set_up(obtain, folder, work.scratch, address, progress, workers) as (dataset, watcher),
    ):
        job = Job(dataset, model, chosen, seed, refit, work.checkpoint)
        work.begin(job)
        return train_and_report(job, name_of(source), folder, workers, watcher)


def train_and_report(job: Job, data: str, out: Location, workers: int, watcher: Watcher) -> Recommender:
    train_on_ray(job, out, workers, watcher)
    recommender, dataset = load(out), job.dataset
    if recommender.card.test:
        watcher(Progress(activity="write the report"))
        beside = [] if dataset.manifest.unordered or job.model == BASELINE else [baseline(dataset, job.refit)]
        write_report(out / REPORT, Comparison.of(data, dataset, [published(job.model, out, recommender), *beside]))
    return recommender


def evaluate(
    model: PathLike,
    source: Source,
    *,
    k: Sequence[int] | None = None,
    workers: int = 1,
    address: str | None = None,
    **options: Any,
) -> Evaluation:
    """Score a model on every session of a log, or on a prepared dataset's test period. `options` are `LogOptions`."""
    folder = locate(model).resolve()
    recommender = load(folder)
    cutoffs = sorted({require_range("k", cutoff, 1, 2**31) for cutoff in k or CUTOFFS})
    require_workers(workers)
    period: PeriodName = "test" if already_prepared(source, None, options) else "train"
    whole = {"validation_share": 0, "test_share": 0, "unordered": recommender.card.unordered}
    obtain = plan_dataset(source, None, {} if period == "test" else options | whole, [recommender.card.model])
    with ray_session(address, min_cpus=workers), ExitStack() as stack:
        require_visible([folder / CURRENT], folder)
        # Workers on other nodes can see the model folder, but not this machine's temporary one.
        shared = folder / f".evaluate-{uuid4().hex}"
        scratch = stack.enter_context(tempfile.TemporaryDirectory() if ray_is_on_loopback() else scratch_folder(shared))
        dataset = obtain(locate(scratch) / "dataset", ignore)
        if not dataset.examples(period):
            raise UserError("There is nothing to score: no test session has two or more clicks.")
        return evaluate_on_ray(folder, recommender, dataset, period, cutoffs, workers)
