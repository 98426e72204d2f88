"""Preparing a dataset, which needs no PyTorch."""

from nextclick.api.inputs import DataPlan, Inputs
from nextclick.api.options import DataOptions
from nextclick.catalogue.sources import CatalogueSource
from nextclick.datasets.destination import claim
from nextclick.datasets.folder import Dataset
from nextclick.logs.sources import Source
from nextclick.options import parse_options
from nextclick.runtime.session import ray_session
from nextclick.runtime.visibility import require_shared_folder
from nextclick.storage.paths import PathLike, locate


def prepare(
    source: Source,
    out: PathLike,
    *,
    test: Source | None = None,
    catalogue: CatalogueSource | None = None,
    address: str | None = None,
    **keywords: object,
) -> Dataset:
    """Turn a log, and any catalogue of its items, into a dataset that any number of runs can share.

    `keywords` are the command's options, such as `item_column="sku"`.
    """
    return run_prepare(Inputs(source, test, catalogue), out, parse_options(DataOptions, keywords), address)


def run_prepare(inputs: Inputs, out: PathLike, options: DataOptions, address: str | None) -> Dataset:
    plan = DataPlan.for_logs(inputs, options)
    folder = locate(out).resolve()
    with claim(folder) as held, ray_session(address):
        require_shared_folder(folder)
        return plan.dataset(folder, held)
