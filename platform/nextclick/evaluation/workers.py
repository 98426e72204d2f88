"""Evaluating a saved model on Ray."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import ray
import torch

from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.evaluation.metrics import MetricSums
from nextclick.evaluation.protocol import EvaluationSet, protocol_for
from nextclick.recommender.card import Evaluation
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.runtime.capacity import Capacity
from nextclick.runtime.scheduling import sharing_cores
from nextclick.storage.paths import Location


def evaluate_on_ray(
    folder: Location, model: Recommender, dataset: Dataset, period: PeriodName, cutoffs: Sequence[int], workers: int
) -> Evaluation:
    items = model.items.encode(dataset.item_ids().to_pylist())
    users = model.users.encode(dataset.user_ids().to_pylist())
    examples = protocol_for(dataset)(dataset, period, items, users)
    cpus = Capacity.of_ray(with_gpus=False).share(workers).cpus
    task = ray.remote(num_cpus=cpus)(_score)
    shares = [task.remote(folder, model.version, examples, cutoffs, n, workers, cpus) for n in range(workers)]
    evaluation = examples.report(reduce(add, ray.get(shares)), cutoffs)
    return evaluation.model_copy(update={"already_learned": evaluation.fingerprint in model.card.learned.values()})


def _score(
    folder: Location,
    version: int,
    examples: EvaluationSet,
    cutoffs: Sequence[int],
    worker: int,
    workers: int,
    cpus: int,
) -> MetricSums:
    torch.set_num_threads(cpus)
    with sharing_cores():
        return examples.score(load(folder, version).model, cutoffs, worker, workers)
