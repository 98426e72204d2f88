"""Writing one shard."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import ray

from nextclick.datasets.cuts import Cuts
from nextclick.datasets.edits import keep_clicks
from nextclick.datasets.folder import PeriodName
from nextclick.datasets.hashing import hash_lists, hash_text, hash_together
from nextclick.datasets.numbering import numbers_of
from nextclick.logs.sessionise import by_end
from nextclick.storage.files import parquet_bytes, write_whole
from nextclick.storage.paths import Location
from nextclick_models.sessions import UNKNOWN, offsets_of


@dataclass(frozen=True)
class Written:
    number: int
    period: PeriodName
    file: str
    sessions: int
    clicks: int
    items_hash: int  # of the sessions' raw items, in any order of sessions
    whole_hash: int  # also of their order, users and times


@dataclass(frozen=True)
class ShardWriter:
    folder: Location
    cuts: Cuts
    ids: ray.ObjectRef  # the numbered item ids and user ids
    training_items: int

    def write(self, sessions: pa.Table) -> pa.Table:
        """Takes all of one shard's sessions, and returns its `Written` as a row, or no row if nothing is left."""
        number = int(self.cuts.shard_of(sessions[:1])[0])
        period = self.cuts.periods[number]
        item_ids, user_ids = ray.get(self.ids)
        sessions = sessions.take(by_end(sessions))
        known = item_ids[: self.training_items] if period == "train" else item_ids
        items = numbers_of(pc.list_flatten(sessions["items"]), known)
        if (items == UNKNOWN).any():
            sessions, items = keep_clicks(sessions, items != UNKNOWN), items[items != UNKNOWN]
        if not len(sessions):
            return pa.table({})

        offsets = offsets_of(pc.list_value_length(sessions["items"]).to_numpy())
        columns = {
            "session_id": sessions["session_id"],
            "user": numbers_of(sessions["user"], user_ids).astype(np.int32),
            "items": pa.ListArray.from_arrays(offsets, items.astype(np.int32)),
        }
        hashes = hash_lists(sessions["items"])
        whole = hash_together(hashes, hash_text(sessions["user"]), np.arange(len(sessions)))
        if "times" in sessions.column_names:
            columns["times"] = sessions["times"]
            whole = hash_together(whole, hash_lists(sessions["times"]))
        file = f"{period}-{self.cuts.periods[:number].count(period):05d}.parquet"
        write_whole(self.folder / file, parquet_bytes(pa.table(columns), use_dictionary=False, compression="zstd"))
        sums = (int(column.sum().astype(np.int64)) for column in (hashes, whole))
        return pa.Table.from_pylist([asdict(Written(number, period, file, len(sessions), len(items), *sums))])
