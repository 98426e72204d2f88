"""Preparing a dataset, which needs no PyTorch."""

from typing import Any

from nextclick.datasets.choices import choose
from nextclick.datasets.destination import claim
from nextclick.datasets.folder import Dataset
from nextclick.datasets.prepare import prepare as prepare_on_ray
from nextclick.logs.sources import Source
from nextclick.runtime.session import ray_session
from nextclick.runtime.visibility import require_shared_folder
from nextclick.storage.paths import PathLike, locate


def prepare(
    source: Source, out: PathLike, *, test: Source | None = None, address: str | None = None, **options: Any
) -> Dataset:
    """Turn a log into a dataset that any number of runs can share.

    `options` are the fields of `LogOptions` and `SplitOptions`, such as `item_column="sku"`.
    """
    log, split = choose(source, test, options)
    folder = locate(out).resolve()
    with claim(folder), ray_session(address):
        require_shared_folder(folder)
        return prepare_on_ray(source, folder, log=log, split=split, test=test)
