"""The Python API. Each function uses the Ray that is running, the one at `address`, or a private one."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.destination import check_destination
from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.errors import UserError
from nextclick.evaluation.protocol import CUTOFFS
from nextclick.evaluation.workers import evaluate_on_ray
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.entries import entries_of
from nextclick.experiments.folder import RESULTS, TRAINED, comparison_scratch
from nextclick.experiments.report import write_report
from nextclick.experiments.runs import BASELINE, baseline, published, train_side_by_side
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Source
from nextclick.recommender.card import Evaluation
from nextclick.recommender.files import write_whole
from nextclick.recommender.folder import REPORT, load
from nextclick.recommender.recommender import Recommender
from nextclick.runtime.capacity import retire_idle_workers
from nextclick.runtime.private import ray_is_on_loopback
from nextclick.runtime.session import ray_session
from nextclick.training.phases import Job
from nextclick.training.progress import Progress, ProgressFile, Watcher, ignore, progress_bars
from nextclick.training.recipes import resolve_settings
from nextclick.training.workers import train_on_ray
from nextclick.training.workspace import workspace
from nextclick_models.registry import DEFAULT_MODEL, MODELS, model_type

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
    _require_range("workers", workers, 1, MAX_WORKERS)
    _require_range("seed", seed, 0, 2**32 - 1)
    obtain = _plan(source, test, options, [model])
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
            write_report(out, Comparison.of(_name(source), dataset, [published(model, out, recommender), *beside]))
        return recommender


def compare(
    source: Source,
    models: str | Sequence[str],
    out: str | Path,
    *,
    test: Source | None = None,
    seed: int = 0,
    address: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Train models on one split, and write report.html, comparison.json and the models to the folder `out`.

    A model is a name, with any recipe and settings after colons: "lessr:paper:dim=32". `options` are as for `prepare`.
    """
    out, entries = Path(out).resolve(), entries_of(models)
    _require_range("seed", seed, 0, 2**32 - 1)
    obtain = _plan(source, test, options, [entry.model for entry in entries])
    with comparison_scratch(out) as scratch, progress_bars(progress) as watcher:
        watcher(Progress(activity="start Ray"))
        with ray_session(address):
            dataset = obtain(scratch / "dataset", watcher)
            if not dataset.examples("test"):
                raise UserError("There is nothing to compare on: the test period is empty.")
            watcher(Progress(activity="data", result=dataset.describe()))
            watcher(Progress(activity="train"))
            reports = ProgressFile(scratch / "progress.jsonl")
            with reports.relayed_to(watcher):
                failures = train_side_by_side(entries, dataset, seed, out / TRAINED, reports)
        folders = {e.label: out / TRAINED / e.folder_name for e, no in zip(entries, failures, strict=True) if not no}
        if folders:
            scored = [published(label, folder, load(folder)) for label, folder in folders.items()]
            comparison = Comparison.of(_name(source), dataset, scored)
            write_whole(out / RESULTS, comparison.model_dump_json(indent=2).encode())
            write_report(out, comparison)
    if any(failures):
        others = f"\nThe other models are in {out / REPORT}." * bool(folders)
        raise UserError("\n".join(map(str, filter(None, failures))) + others)
    return comparison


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
    cutoffs = sorted({_require_range("k", cutoff, 1, 2**31) for cutoff in k or CUTOFFS})
    _require_range("workers", workers, 1, MAX_WORKERS)
    period: PeriodName = "test" if already_prepared(source, None, options) else "train"
    whole = {"validation_share": 0, "test_share": 0, "unordered": recommender.card.unordered}
    obtain = _plan(source, None, {} if period == "test" else options | whole, [recommender.card.model])
    # Workers on other nodes can see the model's surroundings, but not this machine's temporary folder.
    with (
        ray_session(address, min_cpus=workers),
        tempfile.TemporaryDirectory(prefix=".evaluate-", dir=None if ray_is_on_loopback() else folder) as scratch,
    ):
        dataset = obtain(Path(scratch, "dataset"), ignore)
        if not dataset.examples(period):
            raise UserError("There is nothing to score: no test session has two or more clicks.")
        return evaluate_on_ray(folder, recommender, dataset, period, cutoffs, workers)


def _plan(
    source: Source, test: Source | None, options: Mapping[str, Any], models: Sequence[str]
) -> Callable[[Path, Watcher], Dataset]:
    """Checks what it can without Ray. The result gives the dataset, which it prepares in a folder if it has to."""
    ordered = [name for name in models if not model_type(name).takes_unordered]
    dataset = already_prepared(source, test, options)
    log, split = (LogOptions(), SplitOptions()) if dataset else choose(source, test, options, not ordered)
    if ordered and (dataset.manifest.unordered if dataset else split.unordered):
        able = [name for name in MODELS if model_type(name).takes_unordered]
        raise UserError(f"{ordered[0]} needs sessions, and this data is unordered. Choose from {', '.join(able)}.")

    def obtain(folder: Path, watcher: Watcher) -> Dataset:
        if dataset:
            return dataset
        watcher(Progress(activity="prepare the log"))
        return prepare_on_ray(source, folder, log=log, split=split, test=test)

    return obtain


def _name(source: Source) -> str:
    """Without its folders, since a report is sent to others."""
    first, *more = source if isinstance(source, list | tuple) else [source]
    name = Path(first).resolve().name if isinstance(first, str | Path) else "the log"
    return name.encode(errors="replace").decode() + f" and {len(more)} more" * bool(more)


def _require_range(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return value
