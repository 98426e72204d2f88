"""Opened logs -> their clean, filtered sessions, and where each shard begins."""

from nextclick.datasets.cleaning.live_ids import Listed
from nextclick.datasets.cuts import SHARD_CLICKS, find_cuts
from nextclick.datasets.executor import Executor
from nextclick.datasets.filters import filtered
from nextclick.datasets.ledger import Ledger, account_of, counted
from nextclick.datasets.log_sessions import LogSessions
from nextclick.datasets.options import SplitOptions
from nextclick.datasets.reading import Cleaning, read_events, sessions_of
from nextclick.datasets.splits import stretches
from nextclick.datasets.writing import CutLog
from nextclick.errors import UserError
from nextclick.logs.sources import Log

# A log of at least so many clicks, with fewer examples than this share of them, is taken to be misread.
_JUDGED_CLICKS = 100
_MIN_EXAMPLE_SHARE = 0.03


def cut_logs(
    executor: Executor,
    main: Log,
    test: Log | None,
    split: SplitOptions,
    ledger: Ledger,
    shard_clicks: int = SHARD_CLICKS,
    listed: Listed | None = None,
) -> list[CutLog]:
    if test and test.has_times != main.has_times:
        raise UserError("Only one of the log and the test log has times. Add --time-column none to use file order.")
    if split.test_days and not main.has_times:
        raise UserError(f"--test-days needs times, and {main.name} has none. Add --time-column.")

    def read(log: Log, options: SplitOptions) -> LogSessions:
        events = read_events(executor, log, Cleaning.of(log, split, is_test=log is test))
        return filtered(sessions_of(events, ledger, shard_clicks * 3 // 2, listed), options, ledger)

    sessions = read(main, split)
    if not split.unordered:
        _require_sound_reading(sessions, ledger)
    of_test = split.model_copy(update={"top_items": None, "min_support": 1})  # its own counts say nothing of items
    parts = stretches(sessions, read(test, of_test) if test else None, split, ledger)
    return [CutLog(part.sessions, find_cuts(*part, shard_clicks)) for part in parts]


def _require_sound_reading(sessions: LogSessions, ledger: Ledger) -> None:
    count = sum(sessions.summaries(len))
    examples = sessions.clicks - count
    if sessions.clicks >= _JUDGED_CLICKS and examples < _MIN_EXAMPLE_SHARE * sessions.clicks:
        problem = (
            f"{sessions.name} gives only {counted(examples, 'example')} from {sessions.clicks:,} clicks, since nearly "
            "every session has one click. Its session, user or time column is probably misread: `nextclick inspect` "
            "shows which were chosen, and --session-column, --user-column and --time-column name others. If the "
            "reading is right, --min-session-clicks 2 goes on without the one-click sessions."
        )
        raise UserError("\n".join([problem, *account_of(ledger.steps(), count, ledger.remarks)]))
