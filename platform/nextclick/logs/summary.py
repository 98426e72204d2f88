"""What a log looks like once it is read, worked out in one process."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nextclick.logs.cells import as_array
from nextclick.logs.options import duration_text
from nextclick.logs.sessionise import sessionise
from nextclick.logs.sources import Log
from nextclick.logs.tally import Tally
from nextclick_models.sessions import offsets_of, spread

PREVIEW_SESSIONS = 5


class SourceSummary(BaseModel):
    name: str
    form: str
    columns: dict[str, str]  # role -> name
    times: str | None


class Summary(BaseModel):
    sources: list[SourceSummary]
    sessions_from: str
    complete: bool  # False where the figures cover only the log's first rows
    clicks: int
    rejected_rows: int
    first_rejected: list[str]
    other_events: int
    event_types: dict[str, int]
    sessions: int = 0
    items: int = 0
    users: int = 0
    anonymous_clicks: int = 0
    one_click_sessions: int = 0
    examples: int = 0
    session_length: dict[str, float] = {}
    repeat_clicks: int = 0  # on an item that the session has already clicked
    equal_times: int = 0  # clicks at the same time as the session's previous one
    first_time: datetime | None = None
    last_time: datetime | None = None
    preview: list[list[str]] = []  # the sessions that began first


def summarise(log: Log, max_rows: int) -> tuple[Summary, Tally]:
    """Reads whole batches until it has `max_rows`."""
    tables: list[pa.Table] = []
    tally, complete = Tally(), True
    for table, counts in _batches(log):
        if tally.rows >= max_rows:
            complete = False
            break
        tables.append(table)
        tally = Tally.sum([tally, counts])
    summary = Summary(
        sources=[
            SourceSummary(
                name=part.reader.name,
                form=part.reader.form,
                columns=part.columns,
                times=str(part.times) if part.times else None,
            )
            for part in log.parts
        ],
        sessions_from=_sessions_from(log),
        complete=complete,
        clicks=tally.clicks,
        rejected_rows=tally.rejected,
        first_rejected=tally.first_rejected,
        other_events=tally.other_events,
        event_types=dict(tally.event_types),
    )
    if tally.clicks:
        _describe_sessions(summary, pa.concat_tables(tables), log.options.session_gap)
    return summary, tally


def _batches(log: Log) -> Iterator[tuple[pa.Table, Tally]]:
    for part in log.parts:
        yield from part.events()


def _sessions_from(log: Log) -> str:
    if "session" in log.parts[0].columns:
        return "session ids"
    if log.has_times:
        return f"each user's clicks, cut at pauses over {duration_text(log.options.session_gap)}"
    return "each user's clicks, uncut for want of times"


def _describe_sessions(summary: Summary, events: pa.Table, gap: timedelta) -> None:
    sessions = sessionise(events.append_column("order", pa.array(np.arange(len(events)))), gap)
    lengths = pc.list_value_length(sessions["items"]).to_numpy()
    starts = offsets_of(lengths)[:-1]
    _, session = spread(starts, lengths)
    items = as_array(pc.list_flatten(sessions["items"])).dictionary_encode()

    summary.sessions, summary.items = len(sessions), len(items.dictionary)
    summary.users, summary.anonymous_clicks = pc.count_distinct(events["user"]).as_py(), events["user"].null_count
    summary.one_click_sessions, summary.examples = int((lengths == 1).sum()), len(events) - len(sessions)
    summary.session_length = {
        "mean": round(float(lengths.mean()), 2),
        "median": float(np.median(lengths)),
        "p99": float(np.quantile(lengths, 0.99, method="higher")),
        "max": float(lengths.max()),
    }
    pairs = np.sort(session * len(items.dictionary) + items.indices.to_numpy())
    summary.repeat_clicks = int((np.diff(pairs) == 0).sum())

    began = [sessions["start_order"].to_numpy()]
    if "times" in sessions.column_names:
        times = pc.list_flatten(sessions["times"]).to_numpy()
        began.append(times[starts])
        summary.equal_times = int(((np.diff(times) == 0) & (np.diff(session) == 0)).sum())
        summary.first_time, summary.last_time = _moment(times.min()), _moment(times.max())
    summary.preview = sessions["items"].take(np.lexsort(began)[:PREVIEW_SESSIONS]).to_pylist()


def _moment(nanoseconds: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(nanoseconds) // 1000)
