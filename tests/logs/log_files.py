"""Reading a log to plain sessions, without Ray."""

import numpy as np
import pyarrow as pa

from nextclick.logs.counts import ReadCounts
from nextclick.logs.options import LogOptions
from nextclick.logs.sessionise import by_end, sessionise
from nextclick.logs.sources import open_log


def read(source, **options):
    """The sessions in the order in which they ended, and the tally."""
    log = open_log(source, LogOptions(**options))
    tables, tallies = zip(*(batch for part in log.parts for batch in part.events()), strict=True)
    tally = ReadCounts.sum(tallies)
    tally.check(log.name, log.options)
    events = pa.concat_tables(tables)
    sessions = sessionise(events.append_column("order", pa.array(np.arange(len(events)))), log.options.session_gap)
    return sessions.take(by_end(sessions)), tally


def items_of(source, **options):
    return read(source, **options)[0]["items"].to_pylist()


def write(folder, text, name="log.csv", encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path
