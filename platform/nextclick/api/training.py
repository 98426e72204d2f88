"""Training a model and publishing it."""

from collections.abc import Mapping
from typing import Any

from nextclick.api.arguments import name_of, plan_dataset, require_seed, require_workers
from nextclick.api.setting_up import set_up
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.report import write_report
from nextclick.experiments.runs import BASELINE, baseline, published
from nextclick.logs.sources import Source
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import REPORT
from nextclick.storage.paths import Location, PathLike, locate
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job
from nextclick.training.progress import Progress, Watcher
from nextclick.training.recipes import resolve_settings
from nextclick.training.workers import train_on_ray
from nextclick.training.workspace import workspace
from nextclick_models.registry import DEFAULT_MODEL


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
        job = Job(dataset, model, chosen, JobOptions(seed=seed, refit=refit), work.checkpoint)
        work.begin(job)
        return train_and_report(job, name_of(source), folder, workers, watcher)


def train_and_report(job: Job, data: str, out: Location, workers: int, watcher: Watcher) -> Recommender:
    train_on_ray(job, out, workers, watcher)
    recommender, dataset = load(out), job.dataset
    if recommender.card.test:
        watcher(Progress(activity="write the report"))
        beside = [] if dataset.manifest.unordered or job.model == BASELINE else [baseline(dataset, job.options.refit)]
        write_report(out / REPORT, Comparison.of(data, dataset, [published(job.model, out, recommender), *beside]))
    return recommender
