"""The event log: SQLite, with each commit synced to disk."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

from nextclick.errors import UserError
from nextclick.recommender.versions import ONLINE
from nextclick.storage.paths import Location, PathLike, locate
from nextclick_models.clicks import Kind

FORMAT_VERSION = 1
_BUSY_SECONDS = 10
_ROWS_AT_ONCE = 5000  # so that pruning never keeps writers waiting long
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS identity AS SELECT lower(hex(randomblob(16))) AS name;
CREATE TABLE IF NOT EXISTS events (
    position INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL, item_id TEXT NOT NULL, event_id TEXT, user_id TEXT,
    time REAL NOT NULL, received REAL NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS by_event ON events (event_id) WHERE event_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_session ON events (session_id);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Event(NamedTuple):
    session_id: str
    item_id: str
    event_id: str | None
    user_id: str | None
    time: float  # Unix seconds, as the client gave them
    received: float
    kind: int = Kind.VIEW
    value: float | None = None  # of a purchase


_COLUMNS = ", ".join(Event._fields[:6])


def log_path(model: Location, chosen: PathLike | None) -> Path:
    path = locate(chosen) if chosen else model / ONLINE / "events.sqlite"
    if not isinstance(path, Path):
        raise UserError(f"The event log cannot be at {path}. Give --event-log a file on a local disk.")
    return path


class EventLog:
    """Positions count from 1, without gaps, in the order of arrival. The last event is never deleted."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
            found = self._one("PRAGMA user_version")
            if found > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format {found}, and this nextclick reads up to {FORMAT_VERSION}: upgrade it."
                )
            if not found and self._one(
                "SELECT count(*) FROM sqlite_master WHERE tbl_name NOT IN ('identity', 'events')"
            ):
                raise UserError(f"{path} is a database, but not an event log.")
            self._database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;" + _TABLES * (not found)
            )
            self.identity = str(self._one("SELECT name FROM identity"))
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"Cannot open the event log {path}: {error}.") from error

    def close(self) -> None:
        self._database.close()

    def append(self, requests: Sequence[Sequence[Event]]) -> list[int]:
        """Stores all or nothing. Returns how many events of each request were not duplicates."""
        insert = f"INSERT INTO events ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        with self._database:
            return [self._database.executemany(insert, [event[:6] for event in events]).rowcount for events in requests]

    def last_position(self) -> int:
        return self._one("SELECT coalesce(max(position), 0) FROM events")

    def extent(self) -> tuple[int, str]:
        return self.last_position(), self.identity

    def after(self, position: int, count: int) -> list[Event]:
        return self._events("position > ? ORDER BY position LIMIT ?", position, count)

    def of_session(self, session_id: str, position: int, count: int) -> list[Event]:
        """Its latest events up to a position, oldest first."""
        return self._events(
            "session_id = ? AND position <= ? ORDER BY position DESC LIMIT ?", session_id, position, count
        )[::-1]

    def all(self, count: int) -> Iterator[list[Event]]:
        """Of one moment, `count` at a time."""
        cursor = self._database.execute(f"SELECT {_COLUMNS} FROM events ORDER BY position")
        while rows := cursor.fetchmany(count):
            yield [Event(*row) for row in rows]

    def prune(self, learned: int, keep_events: int, keep_since: float) -> None:
        last = self.last_position()
        oldest = "SELECT position FROM events WHERE position <= :learned ORDER BY position LIMIT :count"
        delete = f"DELETE FROM events WHERE position IN ({oldest}) AND (position <= :surplus OR received < :since)"
        limits = {
            "learned": min(learned, last - 1),
            "count": _ROWS_AT_ONCE,
            "surplus": last - keep_events,
            "since": keep_since,
        }
        deleted = _ROWS_AT_ONCE
        while deleted == _ROWS_AT_ONCE:
            with self._database:
                deleted = self._database.execute(delete, limits).rowcount

    def _events(self, condition: str, *values: object) -> list[Event]:
        return list(starmap(Event, self._database.execute(f"SELECT {_COLUMNS} FROM events WHERE {condition}", values)))

    def _one(self, query: str) -> int:
        return self._database.execute(query).fetchall()[0][0]
