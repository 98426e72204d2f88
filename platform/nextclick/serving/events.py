"""Posted events, as the event log and the live sessions take them."""

from collections.abc import Sequence
from functools import lru_cache

from nextclick.logs.kinds import is_skipped, kind_of
from nextclick.online.events import Event
from nextclick.serving.metrics import Counts
from nextclick.serving.schema import PostedEvent
from nextclick_models.clicks import Kind

_TICK = 1e-6  # seconds between the events of one request whose time is that of their arrival

_is_skipped, _kind_of = lru_cache(is_skipped), lru_cache(kind_of)


def product_events(posted: Sequence[PostedEvent], now: float, counts: Counts) -> list[Event]:
    """Those that are about a product. The others, and unknown types, are counted."""
    events = []
    for event, time in zip(posted, _times(posted, now), strict=True):
        name = event.event_type or "view"
        if event.item_id is None or _is_skipped(name):
            counts.totals["skipped_events"] += 1
            continue
        kind = _kind_of(name)
        if kind is None:
            kind = Kind.VIEW
            counts.totals["unknown_type_events"] += 1
            counts.note_unknown_types([name])
        events.append(
            Event(event.session_id, event.item_id, event.event_id, event.user_id, time, now, int(kind), event.value)
        )
    return events


def _times(posted: Sequence[PostedEvent], now: float) -> list[float]:
    """An event with no time, or one in the future, happened on arrival. A fast clock's times still keep their order."""
    times = [now if event.timestamp is None else event.timestamp for event in posted]
    on_arrival = [index for index, time in enumerate(times) if time >= now]
    in_future = [index for index in on_arrival if times[index] > now]
    reordered = dict(zip(in_future, sorted(in_future, key=times.__getitem__), strict=True))
    for place, index in enumerate(reversed(on_arrival)):
        times[reordered.get(index, index)] = now - place * _TICK
    return times
