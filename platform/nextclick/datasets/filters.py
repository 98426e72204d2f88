"""The papers' filters, over all blocks of a log."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets import edits
from nextclick.datasets.blocks import summaries
from nextclick.datasets.folder import Step
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.sessions import LogSessions
from nextclick.errors import UserError
from nextclick.logs.cells import as_array


@dataclass
class Ledger:
    """The rows that each step has dropped."""

    dropped: dict[str, int] = field(default_factory=dict)

    def note(self, name: str, rows: int) -> None:
        self.dropped[name] = self.dropped.get(name, 0) + rows

    def apply(self, name: str, sessions: LogSessions, edit: Callable[[pa.Table], pa.Table]) -> LogSessions:
        left = sessions.edited(edit)
        if not left.clicks:
            raise UserError(f"No click of {sessions.name} is left once {name} are dropped. Loosen the filters.")
        self.note(name, sessions.clicks - left.clicks)
        return left

    def steps(self, rows: int) -> list[Step]:
        steps = [Step(name="read", dropped_rows=0, remaining_rows=rows)]
        for name, dropped in self.dropped.items():
            steps.append(Step(name=name, dropped_rows=dropped, remaining_rows=steps[-1].remaining_rows - dropped))
        return steps


def filtered(sessions: LogSessions, options: SplitOptions, ledger: Ledger) -> LogSessions:
    if options.unordered:
        sessions = ledger.apply("repeated pairs and clicks without a user", sessions, edits.as_users_sets)
    if options.collapse_repeats:
        sessions = ledger.apply("immediate repeats", sessions, edits.without_immediate_repeats)
    if options.first_clicks:
        sessions = ledger.apply("late clicks", sessions, partial(edits.first_clicks, options.first_clicks))
    if options.top_items:
        top = item_clicks(sessions).sort_by([("clicks", "descending"), ("item", "ascending")])[: options.top_items]
        sessions = ledger.apply("items outside the top", sessions, keeping(top))
    if most := options.max_session_clicks:
        sessions = ledger.apply("long sessions", sessions, partial(edits.of_length, 1, most))
    sessions = without_short(sessions, options.min_session_clicks, ledger)
    while options.min_support > 1:
        counts = item_clicks(sessions)
        supported = counts.filter(pc.field("clicks") >= options.min_support)
        if len(supported) == len(counts):
            break
        sessions = ledger.apply("items with little support", sessions, keeping(supported))
        sessions = without_short(sessions, options.min_session_clicks, ledger)
        if not options.until_stable:
            break
    return sessions


def without_short(sessions: LogSessions, least: int, ledger: Ledger) -> LogSessions:
    if least == 1:
        return sessions
    return ledger.apply("short sessions", sessions, partial(edits.of_length, least, math.inf))


def item_clicks(sessions: LogSessions) -> pa.Table:
    def add(*counts: pa.Table) -> pa.Table:
        summed = pa.concat_tables(counts).group_by("item").aggregate([("clicks", "sum")])
        return summed.rename_columns({"clicks_sum": "clicks"})

    return reduce(add, summaries(sessions.blocks, _item_clicks))


def keeping(counts: pa.Table) -> Callable[[pa.Table], pa.Table]:
    return partial(edits.only_items, as_array(counts["item"]))


def _item_clicks(sessions: pa.Table) -> pa.Table:
    return pa.table(pc.value_counts(edits.clicks_of(sessions)).flatten(), ["item", "clicks"])
