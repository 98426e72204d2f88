"""Clicks on ids that neither the model nor a catalogue knows. They wait until several visitors have had the id."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from nextclick.online.events import Events
from nextclick.online.limits import user_of
from nextclick.storage.files import parquet_bytes, read_parquet
from nextclick.storage.paths import Location

MOST_CLICKS = 100_000
EXPIRY_SECONDS = 3 * 86_400


class _Click(NamedTuple):
    """Ids are hashed, so that long ones take no more room."""

    position: int
    received: float
    awaited: int  # the item
    visitor: int  # the user, or else the session


@dataclass(frozen=True)
class WaitingClicks:
    clicks: list[_Click] = field(default_factory=list)  # oldest first
    log: str = ""  # the identity of the event log that their positions are in

    @classmethod
    def read(cls, path: Location) -> "WaitingClicks":
        table = read_parquet(path)
        rows = zip(*(table[name].to_pylist() for name in _Click._fields), strict=True)
        return cls(list(map(_Click._make, rows)), table.schema.metadata[b"log"].decode())

    def to_bytes(self) -> bytes:
        columns = {name: [getattr(click, name) for click in self.clicks] for name in _Click._fields}
        return parquet_bytes(pa.table(columns, metadata={"log": self.log}))

    @property
    def item_count(self) -> int:
        return len({click.awaited for click in self.clicks})

    def admit(self, new: Events, is_known: Callable[[str], bool], visitors: int) -> tuple[set[int], "WaitingClicks"]:
        """The positions of the clicks that may be learned now, new or not, and those that go on waiting."""
        unknown = {position: click for position, click in new.items() if not is_known(click.item_id)}
        clicks = self.clicks + [_waiting(position, new, click.item_id) for position, click in unknown.items()]
        clicks += _companions(new, unknown)
        if new:
            now = max(click.received for click in new.values())
            clicks = [click for click in clicks if now - click.received < EXPIRY_SECONDS]

        visitors_of: dict[int, set[int]] = defaultdict(set)
        for click in clicks:
            visitors_of[click.awaited].add(click.visitor)
        admitted = {item for item, own in visitors_of.items() if len(own) >= visitors}
        if self.clicks:  # a catalogue may have listed it since
            admitted.update(map(_hashed, {click.item_id for click in new.values() if is_known(click.item_id)}))

        still = sorted(click for click in clicks if click.awaited not in admitted)
        ready = (new.keys() | {click.position for click in clicks}) - {click.position for click in still}
        return ready, WaitingClicks(still[-MOST_CLICKS:], self.log)


def _companions(new: Events, unknown: Events) -> list[_Click]:
    """A session's one click beside an unknown id waits with it, or made-up sessions would make real items popular."""
    first_unknown = {click.session_id: position for position, click in reversed(unknown.items())}
    others: dict[str, list[int]] = defaultdict(list)
    for position, click in new.items():
        if click.session_id in first_unknown and position not in unknown:
            others[click.session_id].append(position)
    companions = []
    for session, positions in others.items():
        if len(positions) == 1:
            leader = first_unknown[session]
            companions.append(_waiting(leader, new, new[leader].item_id)._replace(position=positions[0]))
    return companions


def _waiting(position: int, clicks: Events, item: str) -> _Click:
    click = clicks[position]
    return _Click(position, click.received, _hashed(item), _hashed(user_of(click) or click.session_id))


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)
