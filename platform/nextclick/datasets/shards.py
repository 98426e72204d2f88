"""Writing one shard."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.cuts import Cuts
from nextclick.datasets.edits import click_lists, clicks_of, keep_clicks, lengths_of
from nextclick.datasets.executor import Executor, Reference
from nextclick.datasets.folder import PeriodName
from nextclick.datasets.hashing import Hashes, hash_lists, hash_runs, hash_text, hash_together
from nextclick.datasets.numbering import numbers_of
from nextclick.logs.cells import NO_TEXT, as_array
from nextclick.logs.sessionise import CLICK_LISTS, by_end
from nextclick.storage.files import parquet_bytes, write_whole
from nextclick.storage.paths import Location
from nextclick_models.clicks import DEFAULTS
from nextclick_models.sessions import UNKNOWN, offsets_of


@dataclass(frozen=True)
class Written:
    number: int
    period: PeriodName
    file: str
    sessions: int
    clicks: int
    columns: list[str]
    items_hash: int  # of the sessions' raw items, in any order of sessions
    whole_hash: int  # also of their order, users and other click columns


@dataclass(frozen=True)
class ShardWriter:
    folder: Location
    cuts: Cuts
    executor: Executor
    ids: Reference  # the numbered item ids and user ids
    training_items: int

    def write(self, sessions: pa.Table) -> pa.Table:
        """Takes one shard's sessions in order, and returns its `Written` as a row, or no row if nothing is left."""
        number = int(self.cuts.shard_of(sessions[:1])[0])
        period = self.cuts.periods[number]
        item_ids, user_ids = self.executor.get(self.ids)
        known = item_ids[: self.training_items] if period == "train" else item_ids
        raw_items = clicks_of(sessions).dictionary_encode()
        items = numbers_of(raw_items, known)
        if not (is_known := items != UNKNOWN).all():
            sessions, items, raw_items = keep_clicks(sessions, is_known), items[is_known], raw_items.filter(is_known)
        if not len(sessions):
            return pa.table({})

        raw_users = as_array(sessions["user"]).dictionary_encode()
        stored = sessions.select(["session_id", *click_lists(sessions)])
        stored = stored.append_column("user", pa.array(numbers_of(raw_users, user_ids), pa.int32()))
        numbered = pa.ListArray.from_arrays(offsets_of(lengths_of(sessions)), items.astype(np.int32))
        stored = stored.set_column(stored.column_names.index("items"), "items", numbered)
        differs = pc.not_equal(sessions["source_id"], sessions["session_id"])
        stored = stored.append_column("source_id", pc.if_else(differs, sessions["source_id"], NO_TEXT))
        hashes = hash_runs(hash_text(raw_items), lengths_of(sessions))
        whole = hash_together(hashes, hash_text(raw_users), np.arange(len(sessions)))
        whole = _with_other_columns(whole, sessions)
        file = f"{period}-{self.cuts.periods[:number].count(period):05d}.parquet"
        write_whole(self.folder / file, parquet_bytes(stored, use_dictionary=False, compression="zstd"))
        sums = (int(column.sum().astype(np.int64)) for column in (hashes, whole))
        columns = [name for name, list_name in CLICK_LISTS.items() if list_name in stored.column_names]
        return pa.Table.from_pylist([asdict(Written(number, period, file, len(sessions), len(items), columns, *sums))])


def in_order(sessions: pa.Table) -> tuple[pa.Table, None]:
    return sessions.take(by_end(sessions)), None


def _with_other_columns(hashes: Hashes, sessions: pa.Table) -> Hashes:
    """A column that has only its default in a session leaves that hash alone, as if the log did not have it."""
    for name, default in DEFAULTS.items():
        if CLICK_LISTS[name] in sessions.column_names:
            lists = sessions[CLICK_LISTS[name]]
            values = pc.list_flatten(lists).to_numpy()
            is_set = ~np.isnan(values) if np.isnan(default) else values != default
            any_set = np.logical_or.reduceat(is_set, offsets_of(lengths_of(sessions))[:-1])
            hashes = np.where(any_set, hash_together(hashes, hash_lists(lists)), hashes)
    return hashes
