"""Posted events, as the event log and the live sessions take them."""

from collections.abc import Sequence
from functools import lru_cache

from nextclick.logs.event_types import SKIPPED, EventTypes
from nextclick.logs.options import LogOptions
from nextclick.online.events import Event
from nextclick.serving.metrics import Counts
from nextclick.serving.schema.events import PostedEvent
from nextclick_models.clicks import Kind

_TICK = 1e-6  # seconds between the events of one request whose time is that of their arrival


class EventReader:
    def __init__(self, event_kinds: tuple[str, ...]) -> None:
        """Types mean what they mean in a log."""
        types = EventTypes.of(LogOptions(event_kinds=event_kinds), of_vendor={}, seen=(), is_own_export=False)
        self._meaning = lru_cache(types.meaning)

    def is_purchase(self, event: PostedEvent) -> bool:
        return self._meaning(event.event_type or "view").code == Kind.PURCHASE

    def product_events(self, posted: Sequence[PostedEvent], now: float, counts: Counts) -> list[Event]:
        """Those that are about a product. The others, and unknown types, are counted."""
        events = []
        for event, time in zip(posted, _times(posted, now), strict=True):
            name = event.event_type or "view"
            meaning = self._meaning(name)
            if event.item_id is None or meaning.code == SKIPPED:
                counts.totals["skipped_events"] += 1
                continue
            if not meaning.is_known:
                counts.totals["unknown_type_events"] += 1
                counts.note_unknown_types([name])
            event_id = event.event_id
            if event_id and meaning.code == Kind.PURCHASE:  # the lines of an order often share its id
                event_id = f"{event_id}/{event.item_id}"
            ids = event.session_id, event.item_id, event_id, event.user_id
            events.append(Event(*ids, time, now, int(meaning.code), event.value, event.recommendation_id))
        return events


def _times(posted: Sequence[PostedEvent], now: float) -> list[float]:
    """An event with no time, or one in the future, happened on arrival. A fast clock's times still keep their order."""
    times = [now if event.timestamp is None else event.timestamp for event in posted]
    on_arrival = [index for index, time in enumerate(times) if time >= now]
    in_future = [index for index in on_arrival if times[index] > now]
    reordered = dict(zip(in_future, sorted(in_future, key=times.__getitem__), strict=True))
    arrival = round(now, 6)  # or two ticks could round to one microsecond in an export
    for place, index in enumerate(reversed(on_arrival)):
        times[reordered.get(index, index)] = arrival - place * _TICK
    return times
