"""Training the models of a comparison."""

from collections.abc import Callable, Mapping
from typing import Any

import ray
import torch

from nextclick.datasets.folder import Dataset
from nextclick.errors import UserError
from nextclick.evaluation.breakdown import BREAKDOWN, Breakdown
from nextclick.experiments.comparison import Scored
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import version_folder
from nextclick.recommender.vocabulary import Vocabulary
from nextclick.runtime.capacity import Capacity
from nextclick.runtime.devices import own_device
from nextclick.runtime.scheduling import sharing_cores
from nextclick.storage.manifests import read_manifest
from nextclick.storage.paths import Location
from nextclick.training.devices import use_threads
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, Watcher
from nextclick.training.relay import relayed
from nextclick_models.training.workers import WorkerGroup

BASELINE = "s-pop"


def side_by_side(function: Callable[..., Any], count: int, capacity: Capacity) -> tuple[Any, int]:
    """A Ray task of which as many run at once as there is room for, and its CPUs. Shares are equal."""
    share = capacity.share_among(count)
    return ray.remote(num_cpus=share.cpus, num_gpus=share.gpus)(function), share.cpus


def train_side_by_side(
    jobs: Mapping[str, tuple[Job, Location]], capacity: Capacity, watcher: Watcher
) -> list[UserError | None]:
    """Trains each labelled job into its folder, and returns what went wrong with each."""
    task, cpus = side_by_side(_train, len(jobs), capacity)
    with relayed(watcher) as from_workers:
        return ray.get([task.remote(label, job, out, cpus, from_workers) for label, (job, out) in jobs.items()])


def published(label: str, folder: Location, recommender: Recommender) -> Scored:
    path = version_folder(folder, recommender.version) / BREAKDOWN
    return Scored(label, recommender, read_manifest(path, Breakdown, Breakdown.model_fields["format_version"].default))


def baseline(dataset: Dataset, options: JobOptions) -> Scored:
    """It only counts, a shard at a time, which is quicker than starting a worker."""
    with torch.random.fork_rng(devices=[]), sharing_cores():
        training = Training(Job(dataset, BASELINE, {}, options))
        card = training.complete()
    assert training.breakdown
    items, users = (Vocabulary(ids.to_pylist()) for ids in training.ids())
    return Scored(BASELINE, Recommender(training.model, items, users, card, 0), training.breakdown)


def _train(label: str, job: Job, out: Location, cpus: int, watcher: Watcher) -> UserError | None:
    def report(news: Progress) -> None:
        if news.result:  # bars of several runs would take turns
            watcher(Progress(activity=f"{label}, {news.activity}", result=news.result))

    use_threads(cpus)
    training = Training(job, WorkerGroup(device=own_device()), watcher=report)
    try:
        with sharing_cores():
            card = training.complete()
    except UserError as error:
        return UserError(f"{label}: {error}")
    training.publish(out, card, force=True)
    watcher(Progress(activity=label, result=f"done in {card.seconds:,.0f} s"))
    return None
