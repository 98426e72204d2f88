"""Preparing a dataset, which needs no PyTorch."""

from collections.abc import Mapping
from typing import Any

from nextclick.datasets.choices import choose
from nextclick.datasets.destination import claim
from nextclick.datasets.folder import Dataset
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Source
from nextclick.options import parse_options
from nextclick.runtime.session import ray_session
from nextclick.runtime.visibility import require_shared_folder
from nextclick.storage.paths import PathLike, locate


def prepare(
    source: Source, out: PathLike, *, test: Source | None = None, address: str | None = None, **options: Any
) -> Dataset:
    """Turn a log into a dataset that any number of runs can share.

    `options` are the fields of `LogOptions` and `SplitOptions`, such as `item_column="sku"`.
    """
    log, split = choose(source, test, *log_and_split(options))
    folder = locate(out).resolve()
    with claim(folder) as held, ray_session(address):
        require_shared_folder(folder)
        return prepare_on_ray(source, folder, log=log, split=split, test=test, claim=held)


def log_and_split(options: Mapping[str, Any]) -> tuple[LogOptions, SplitOptions]:
    of_split = {name: value for name, value in options.items() if name in SplitOptions.model_fields}
    of_log = {name: value for name, value in options.items() if name not in of_split}
    return parse_options(LogOptions, of_log), parse_options(SplitOptions, of_split)
