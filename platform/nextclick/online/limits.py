"""How much one session, or one user, may teach the model in a day."""

from collections import Counter
from typing import NamedTuple

from nextclick.datasets.cleaning.limits import RELOAD_SECONDS
from nextclick.online.events import Event, Events

_DAY = 86_400

# Sites send these for everyone who is not signed in.
_NOBODY = {"0", "-1", "anonymous", "guest", "na", "n/a", "nan", "none", "null", "undefined", "unknown"}


class Limits(NamedTuple):
    clicks: int
    per_item: int
    per_transition: int  # from one item to another, or to itself


SESSION_LIMITS = Limits(clicks=100, per_item=5, per_transition=2)
USER_LIMITS = Limits(clicks=500, per_item=10, per_transition=4)


def user_of(event: Event) -> str | None:
    return None if not event.user_id or event.user_id.lower() in _NOBODY else event.user_id


def beyond_limits(clicks: Events) -> set[int]:
    """The positions of reloads, and of clicks that go too far. Days are those of the server's clock.

    A click that goes too far counts towards the limits too, so a visitor's latest clicks are all that decide.
    """
    counts: Counter[tuple] = Counter()
    previous: dict[str, Event] = {}
    beyond = set()
    for position in sorted(clicks):
        click = clicks[position]
        day, before = click.received // _DAY, previous.get(click.session_id)
        previous[click.session_id] = click
        if before and _is_reload(before, click):
            beyond.add(position)
        for visitor, limits in (click.session_id, SESSION_LIMITS), (user_of(click), USER_LIMITS):
            if visitor is None:
                continue
            counted: dict[tuple, int] = {(): limits.clicks, (click.item_id, click.kind): limits.per_item}
            if before:
                counted[click.item_id, click.kind, before.item_id] = limits.per_transition
            for what, limit in counted.items():
                key = limits, visitor, day, what
                counts[key] += 1
                if counts[key] > limit:
                    beyond.add(position)
    return beyond


def _is_reload(before: Event, click: Event) -> bool:
    is_same = (before.item_id, before.kind) == (click.item_id, click.kind)
    return is_same and abs(click.time - before.time) <= RELOAD_SECONDS
