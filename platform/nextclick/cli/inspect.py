"""`nextclick inspect`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nextclick.cli.log_options import with_options
from nextclick.logs.options import LogOptions

if TYPE_CHECKING:
    from nextclick.datasets.inspection import LogSummary

SHOWN_SOURCES = 5
SHOWN_ITEMS = 15


@with_options(log=LogOptions)
def inspect(
    logs: Annotated[list[str], typer.Argument(metavar="LOG", help="Files, folders or globs.")],
    log: LogOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    max_rows: Annotated[int, typer.Option(min=1, help="Stop reading after about this many rows.")] = 5_000_000,
) -> None:
    """Show how a log is read, what it looks like, and its first sessions."""
    from nextclick.datasets.inspection import summarise
    from nextclick.logs.sources import open_log

    opened = open_log(logs, log)
    summary, counts = summarise(opened, max_rows)
    if as_json:
        typer.echo(summary.model_dump_json(indent=2))
    else:
        typer.echo("\n".join(f"{label:<13}{text}" for label, text in (*_reading(summary), *_shape(summary))))
    counts.check(opened.name, log)


def _reading(summary: "LogSummary") -> Iterator[tuple[str, str]]:
    for source in summary.sources[:SHOWN_SOURCES]:
        yield "File", f"{Path(source.name).name}: {source.form}"
        yield "Columns", ", ".join(f"{role} = {name}" for role, name in source.columns.items())
        yield "Times", source.times or "none, so file order stands in"
    if len(summary.sources) > SHOWN_SOURCES:
        yield "", f"and {len(summary.sources) - SHOWN_SOURCES:,} more files"
    if not summary.complete:
        yield "Note", "these figures cover only the first rows; raise --max-rows for more"
    yield "Clicks", f"{summary.clicks:,}"
    if summary.event_types:
        yield "Events", _listed(summary.event_types)
        yield "Kinds", _listed(summary.kinds)
    yield "Bad rows", f"{summary.rejected_rows:,}"
    yield from (("", example) for example in summary.first_rejected)


def _shape(summary: "LogSummary") -> Iterator[tuple[str, str]]:
    if not summary.clicks:
        return
    for number, note in enumerate(summary.notes):
        yield "" if number else "Cleaning", note
    if summary.crawlers:
        yield "Crawlers", ", ".join(summary.crawlers)
    yield "Sessions", f"{summary.sessions:,}, from {summary.sessions_from}; {summary.one_click_sessions:,} of one click"
    yield "Lengths", ", ".join(f"{name} {value:,g}" for name, value in summary.session_length.items())
    yield "Examples", f"{summary.examples:,}" if summary.examples else "none: no session has a second click to learn"
    yield "Items", f"{summary.items:,}"
    if summary.visitors:
        yield "Visitors", f"{summary.visitors:,}"
    yield "Users", f"{summary.users:,}; {summary.anonymous_clicks / summary.used_clicks:.1%} of clicks have none"
    yield "Repeats", f"{summary.repeat_clicks / summary.used_clicks:.1%} of clicks return to an item of their session"
    if summary.first_time and summary.last_time:
        yield "Time span", f"{summary.first_time:%Y-%m-%d %H:%M:%S} to {summary.last_time:%Y-%m-%d %H:%M:%S} UTC"
        yield "Equal times", f"{summary.equal_times / summary.used_clicks:.1%} of clicks"
    for number, items in enumerate(summary.preview):
        more = f" ... ({len(items):,} clicks)" if len(items) > SHOWN_ITEMS else ""
        yield "" if number else "Earliest", " > ".join(items[:SHOWN_ITEMS]) + more


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
