"""Training the models of a comparison."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import ray
import torch

from nextclick.datasets.folder import Dataset
from nextclick.errors import UserError
from nextclick.evaluation.breakdown import BREAKDOWN, Breakdown
from nextclick.experiments.comparison import Scored
from nextclick.recommender.manifests import read_manifest
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import version_folder
from nextclick.recommender.vocabulary import Vocabulary
from nextclick.runtime.capacity import cpus_each, gpu_count
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, ProgressFile
from nextclick.training.team import Team

BASELINE = "s-pop"


def side_by_side(function: Callable[..., Any], count: int, may_use_gpus: bool = True) -> tuple[Any, int]:
    """A Ray task of which as many run at once as there is room for, and its CPUs. Shares are equal."""
    gpus = gpu_count() * may_use_gpus
    cpus = cpus_each(min(count, gpus or count, int(ray.cluster_resources()["CPU"])))
    return ray.remote(num_cpus=cpus, num_gpus=min(1, gpus))(function), cpus


def train_side_by_side(jobs: Mapping[str, tuple[Job, Path]], progress: ProgressFile) -> list[UserError | None]:
    """Trains each labelled job into its folder, and returns what went wrong with each."""
    task, cpus = side_by_side(_train, len(jobs))
    device = "cuda" if gpu_count() else "cpu"
    return ray.get([task.remote(label, job, out, cpus, device, progress) for label, (job, out) in jobs.items()])


def published(label: str, folder: Path, recommender: Recommender) -> Scored:
    path = version_folder(folder, recommender.version) / BREAKDOWN
    return Scored(label, recommender, read_manifest(path, Breakdown, Breakdown.model_fields["format_version"].default))


def baseline(dataset: Dataset, refit: bool) -> Scored:
    """It only counts, a shard at a time, which is quicker than starting a worker."""
    with torch.random.fork_rng(devices=[]):
        training = Training(Job(dataset, BASELINE, {}, refit=refit))
        card = training.complete()
    assert training.breakdown
    items, users = (Vocabulary(ids.to_pylist()) for ids in training.ids())
    return Scored(BASELINE, Recommender(training.model, items, users, card, 0), training.breakdown)


def _train(label: str, job: Job, out: Path, cpus: int, device: str, progress: ProgressFile) -> UserError | None:
    def report(news: Progress) -> None:
        if news.result:  # bars of several runs would take turns
            progress.write(Progress(activity=f"{label}, {news.activity}", result=news.result))

    torch.set_num_threads(cpus)
    torch.set_flush_denormal(True)
    training = Training(job, Team(device=torch.device(device)), watcher=report)
    try:
        card = training.complete()
    except UserError as error:
        return UserError(f"{label}: {error}")
    training.publish(out, card)
    progress.write(Progress(activity=label, result=f"done in {card.seconds:,.0f} s"))
    return None
