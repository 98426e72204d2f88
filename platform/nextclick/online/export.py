"""The event log as a click log."""

from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextclick.errors import UserError
from nextclick.online.events import EventLog, log_path
from nextclick.storage.files import users_file
from nextclick.storage.paths import PathLike, locate

_IDS = ("session_id", "item_id", "event_id", "user_id")
_SCHEMA = pa.schema(dict.fromkeys(_IDS, pa.string()) | {"timestamp": pa.timestamp("us", "UTC")})
_ROWS_AT_ONCE = 100_000


def export_events(model: PathLike, out: PathLike, *, event_log: PathLike | None = None) -> int:
    """Write the stored events to a Parquet file that `train` reads, and return their number. Works while serving."""
    path, count = log_path(locate(model), event_log), 0
    if not path.is_file():
        raise UserError(f"There is no event log at {path}. `nextclick serve MODEL --online` keeps one.")
    with (
        users_file(locate(out), [".parquet"]) as file,
        closing(EventLog(path)) as log,
        pq.ParquetWriter(file, _SCHEMA) as writer,
    ):
        for events in log.all(_ROWS_AT_ONCE):
            *ids, times, _, _, _ = zip(*events, strict=True)
            writer.write_table(pa.table([*ids, np.rint(np.array(times) * 1e6).astype(np.int64)], schema=_SCHEMA))
            count += len(events)
    return count
