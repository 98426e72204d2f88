"""A catalogue's fields and unclicked items, joined to a dataset's items."""

from dataclasses import replace

import pyarrow as pa

from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.reading import read_catalogue
from nextclick.catalogue.sources import CatalogueSource
from nextclick.datasets.folder import ITEMS, Dataset
from nextclick.items.table import ItemTable
from nextclick.storage.files import write_whole, writing_to
from nextclick.storage.paths import Location


def item_table(
    ids: pa.Array, catalogue: CatalogueSource | None, options: CatalogueOptions | None
) -> tuple[ItemTable, list[str]]:
    """The table of these clicked items, and some lines on how the catalogue was read."""
    if catalogue is None:
        return ItemTable.from_ids(ids), []
    listed, report = read_catalogue(catalogue, options, known_ids=ids)
    return ItemTable.from_ids(ids).with_catalogue(listed), report.lines()


def listed_ids(catalogue: CatalogueSource, options: CatalogueOptions | None, known_ids: pa.Array) -> pa.Array:
    return read_catalogue(catalogue, options, known_ids).items["item_id"]


def with_catalogue(
    dataset: Dataset, catalogue: CatalogueSource, options: CatalogueOptions | None, scratch: Location
) -> Dataset:
    """For one run. Others may share the dataset's folder, so the new item table goes to the folder `scratch`."""
    items, lines = item_table(dataset.item_ids(), catalogue, options)
    with writing_to(scratch):
        scratch.mkdir(parents=True, exist_ok=True)
    write_whole(scratch / ITEMS, items.to_parquet())
    manifest = dataset.manifest.model_copy(update={"catalogue_lines": lines})
    return replace(dataset, manifest=manifest, other_items=scratch / ITEMS)
