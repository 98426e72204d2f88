"""Comparing models, and replaying a log."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args

from nextclick.api.arguments import name_of, plan_dataset, require_range, require_seed
from nextclick.api.setting_up import set_up
from nextclick.datasets.choices import already_prepared
from nextclick.errors import UserError, parsed
from nextclick.experiments.comparison import Comparison
from nextclick.experiments.entries import entries_of
from nextclick.experiments.replay import Replay, replay_on_ray
from nextclick.experiments.report import write_report
from nextclick.experiments.runs import published, train_side_by_side
from nextclick.logs.sources import Source
from nextclick.online.options import Strategy, UpdateOptions
from nextclick.online.update import require_updatable
from nextclick.recommender.folder import load
from nextclick.recommender.versions import REPORT
from nextclick.storage.files import write_whole
from nextclick.storage.folders import claimed, scratch_folder
from nextclick.storage.paths import Location, PathLike, locate
from nextclick.training.options import JobOptions
from nextclick.training.phases import Job
from nextclick.training.progress import Progress
from nextclick_models.registry import DEFAULT_MODEL

TRAINED, _SCRATCH = "models", ".scratch"


def compare(
    source: Source,
    models: str | Sequence[str],
    out: PathLike,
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
    folder, entries = locate(out).resolve(), entries_of(models)
    require_seed(seed)
    obtain = plan_dataset(source, test, options, [entry.model for entry in entries])
    with (
        _scratch_in(folder, "comparison") as scratch,
        set_up(obtain, folder, scratch, address, progress) as (dataset, watcher),
    ):
        if not dataset.examples("test"):
            raise UserError("There is nothing to compare on: the test period is empty.")
        watcher(Progress(activity="train"))
        jobs = {
            e.label: (Job(dataset, e.model, e.settings, JobOptions(seed=seed)), folder / TRAINED / e.folder_name)
            for e in entries
        }
        failures = dict(zip(jobs, train_side_by_side(jobs, watcher), strict=True))
        trained = {label: own for label, (_, own) in jobs.items() if not failures[label]}
        if trained:
            scored = [published(label, own, load(own)) for label, own in trained.items()]
            comparison = Comparison.of(name_of(source), dataset, scored)
            write_whole(folder / "comparison.json", comparison.model_dump_json(indent=2).encode())
            write_report(folder / REPORT, comparison)
    if any(failures.values()):
        others = f"\nThe other models are in {folder / REPORT}." * bool(trained)
        raise UserError("\n".join(map(str, filter(None, failures.values()))) + others)
    return comparison


def replay(
    source: Source,
    out: PathLike,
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
    folder, (entry,) = locate(out).resolve(), entries_of([model])
    require_updatable(entry.model)
    require_range("chunks", chunks, 2, 10_000)
    require_range("seeds", seeds, 1, 100)
    chosen = _strategies(strategies)
    of_update = parsed(UpdateOptions, {name: options.pop(name) for name in UpdateOptions.model_fields.keys() & options})
    if not already_prepared(source):
        options = {"test_share": 0.4, "validation_share": 0.05} | options
    obtain = plan_dataset(source, None, options, [entry.model])
    with (
        _scratch_in(folder, "replay") as scratch,
        set_up(obtain, folder, scratch, address, progress) as (dataset, watcher),
    ):
        watcher(Progress(activity="train and replay"))
        tracks = replay_on_ray(dataset, entry, chosen, of_update, chunks, seeds, scratch, watcher)
        result = Replay(
            data=name_of(source),
            fingerprint=dataset.manifest.fingerprint,
            model=entry.label,
            offline_examples=dataset.examples("train") + dataset.examples("validation"),
            options=of_update,
            tracks=tracks,
        )
        write_whole(folder / "replay.json", result.model_dump_json(indent=2).encode())
        write_report(folder / REPORT, result)
    return result


@contextmanager
def _scratch_in(out: Location, kind: str) -> Iterator[Location]:
    with claimed(out, kind, f"{kind}.json", rf"{TRAINED}|\{_SCRATCH}"), scratch_folder(out / _SCRATCH) as scratch:
        yield scratch


def _strategies(given: str | Sequence[str]) -> list[Strategy]:
    known = {strategy: strategy for strategy in get_args(Strategy)}
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given)
    if not names or set(names) - {*known, "all"}:
        raise UserError(f"Strategies are all, or some of {', '.join(known)}; not {given!r}.")
    return [known[name] for name in (known if "all" in names else dict.fromkeys(names))]
