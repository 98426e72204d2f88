"""One shard of the live sessions."""

import sys
import time
from bisect import insort
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from nextclick.online.events import Event

MAX_CLICKS = 200  # of a session, the latest
_SESSION_BYTES, _CLICK_BYTES = 350, 110  # Python's own, beside the ids

Seen = tuple[list[str], str | None]  # a session's items, oldest first, and its user


@dataclass(slots=True)
class _Session:
    clicks: list[tuple[float, str, str | None]] = field(default_factory=list)  # time, item and event id
    user: str | None = None
    touched: float = 0
    size: int = 0


class SessionStore:
    def __init__(self, seconds: float, most_bytes: float) -> None:
        self._seconds, self._most_bytes, self._bytes = seconds, most_bytes, 0
        self._sessions: OrderedDict[str, _Session] = OrderedDict()  # the stalest first

    def add(self, events: Sequence[Event]) -> list[bool]:
        """Whether each was new to its session."""
        self._forget()
        added = list(map(self._add, events))
        self._forget()
        return added

    def look_up(self, ids: Sequence[str]) -> list[Seen]:
        self._forget()
        sessions = map(self._sessions.get, ids)
        return [([click[1] for click in own.clicks], own.user) if own else ([], None) for own in sessions]

    def count(self) -> int:
        self._forget()
        return len(self._sessions)

    def _add(self, event: Event) -> bool:
        session = self._sessions.pop(event.session_id, None) or _Session()
        self._sessions[event.session_id], session.touched = session, time.monotonic()
        if event.event_id and event.event_id in map(itemgetter(2), session.clicks):
            return False
        grown = _CLICK_BYTES + _size(event.item_id, event.event_id)
        if not session.clicks:
            grown += _SESSION_BYTES + _size(event.session_id)
        if event.user_id and not session.user:
            session.user, grown = event.user_id, grown + _size(event.user_id)
        insort(session.clicks, (event.time, event.item_id, event.event_id), key=itemgetter(0))
        if len(session.clicks) > MAX_CLICKS:
            grown -= _CLICK_BYTES + _size(*session.clicks.pop(0)[1:])
        session.size += grown
        self._bytes += grown
        return True

    def _forget(self) -> None:
        oldest = time.monotonic() - self._seconds
        while self._sessions and (
            self._bytes > self._most_bytes or next(iter(self._sessions.values())).touched < oldest
        ):
            self._bytes -= self._sessions.popitem(last=False)[1].size


def _size(*texts: str | None) -> int:
    return sum(map(sys.getsizeof, filter(None, texts)))
