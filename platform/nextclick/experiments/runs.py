"""Training the models of a comparison."""

from collections.abc import Sequence
from pathlib import Path

import ray
import torch

from nextclick.datasets.folder import Dataset
from nextclick.errors import UserError
from nextclick.evaluation.breakdown import BREAKDOWN, Breakdown
from nextclick.experiments.comparison import Scored
from nextclick.experiments.entries import Entry
from nextclick.recommender.folder import version_folder
from nextclick.recommender.manifests import read_manifest
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.vocabulary import Vocabulary
from nextclick.runtime.capacity import cpus_each, gpu_count
from nextclick.training.phases import Job, Training
from nextclick.training.progress import Progress, ProgressFile
from nextclick.training.team import Team

BASELINE = "s-pop"


def train_side_by_side(
    entries: Sequence[Entry], dataset: Dataset, seed: int, folder: Path, progress: ProgressFile
) -> list[UserError | None]:
    """A Ray task for each, with equal shares of the CPUs, so that their times can be compared."""
    at_once = min(len(entries), gpu_count() or int(ray.cluster_resources()["CPU"]))
    cpus, gpus = cpus_each(at_once), min(1, gpu_count())
    task = ray.remote(num_cpus=cpus, num_gpus=gpus)(_train)
    jobs = [Job(dataset, entry.model, entry.settings, seed) for entry in entries]
    return ray.get(
        [
            task.remote(entry.label, job, folder / entry.folder_name, cpus, "cuda" if gpus else "cpu", progress)
            for entry, job in zip(entries, jobs, strict=True)
        ]
    )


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
