"""Stored events -> the sessions that an update learns from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextclick.online.arrivals import Arrivals
from nextclick.online.events import Event, EventLog, Events
from nextclick.online.limits import SESSION_LIMITS, USER_LIMITS, beyond_limits, user_of
from nextclick.online.waiting import WaitingClicks
from nextclick.recommender.card import ModelCard
from nextclick.recommender.recommender import Recommender
from nextclick.training.coverage import Coverage
from nextclick_models.clicks import CLICK_KINDS, DEFAULTS, Clicks
from nextclick_models.sessions import Sessions, offsets_of

_CONTEXT_CLICKS = 50


@dataclass(frozen=True)
class Selection:
    arrivals: Arrivals | None  # None where nothing is left to learn
    waiting: WaitingClicks
    ignored: int  # clicks beyond the limits


@dataclass(frozen=True)
class Selector:
    log: EventLog
    recommender: Recommender
    is_listed: Callable[[str], bool]
    new_item_sessions: int
    coverage: Coverage | None  # of the training log, while it may have had the events
    trained_at: float

    def select(self, events: Events, waiting: WaitingClicks) -> Selection:
        """`events` are the next ones of the log."""
        position = min(events) - 1
        new = {number: event for number, event in events.items() if event.kind in CLICK_KINDS}
        history = self._session_history(new, position)
        users = set(filter(None, map(user_of, new.values())))
        of_users = self.log.latest_clicks("user_id", users, position, USER_LIMITS.clicks)

        lacking = new.keys() - self._covered(history | new)
        ignored = lacking & beyond_limits(of_users | history | new)
        candidates = {number: new[number] for number in sorted(lacking - ignored)}
        ready, waiting = waiting.admit(candidates, self._is_known, self.new_item_sessions)

        released = self.log.at(ready - new.keys())
        fresh = released | {number: new[number] for number in ready & new.keys()}
        if not fresh:
            return Selection(None, waiting, len(ignored))
        earlier = history | self._session_history(released, position) | {n: new[n] for n in new.keys() - lacking}
        items = self.recommender.items.numbers
        context = {n: click for n, click in earlier.items() if n not in fresh and click.item_id in items}
        return Selection(_arrivals(fresh, context, self.recommender.card), waiting, len(ignored))

    def _is_known(self, item: str) -> bool:
        return item in self.recommender.items.numbers or self.is_listed(item)

    def _session_history(self, clicks: Events, position: int) -> Events:
        sessions = {click.session_id for click in clicks.values()}
        return self.log.latest_clicks("session_id", sessions, position, SESSION_LIMITS.clicks)

    def _covered(self, clicks: Events) -> set[int]:
        positions = sorted(number for number, click in clicks.items() if click.received <= self.trained_at)
        if not (self.coverage and positions):
            return set()
        old = [clicks[number] for number in positions]
        items = self.recommender.items.encode(click.item_id for click in old)
        found = self.coverage.covers([click.session_id for click in old], items, np.array([c.time for c in old]))
        return set(np.array(positions)[found].tolist())


def _arrivals(fresh: Events, context: Events, card: ModelCard) -> Arrivals:
    """Timestamps order a session's clicks. Recency follows the server's clock, which no client can set."""
    fresh_of, context_of = _by_session(fresh), _by_session(context)
    every = context | fresh
    clicks: list[Event] = []
    earlier, lengths, users, clock, sessions_so_far = [], [], [], [], card.clock
    for session, own in sorted(fresh_of.items(), key=lambda pair: pair[1][-1]):
        before = context_of.get(session, [])[-_CONTEXT_CLICKS:]
        ordered = sorted(before + own, key=lambda position: (every[position].time, position))
        clicks += [every[position] for position in ordered]
        earlier += [position not in fresh for position in ordered]
        lengths.append(len(ordered))
        users.append(next(filter(None, (user_of(every[position]) for position in ordered)), None))
        if not before:
            sessions_so_far += 1
        clock.append(fresh[own[-1]].received if card.has_times else sessions_so_far)

    items = pa.array([click.item_id for click in clicks]).dictionary_encode()
    owners = pa.array(users, pa.string()).dictionary_encode()
    item_numbers, user_numbers = (ids.indices.fill_null(-1).to_numpy().astype(np.int64) for ids in (items, owners))
    columns = {name: np.array([getattr(click, name) for click in clicks], own.dtype) for name, own in DEFAULTS.items()}
    sessions = Sessions(
        Clicks({"item": item_numbers, **columns}),
        offsets_of(np.array(lengths)),
        user_numbers,
        np.array(clock, float),
        np.array(earlier),
    )
    return Arrivals(sessions, items.dictionary, owners.dictionary)


def _by_session(clicks: Events) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position in sorted(clicks):
        positions.setdefault(clicks[position].session_id, []).append(position)
    return positions
