"""Measuring a published model."""

import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any
from uuid import uuid4

from nextclick.api.arguments import plan_dataset, require_range, require_workers
from nextclick.datasets.choices import already_prepared
from nextclick.datasets.folder import PeriodName
from nextclick.errors import UserError
from nextclick.evaluation.protocol import CUTOFFS
from nextclick.evaluation.workers import evaluate_on_ray
from nextclick.logs.sources import Source
from nextclick.recommender.card import Evaluation
from nextclick.recommender.folder import load
from nextclick.recommender.versions import CURRENT
from nextclick.runtime.private import ray_is_on_loopback
from nextclick.runtime.session import ray_session
from nextclick.runtime.visibility import require_visible
from nextclick.storage.folders import scratch_folder
from nextclick.storage.paths import PathLike, locate
from nextclick.training.progress import ignore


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
    period: PeriodName = "test" if already_prepared(source) else "train"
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
