"""What the functions of the API do alike with their arguments."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nextclick.api.preparing import log_and_split
from nextclick.datasets.choices import already_prepared, choose
from nextclick.datasets.folder import ITEMS, Dataset
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Source
from nextclick.runtime.capacity import retire_idle_workers
from nextclick.runtime.visibility import require_visible
from nextclick.storage.paths import Location, Remote, locate
from nextclick.training.progress import Progress, Watcher
from nextclick_models.registry import MODELS, model_type

Obtain = Callable[[Location, Watcher], Dataset]

MAX_WORKERS = 1024


def plan_dataset(source: Source, test: Source | None, options: Mapping[str, Any], models: Sequence[str]) -> Obtain:
    """Checks what it can without Ray. The result gives the dataset, which it prepares in a folder if it has to."""
    ordered = [name for name in models if not model_type(name).takes_unordered]
    dataset = already_prepared(source)
    if dataset and (given := [*options] if test is None else [*options, "test"]):
        raise UserError(f"{source} is already prepared, so {', '.join(given)} would have no effect. Prepare it again.")
    log, split = (
        (LogOptions(), SplitOptions()) if dataset else choose(source, test, *log_and_split(options), not ordered)
    )
    if ordered and (dataset.manifest.unordered if dataset else split.unordered):
        able = [name for name in MODELS if model_type(name).takes_unordered]
        raise UserError(f"{ordered[0]} needs sessions, and this data is unordered. Choose from {', '.join(able)}.")

    def obtain(folder: Location, watcher: Watcher) -> Dataset:
        if dataset:
            require_visible([dataset.files / ITEMS], dataset.path)
            return dataset
        watcher(Progress(activity="prepare the log"))
        prepared = prepare_on_ray(source, folder, log=log, split=split, test=test)
        retire_idle_workers()
        return prepared

    return obtain


def name_of(source: Source) -> str:
    """Without its folders, since a report is sent to others."""
    first, *more = source if isinstance(source, list | tuple) else [source]
    name = locate(first).resolve().name if isinstance(first, str | Path | Remote) else "the log"
    return name.encode(errors="replace").decode() + f" and {len(more)} more" * bool(more)


def require_workers(workers: int) -> None:
    require_range("workers", workers, 1, MAX_WORKERS)


def require_seed(seed: int) -> None:
    require_range("seed", seed, 0, 2**32 - 1)


def require_range(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return value
