"""Events that a log has more than once, and reloads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.cleaning.limits import RELOAD_SECONDS
from nextclick.datasets.hashing import NO_KEY, Hashes, hash_ids, hash_together
from nextclick.logs.cells import as_array, as_mask
from nextclick.logs.sessionise import SECOND, SessionRows, codes_of, owners, starts_of_runs
from nextclick.logs.sources import Log
from nextclick_models.pairs import unpack_pairs
from nextclick_models.sessions import Bools, Ints

_MOST_OWNERS_OF_AN_EVENT = 2  # one in the shop's log, and one in an export


class CopySearch(Protocol):
    """Finds copies that may have different owners. It needs all events with one key in one block."""

    def key_of(self, events: pa.Table) -> Hashes: ...

    def without_copies(self, events: pa.Table) -> tuple[pa.Table, int]: ...


def searches_of(log: Log, part_of_piece: Ints) -> Iterator[CopySearch]:
    """Files with the same columns are one source."""
    if any("event_id" in part.columns for part in log.parts):
        yield _SameEventId()
    layouts = [tuple(sorted(part.columns.items())) for part in log.parts]
    sources = {layout: number for number, layout in enumerate(dict.fromkeys(layouts))}
    source_of_piece = np.array([sources[layout] for layout in layouts])[part_of_piece]
    if sum("user" in dict(layout) for layout in sources) > 1:
        yield _InTwoSources(partial(_column, "user"), source_of_piece)
    if len({"session" in dict(layout) for layout in sources}) > 1:  # a site may post its cookie as the session id
        yield _InTwoSources(owners, source_of_piece)


def without_identical_rows(events: pa.Table, grouping: SessionRows) -> SessionRows:
    """A session has one click of a kind on an item at a time."""
    return _first_of_runs(events, grouping, np.r_[False, _pauses(events, grouping) == 0])


def without_reloads(events: pa.Table, grouping: SessionRows) -> SessionRows:
    """While a session stays on one item, with no pause above RELOAD_SECONDS, it has one click of each kind."""
    soon = np.flatnonzero(_pauses(events, grouping) <= RELOAD_SECONDS * SECOND)
    items, stays = as_array(events["item"]), np.zeros(len(grouping.rows), bool)
    stays[soon + 1] = as_mask(pc.equal(items.take(grouping.rows[soon]), items.take(grouping.rows[soon + 1])))
    return _first_of_runs(events, grouping, stays)


class _SameEventId:
    """The items of one order share an id. One that many sessions have is a type or a counter, and no event's id."""

    def key_of(self, events: pa.Table) -> Hashes:
        return events["event_key"].to_numpy()

    def without_copies(self, events: pa.Table) -> tuple[pa.Table, int]:
        rows = _rows_with_repeated(self.key_of(events))
        suspects = events.take(rows)
        table = _items_and_kinds(suspects).assign(event=self.key_of(suspects))
        table["owner"] = codes_of(owners(suspects))
        table = table.iloc[np.lexsort((suspects["order"].to_numpy(), _lacks_session(suspects)))]
        is_id = table.groupby("event")["owner"].transform("nunique") <= _MOST_OWNERS_OF_AN_EVENT
        copies = rows[table.index[table.duplicated(["event", "item", "kind"]) & is_id]]
        return _without_rows(events.drop_columns("event_key"), copies), len(copies)


@dataclass(frozen=True)
class _InTwoSources:
    """The same person's click in the same second. The source with session ids keeps it, or else the first."""

    person_of: Callable[[pa.Table], pa.Array]
    source_of_piece: Ints

    def key_of(self, events: pa.Table) -> Hashes:
        person = hash_ids(self.person_of(events))
        return np.where(person == NO_KEY, NO_KEY, hash_together(person, events["time"].to_numpy() // SECOND))

    def without_copies(self, events: pa.Table) -> tuple[pa.Table, int]:
        keys = self.key_of(events)
        rows = _rows_with_repeated(keys)
        suspects = events.take(rows)
        source = self.source_of_piece[unpack_pairs(suspects["order"].to_numpy())[0]]
        rank = np.where(_lacks_session(suspects), source + len(self.source_of_piece), source)
        table = _items_and_kinds(suspects).assign(key=keys[rows], rank=rank)
        copies = rows[rank > table.groupby(["key", "item", "kind"])["rank"].transform("min").to_numpy()]
        return _without_rows(events, copies), len(copies)


def _pauses(events: pa.Table, grouping: SessionRows) -> Ints:
    """After each click but the last. That between two sessions is endless."""
    pauses = np.diff(events["time"].to_numpy()[grouping.rows])
    pauses[starts_of_runs(grouping.session)[1:]] = np.iinfo(np.int64).max
    return pauses


def _first_of_runs(events: pa.Table, grouping: SessionRows, continues: Bools) -> SessionRows:
    """Keeps each run's first click of a kind on an item. `continues` marks the clicks that do not begin a run."""
    if not continues.any():
        return grouping
    members = np.flatnonzero(continues | np.roll(continues, -1))
    clicks = events.select([name for name in ("item", "kind") if name in events.column_names])
    table = _items_and_kinds(clicks.take(grouping.rows[members])).assign(run=np.cumsum(~continues[members]))
    kept = np.ones(len(continues), bool)
    kept[members[table.duplicated().to_numpy()]] = False
    return grouping.where(kept)


def _items_and_kinds(events: pa.Table) -> pd.DataFrame:
    kinds = events["kind"].to_numpy() if "kind" in events.column_names else 0
    return pd.DataFrame({"item": codes_of(events["item"]), "kind": kinds})


def _rows_with_repeated(keys: Hashes) -> Ints:
    return np.flatnonzero(pd.Series(keys).duplicated(keep=False).to_numpy() & (keys != NO_KEY))


def _lacks_session(events: pa.Table) -> Bools:
    return as_mask(events["session"].is_null()) if "session" in events.column_names else np.ones(len(events), bool)


def _without_rows(events: pa.Table, rows: Ints) -> pa.Table:
    kept = np.ones(len(events), bool)
    kept[rows] = False
    return events.filter(kept) if len(rows) else events


def _column(name: str, events: pa.Table) -> pa.Array:
    return as_array(events[name])
