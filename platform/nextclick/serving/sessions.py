"""One shard of the live sessions."""

import sys
import time
from bisect import insort
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from nextclick.online.events import Event
from nextclick_models.clicks import CLICK_KINDS, DEFAULTS

MAX_CLICKS = 200  # of a session, the latest
_SESSION_BYTES, _CLICK_BYTES = 350, 130  # Python's own, beside the ids

# A click is a row of an event's fields: its ids, then each column that a model may read.
_FIELDS = ("event_id", "item_id", *DEFAULTS)
_row_of = attrgetter(*_FIELDS)
_event_id_of, _item_of, _time_of = (itemgetter(_FIELDS.index(name)) for name in ("event_id", "item_id", "time"))
_DEFAULTS = {name: value.item() for name, value in DEFAULTS.items()}


class LiveSession(NamedTuple):
    items: Sequence[str] = ()  # oldest first
    user: str | None = None
    columns: Mapping[str, Sequence[float]] = {}  # each as long as `items`

    def followed_by(self, items: Sequence[str]) -> "LiveSession":
        """With further clicks, of which only the items are known."""
        if not items:
            return self
        columns = {name: [*values, *(_DEFAULTS[name] for _ in items)] for name, values in self.columns.items()}
        return LiveSession([*self.items, *items], self.user, columns)


@dataclass(slots=True)
class _Session:
    clicks: list[tuple[Any, ...]] = field(default_factory=list)
    user: str | None = None
    touched: float = 0
    size: int = 0


class SessionStore:
    def __init__(self, seconds: float, max_bytes: float) -> None:
        self._seconds, self._max_bytes, self._bytes = seconds, max_bytes, 0
        self._sessions: OrderedDict[str, _Session] = OrderedDict()  # the stalest first

    def add(self, events: Sequence[Event]) -> list[bool]:
        """Whether each was new to its session. A removal or an impression enters none, and so is always new."""
        self._forget()
        are_new = [event.kind not in CLICK_KINDS or self._add(event) for event in events]
        self._forget()
        return are_new

    def look_up(self, ids: Sequence[str]) -> list[LiveSession]:
        self._forget()
        return [_as_columns(session) if session else LiveSession() for session in map(self._sessions.get, ids)]

    def count(self) -> int:
        self._forget()
        return len(self._sessions)

    def _add(self, event: Event) -> bool:
        session = self._sessions.get(event.session_id) or _Session()
        if event.event_id and event.event_id in map(_event_id_of, session.clicks):
            return False
        self._sessions[event.session_id], session.touched = session, time.monotonic()
        self._sessions.move_to_end(event.session_id)
        click = _row_of(event)
        grown = _click_size(click)
        if not session.clicks:
            grown += _SESSION_BYTES + sys.getsizeof(event.session_id)
        if event.user_id and not session.user:
            session.user = event.user_id
            grown += sys.getsizeof(event.user_id)
        insort(session.clicks, click, key=_time_of)
        if len(session.clicks) > MAX_CLICKS:
            grown -= _click_size(session.clicks.pop(0))
        session.size += grown
        self._bytes += grown
        return True

    def _forget(self) -> None:
        oldest = time.monotonic() - self._seconds
        while self._sessions and (
            self._bytes > self._max_bytes or next(iter(self._sessions.values())).touched < oldest
        ):
            self._bytes -= self._sessions.popitem(last=False)[1].size


def _as_columns(session: _Session) -> LiveSession:
    _, items, *others = zip(*session.clicks, strict=True)
    columns = {}
    for (name, default), values in zip(_DEFAULTS.items(), others, strict=True):
        if values.count(None) + values.count(default) < len(values):  # most sessions have only views, and no values
            columns[name] = [default if value is None else value for value in values]
    return LiveSession(items, session.user, columns)


def _click_size(click: tuple[Any, ...]) -> int:
    return _CLICK_BYTES + sum(sys.getsizeof(text) for text in (_event_id_of(click), _item_of(click)) if text)
