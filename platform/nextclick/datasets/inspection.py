"""What a log looks like once it is read and cleaned, worked out in one process."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nextclick.datasets.edits import clicks_of, lengths_of, places_of, times_of
from nextclick.datasets.ledger import Ledger, account_of
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.reading import Cleaning, read_first_events, sessions_of
from nextclick.logs.cells import as_mask
from nextclick.logs.counts import ReadCounts
from nextclick.logs.options import duration_text
from nextclick.logs.sessionise import codes_of, starts_of_runs
from nextclick.logs.sources import Log
from nextclick_models.pairs import pack_pairs

PREVIEW_SESSIONS = 5


class SourceSummary(BaseModel):
    name: str
    form: str
    columns: dict[str, str]  # role -> name
    times: str | None


class LogSummary(BaseModel):
    """The figures up to `event_types` are of the rows as they were read, and the later ones of the clean sessions."""

    sources: list[SourceSummary]
    sessions_from: str
    complete: bool  # False where the figures cover only the log's first rows
    clicks: int  # views, carts and purchases
    rejected_rows: int
    first_rejected: list[str]
    other_events: int
    kinds: dict[str, int]
    unknown_event_types: dict[str, int]
    event_types: dict[str, int]
    used_clicks: int = 0
    left_out: dict[str, int] = {}  # rows, by reason
    notes: list[str] = []
    crawlers: list[str] = []  # the busiest
    sessions: int = 0
    items: int = 0
    users: int = 0
    visitors: int = 0
    anonymous_clicks: int = 0
    one_click_sessions: int = 0
    examples: int = 0
    session_length: dict[str, float] = {}
    repeat_clicks: int = 0  # on an item that the session has already clicked
    equal_times: int = 0  # clicks at the same time as the session's previous one
    first_time: datetime | None = None
    last_time: datetime | None = None
    preview: list[list[str]] = []  # the sessions that began first


def summarise(log: Log, max_rows: int) -> tuple[LogSummary, ReadCounts]:
    """Reads whole batches until it has `max_rows`."""
    events, complete = read_first_events(log, Cleaning.of(log, SplitOptions()), max_rows)
    counts = events.counts
    summary = LogSummary(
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
        clicks=counts.clicks,
        rejected_rows=counts.rejected,
        first_rejected=counts.first_rejected,
        other_events=counts.other_events,
        kinds=dict(counts.kinds),
        unknown_event_types=dict(counts.unknown_types),
        event_types=dict(counts.event_types),
    )
    if counts.clicks:
        ledger = Ledger()
        sessions = pa.concat_tables(sessions_of(events, ledger, group_clicks=counts.clicks).blocks)
        summary.left_out = {name: rows for name, rows in ledger.dropped.items() if rows}
        summary.notes = account_of(ledger.steps(), len(sessions), ledger.remarks)
        summary.crawlers = ledger.crawlers
        _describe_sessions(summary, sessions)
    return summary, counts


def _sessions_from(log: Log) -> str:
    person = "visitor" if any("visitor" in part.columns for part in log.parts) else "user"
    if log.has_times:
        without_ids = f"each {person}'s clicks, cut at pauses over {duration_text(log.options.session_gap)}"
    else:
        without_ids = f"each {person}'s clicks, uncut for want of times"
    ways = ("session ids" if "session" in part.columns else without_ids for part in log.parts)
    return ", and ".join(dict.fromkeys(ways))


def _describe_sessions(summary: LogSummary, sessions: pa.Table) -> None:
    lengths, items, (place, session) = lengths_of(sessions), codes_of(clicks_of(sessions)), places_of(sessions)
    summary.used_clicks, summary.sessions, summary.items = len(items), len(sessions), int(items.max()) + 1
    summary.users = pc.count_distinct(sessions["user"]).as_py()
    if "visitor" in sessions.column_names:
        summary.visitors = pc.count_distinct(sessions["visitor"]).as_py()
    summary.anonymous_clicks = int(lengths[as_mask(sessions["user"].is_null())].sum())
    summary.one_click_sessions, summary.examples = int((lengths == 1).sum()), len(items) - len(sessions)
    summary.session_length = {
        "mean": round(float(lengths.mean()), 2),
        "median": float(np.median(lengths)),
        "p99": float(np.quantile(lengths, 0.99, method="higher")),
        "max": float(lengths.max()),
    }
    summary.repeat_clicks = int((~starts_of_runs(np.sort(pack_pairs(session, items)))).sum())

    began = [sessions["start_order"].to_numpy()]
    if "times" in sessions.column_names:
        times = times_of(sessions)
        began.append(times[place == 0])
        summary.equal_times = int((~starts_of_runs(times) & (place > 0)).sum())
        summary.first_time, summary.last_time = _moment(int(times.min())), _moment(int(times.max()))
    summary.preview = sessions["items"].take(np.lexsort(began)[:PREVIEW_SESSIONS]).to_pylist()


def _moment(nanoseconds: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=int(nanoseconds) // 1000)
