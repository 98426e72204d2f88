"""Evaluating a saved model on Ray."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import ray
import torch

from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.evaluation.protocol import Questions, Tallied
from nextclick.evaluation.protocols import protocol_for
from nextclick.recommender.card import Evaluation
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.runtime.capacity import Capacity
from nextclick.storage.paths import Location


def evaluate_on_ray(
    folder: Location, model: Recommender, dataset: Dataset, period: PeriodName, cutoffs: Sequence[int], workers: int
) -> Evaluation:
    items, users = (
        model.items.encode(dataset.item_ids().to_pylist()),
        model.users.encode(dataset.user_ids().to_pylist()),
    )
    questions, cpus = (
        protocol_for(dataset)(dataset, period, items, users),
        Capacity.of_ray(with_gpus=False).share(workers).cpus,
    )
    task = ray.remote(num_cpus=cpus)(_tally)
    shares = [task.remote(folder, model.version, questions, cutoffs, n, workers, cpus) for n in range(workers)]
    evaluation = questions.report(reduce(add, ray.get(shares)), cutoffs)
    return evaluation.model_copy(update={"already_learned": evaluation.fingerprint in model.card.learned.values()})


def _tally(
    folder: Location, version: int, questions: Questions, cutoffs: Sequence[int], worker: int, workers: int, cpus: int
) -> Tallied:
    torch.set_num_threads(cpus)
    return questions.tally(load(folder, version).model, cutoffs, worker, workers)
