"""The papers' filters, over all blocks of a log."""

import math
from collections.abc import Callable
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets import edits
from nextclick.datasets.ledger import Ledger
from nextclick.datasets.log_sessions import LogSessions
from nextclick.datasets.options import SplitOptions
from nextclick.errors import UserError
from nextclick.logs.cells import as_array


def apply_filter(name: str, sessions: LogSessions, edit: Callable[[pa.Table], pa.Table], ledger: Ledger) -> LogSessions:
    left = sessions.edited(edit)
    if not left.clicks:
        raise UserError(f"No click of {sessions.name} is left once {name} are dropped. Loosen the filters.")
    ledger.note(name, sessions.clicks - left.clicks)
    return left


def filtered(sessions: LogSessions, options: SplitOptions, ledger: Ledger) -> LogSessions:
    if options.unordered:
        sessions = apply_filter("repeated pairs and clicks without a user", sessions, edits.as_users_sets, ledger)
    if options.collapse_repeats:
        sessions = apply_filter("immediate repeats", sessions, edits.without_immediate_repeats, ledger)
    if options.first_clicks:
        sessions = apply_filter("late clicks", sessions, partial(edits.first_clicks, options.first_clicks), ledger)
    if options.top_items:
        top = item_clicks(sessions).sort_by([("clicks", "descending"), ("item", "ascending")])[: options.top_items]
        sessions = apply_filter("items outside the top", sessions, keeping(top), ledger)
    if most := options.max_session_clicks:
        sessions = apply_filter("long sessions", sessions, partial(edits.of_length, 1, most), ledger)
    sessions = without_short(sessions, options.min_session_clicks, ledger)
    while options.min_support > 1:
        counts = item_clicks(sessions)
        supported = counts.filter(pc.field("clicks") >= options.min_support)
        if len(supported) == len(counts):
            break
        sessions = apply_filter("items with little support", sessions, keeping(supported), ledger)
        sessions = without_short(sessions, options.min_session_clicks, ledger)
        if not options.until_stable:
            break
    return sessions


def without_short(sessions: LogSessions, least: int, ledger: Ledger) -> LogSessions:
    if least == 1:
        return sessions
    return apply_filter("short sessions", sessions, partial(edits.of_length, least, math.inf), ledger)


def item_clicks(sessions: LogSessions) -> pa.Table:
    def add(*counts: pa.Table) -> pa.Table:
        summed = pa.concat_tables(counts).group_by("item").aggregate([("clicks", "sum")])
        return summed.rename_columns({"clicks_sum": "clicks"})

    return reduce(add, sessions.summaries(_item_clicks))


def keeping(counts: pa.Table) -> Callable[[pa.Table], pa.Table]:
    return partial(edits.only_items, as_array(counts["item"]))


def _item_clicks(sessions: pa.Table) -> pa.Table:
    return pa.table(pc.value_counts(edits.clicks_of(sessions)).flatten(), ["item", "clicks"])
