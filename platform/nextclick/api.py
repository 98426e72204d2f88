"""The Python API. Each function uses the Ray that is running, the one at `address`, or a private one."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.destination import check_destination
from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.errors import UserError, parsed
from nextclick.evaluation.protocol import CUTOFFS
from nextclick.evaluation.workers import evaluate_on_ray
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.entries import entries_of
from nextclick.experiments.folder import TRAINED, scratch_in
from nextclick.experiments.replay import Replay, replay_on_ray
from nextclick.experiments.report import write_report
from nextclick.experiments.runs import BASELINE, baseline, published, train_side_by_side
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Source
from nextclick.online.options import Strategy, UpdateOptions
from nextclick.online.update import require_updatable
from nextclick.recommender.card import Evaluation
from nextclick.recommender.files import write_whole
from nextclick.recommender.folder import load
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import REPORT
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
    with scratch_in(out, "comparison.json") as scratch, progress_bars(progress) as watcher:
        watcher(Progress(activity="start Ray"))
        with ray_session(address):
            dataset = obtain(scratch / "dataset", watcher)
            if not dataset.examples("test"):
                raise UserError("There is nothing to compare on: the test period is empty.")
            watcher(Progress(activity="data", result=dataset.describe()))
            watcher(Progress(activity="train"))
            jobs = {e.label: (Job(dataset, e.model, e.settings, seed), out / TRAINED / e.folder_name) for e in entries}
            reports = ProgressFile(scratch / "progress.jsonl")
            with reports.relayed_to(watcher):
                failures = dict(zip(jobs, train_side_by_side(jobs, reports), strict=True))
        folders = {label: folder for label, (_, folder) in jobs.items() if not failures[label]}
        if folders:
            scored = [published(label, folder, load(folder)) for label, folder in folders.items()]
            comparison = Comparison.of(_name(source), dataset, scored)
            write_whole(out / "comparison.json", comparison.model_dump_json(indent=2).encode())
            write_report(out, comparison)
    if any(failures.values()):
        others = f"\nThe other models are in {out / REPORT}." * bool(folders)
        raise UserError("\n".join(map(str, filter(None, failures.values()))) + others)
    return comparison


def replay(
    source: Source,
    out: str | Path,
    *,
    model: str = DEFAULT_MODEL,
    strategies: str | Sequence[str] = ("full", "static"),
    chunks: int = 5,
    seeds: int = 1,
    address: str | None = None,
    progress: bool = True,
    **options: Any,
) -> Replay:
    """Train on a log's first 60%, learn the rest online, and write report.html and replay.json to the folder `out`.

    `model` is as for `compare`. `options` are those of `prepare`, and the fields of `UpdateOptions`.
    """
    out, (entry,) = Path(out).resolve(), entries_of([model])
    require_updatable(entry.model)
    _require_range("chunks", chunks, 2, 10_000)
    _require_range("seeds", seeds, 1, 100)
    chosen = _strategies(strategies)
    of_update = parsed(UpdateOptions, {name: options.pop(name) for name in UpdateOptions.model_fields.keys() & options})
    if not already_prepared(source, None, options):
        options = {"test_share": 0.4, "validation_share": 0.05} | options
    obtain = _plan(source, None, options, [entry.model])
    with scratch_in(out, "replay.json") as scratch, progress_bars(progress) as watcher:
        watcher(Progress(activity="start Ray"))
        with ray_session(address):
            dataset = obtain(scratch / "dataset", watcher)
            watcher(Progress(activity="data", result=dataset.describe()))
            watcher(Progress(activity="train and replay"))
            reports = ProgressFile(scratch / "progress.jsonl")
            with reports.relayed_to(watcher):
                tracks = replay_on_ray(dataset, entry, chosen, of_update, chunks, seeds, scratch, reports)
        result = Replay(
            data=_name(source),
            fingerprint=dataset.manifest.fingerprint,
            model=entry.label,
            offline_examples=dataset.examples("train") + dataset.examples("validation"),
            options=of_update,
            tracks=tracks,
        )
        write_whole(out / "replay.json", result.model_dump_json(indent=2).encode())
        write_report(out, result)
    return result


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


def _strategies(given: str | Sequence[str]) -> list[Strategy]:
    known = {strategy: strategy for strategy in get_args(Strategy)}
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given)
    if not names or set(names) - {*known, "all"}:
        raise UserError(f"Strategies are all, or some of {', '.join(known)}; not {given!r}.")
    return [known[name] for name in (known if "all" in names else dict.fromkeys(names))]


def _name(source: Source) -> str:
    """Without its folders, since a report is sent to others."""
    first, *more = source if isinstance(source, list | tuple) else [source]
    name = Path(first).resolve().name if isinstance(first, str | Path) else "the log"
    return name.encode(errors="replace").decode() + f" and {len(more)} more" * bool(more)


def _require_range(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return value
