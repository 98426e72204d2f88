"""Where a source keeps each role, and its records as one row for each item of each event."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from nextclick.logs.cells import Mask, as_ids, as_mask, as_text
from nextclick.logs.fields import Field, Path, Values, depth_of, is_looked_up, read_paths, shared_lists
from nextclick.logs.vendors import Vendor
from nextclick_models.clicks import Kind
from nextclick_models.sessions import Ints


@dataclass(frozen=True)
class Layout:
    roles: Mapping[str, tuple[Field, ...]]  # an event takes the first of a role's fields that it fills
    shown: Mapping[str, str]  # role -> its names, for people
    vendor: Vendor | None = None
    record_is_session: bool = False
    kind: Kind = Kind.VIEW  # of rows that have no type
    keeps_spelling: bool = False  # of JSON numbers
    placeholders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # role -> ids that stand for nobody

    @property
    def paths(self) -> list[Path]:
        return list(dict.fromkeys(field.path for fields in self.roles.values() for field in fields))

    @property
    def event_path(self) -> Path:
        """The list whose elements are events. It is empty where each record is one."""
        fields = [*self.roles.get("history", ()), *self.roles["item"], *self.roles.get("event", ())[:1]]
        return shared_lists(field.path for field in fields)


@dataclass(frozen=True)
class _Group:
    """Some elements of one list, or some records."""

    path: Path
    values: Values
    members: Ints


@dataclass(frozen=True)
class EventRows:
    """An event without an item has one row too."""

    found: Mapping[Path, Values]
    groups: list[_Group]
    order: Ints  # the rows, as places among the groups' members
    items: pa.Array
    is_flat: bool  # the groups are just the records

    @classmethod
    def of(cls, table: pa.Table, layout: Layout, missing_ids: tuple[str, ...]) -> "EventRows":
        event_path = layout.event_path
        found = read_paths(table, [*layout.paths, *filter(None, [event_path])], layout.keeps_spelling)
        found[()] = Values(pa.nulls(len(table)))
        history, sources = layout.roles.get("history", ()), layout.roles["item"]
        first = found[sources[0].path]
        if len(sources) == 1 and not history and not first.owners:
            records = np.arange(len(table))
            return cls(found, [_Group((), found[()], records)], records, first.array, is_flat=True)

        depth = depth_of(event_path)
        is_served = np.zeros(len(found[event_path].array), bool)
        groups = [_Group(field.path, found[field.path], np.arange(len(found[field.path].array))) for field in history]
        for source in sources:
            values = found[source.path]
            events, serves = values.ancestors(depth), np.zeros_like(is_served)
            serves[events[as_mask(as_ids(values.array, missing_ids).is_valid())] if sources[1:] else events] = True
            groups.append(_Group(source.path, values, np.flatnonzero((serves & ~is_served)[events])))
            is_served |= serves
        items = [group.values.array.take(group.members) for group in groups]
        order = np.argsort(np.concatenate([g.values.ancestors(depth)[g.members] for g in groups]), kind="stable")

        empty = [_Group(event_path, found[event_path], np.flatnonzero(~is_served))]
        if event_path:
            empty.append(_Group((), found[()], np.setdiff1d(np.arange(len(table)), found[event_path].ancestors(0))))
        count = sum(len(group.members) for group in empty)
        named = (items[0] if len(items) == 1 else pa.concat_arrays(list(map(as_text, items)))).take(order)
        all_items = pa.concat_arrays([named, pa.nulls(count, named.type)])
        return cls(found, groups + empty, np.r_[order, len(order) + np.arange(count)], all_items, is_flat=False)

    def __len__(self) -> int:
        return len(self.order)

    def where(self, kept: Mask) -> "EventRows":
        return self if kept.all() else replace(self, order=self.order[kept], items=self.items.filter(kept))

    @property
    def records(self) -> Ints:
        return self.places(())

    def places(self, path: Path) -> Ints:
        """Which of a path's values belongs to each row, or -1."""
        values = self.found[path]
        if self.is_flat and not values.owners:
            return self.order
        return np.concatenate([_places(group, path, values) for group in self.groups])[self.order]

    def cells(self, field: Field) -> pa.Array:
        values = self.found[field.path]
        if self.is_flat and not values.owners and len(self) == len(values.array):
            return values.array
        places = self.places(field.path)
        return values.array.take(pa.array(places, mask=places < 0))

    def comes_from(self, item: Field) -> Mask:
        flags = [np.full(len(group.members), group.path == item.path) for group in self.groups]
        return np.ones(len(self), bool) if self.is_flat else np.concatenate(flags)[self.order]


def _places(group: _Group, path: Path, values: Values) -> Ints:
    """A value belongs to the items below it. Of a list beside the items, it takes one that is as long."""
    if not len(group.members):
        return group.members
    depth = depth_of(shared_lists([group.path, path]))
    owners = group.values.ancestors(depth)
    own = owners[group.members]
    if len(values.owners) == depth:
        return own
    counts = np.bincount(values.ancestors(depth), minlength=own.max() + 1)
    starts, lengths = (np.cumsum(counts) - counts)[own], counts[own]
    if len(group.values.owners) == depth or is_looked_up(path):
        return np.where(lengths > 0, starts, -1)
    own_counts = np.bincount(owners)
    position = group.members - (np.cumsum(own_counts) - own_counts)[own]
    return np.where(lengths == own_counts[own], starts + position, np.where(lengths == 1, starts, -1))
