"""A log -> a dataset folder."""

from functools import partial

from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.sources import CatalogueSource
from nextclick.datasets.blocks import RayExecutor, plain_user_errors
from nextclick.datasets.catalogue import listed_ids
from nextclick.datasets.cuts import SHARD_CLICKS
from nextclick.datasets.cutting import cut_logs
from nextclick.datasets.destination import commit, draft_of
from nextclick.datasets.folder import Dataset, DatasetManifest
from nextclick.datasets.ledger import Ledger
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.sessions import open_on_ray
from nextclick.datasets.writing import write_files
from nextclick.errors import UserError
from nextclick.logs.options import LogOptions
from nextclick.logs.sources import Source
from nextclick.storage.locks import HeldLock
from nextclick.storage.paths import Location


def prepare(
    source: Source,
    out: Location,
    *,
    log: LogOptions,
    split: SplitOptions,
    test: Source | None = None,
    catalogue: CatalogueSource | None = None,
    catalogue_options: CatalogueOptions | None = None,
    shard_clicks: int = SHARD_CLICKS,
    claim: HeldLock | None = None,
) -> Dataset:
    """Sessionise, clean, split and number a log on the running Ray. Every node must see the log's files and `out`.

    With `test`, that log is the test period, and `source` is cut into train and validation only. `claim` is the lock
    on `out`, if other runs may write there.
    """
    with plain_user_errors(), draft_of(out) as draft:
        main, held_out = open_on_ray(source, log), None if test is None else open_on_ray(test, log)
        ledger = Ledger()
        listed = None if catalogue is None else partial(listed_ids, catalogue, catalogue_options)
        logs = cut_logs(RayExecutor(), main, held_out, split, ledger, shard_clicks, listed)
        manifest = write_files(logs, draft, ledger, log, split, test is not None, catalogue, catalogue_options)
        if not split.unordered and (test is not None or split.validation_share or split.test_share):
            _require_examples(manifest, split)
        if claim:
            claim.check()
        commit(out, manifest)
    return Dataset.open(out)


def _require_examples(manifest: DatasetManifest, split: SplitOptions) -> None:
    if not manifest.periods["train"].examples:
        cause = f" once --min-item-clicks {split.min_item_clicks} is applied" if split.min_item_clicks > 1 else ""
        raise UserError(f"The training period has no session of two or more clicks{cause}.")
    if manifest.test_is_separate and not manifest.periods["test"].examples:
        raise UserError("The test log has no session of two or more clicks.")
