"""One source's rows -> clean events."""

from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs.cells import Mask, as_ids, as_mask, as_text, rounded_ids
from nextclick.logs.columns.contents import FALSE, TRUE
from nextclick.logs.counts import SHOWN, ReadCounts
from nextclick.logs.event_types import REJECTED, SKIPPED, UNSELECTED, EventTypes, TypeColumn
from nextclick.logs.fields import keys_of
from nextclick.logs.files import TEXT_READERS, reading
from nextclick.logs.formats.json_text import fault_in
from nextclick.logs.formats.records import RECORD, Json
from nextclick.logs.formats.rows import BadRow, Reader, Rows
from nextclick.logs.formats.tables import Parquet
from nextclick.logs.formats.text import UNDECODED
from nextclick.logs.layout import EventRows, Layout
from nextclick.logs.options import LogOptions
from nextclick.logs.purchases import line_amounts, line_values
from nextclick.logs.times import TimeReader, read_offsets
from nextclick_models.clicks import CLICK_KINDS, DEFAULTS, Kind

ID_ROLES = ("session", "user", "visitor", "item", "event_id")
_JSON_THREADS = 2  # a compressed file cannot be split among tasks
_CRAWLER = r"(?i)(^|[^u]|[^c]u)bot\b|crawl|spider|slurp|headlesschrome|lighthouse|facebookexternalhit|storebot"
_ROUNDED = "is a number too large for a spreadsheet or a float, which has lost digits. Export the ids as text"
# What a click has in a column that only other sources of the log have.
_ABSENT = {name: pa.scalar(value) for name, value in (DEFAULTS | {"crawler": np.False_}).items()}
_ABSENT |= dict.fromkeys(ID_ROLES, pa.scalar(None, pa.string()))


@dataclass(frozen=True)
class Part:
    """A source, and all that has been settled about reading it."""

    reader: Reader
    layout: Layout
    times: TimeReader | None
    types: EventTypes
    float_ids: frozenset[str]  # the roles in which 12.0 means 12
    options: LogOptions
    lacks_date_order: bool  # its first rows have dates such as 01/02/2024, and no option says which is the day
    is_export: bool  # written by `nextclick export`
    log_columns: tuple[str, ...] = ()  # those of all the log's parts

    @property
    def columns(self) -> dict[str, str]:
        """Role -> name."""
        shown = dict(self.layout.shown)
        if self.visitor_is_user:
            shown = {"user" if role == "visitor" else role: name for role, name in shown.items()}
        return {"session": "each record"} | shown if self.layout.record_is_session else shown

    @property
    def visitor_is_user(self) -> bool:
        """Where nobody signs in, a visitor is the nearest thing to a user."""
        roles = self.layout.roles
        return "visitor" in roles and "user" not in roles and self.options.user_column is None

    @property
    def own_columns(self) -> list[str]:
        """Those that this source gives values for."""
        present = {"user", *self.layout.roles}
        if self.layout.record_is_session:
            present.add("session")
        if self.visitor_is_user and "session" not in present:
            present.remove("visitor")
        if self.layout.kind != Kind.VIEW or present & {"event", "order"}:
            present.add("kind")
        if present & {"total", "price"}:
            present.add("value")
        return [name for name in (*ID_ROLES, *DEFAULTS, "crawler") if name in present]

    def without_times(self) -> "Part":
        roles = {role: fields for role, fields in self.layout.roles.items() if role != "time"}
        shown = {role: names for role, names in self.layout.shown.items() if role != "time"}
        return replace(self, layout=replace(self.layout, roles=roles, shown=shown), times=None)

    def pieces(self) -> list["Part"]:
        """The same events in the same order, as parts that can be read side by side."""
        if not isinstance(self.reader, Parquet):
            return [self]
        with reading(self.reader.name):
            return [replace(self, reader=piece) for piece in self.reader.pieces()]

    def events(self) -> Iterator[tuple[pa.Table, ReadCounts]]:
        """Batches of clicks in file order, with `log_columns`. Ids are text, and times are Unix nanoseconds."""
        with reading(self.reader.name):
            if not isinstance(self.reader, Json):
                yield from map(self._clicks, self.batches())
                return
            with ThreadPoolExecutor(_JSON_THREADS) as pool:
                pending: deque[Future] = deque()
                for rows in self.batches():
                    pending.append(pool.submit(self._clicks, rows))
                    if len(pending) > _JSON_THREADS:
                        yield pending.popleft().result()
                yield from (future.result() for future in pending)

    def batches(self) -> Iterator[Rows]:
        """With just the fields that have a role."""
        columns = list(dict.fromkeys(str(path[0]) for path in self.layout.paths))
        return narrowed(self.reader, self.layout).batches(columns)

    def _clicks(self, rows: Rows) -> tuple[pa.Table, ReadCounts]:
        return _EventBatch(self, rows).read()


def narrowed(reader: Reader, layout: Layout) -> Reader:
    if not isinstance(reader, Parquet):
        return reader
    return replace(reader, leaves=frozenset(keys for path in layout.paths for keys in keys_of(path)))


class _Fault(NamedTuple):
    rows: Mask
    role: str
    cells: pa.Array
    complaint: str


class _EventBatch:
    def __init__(self, part: Part, rows: Rows) -> None:
        self.part, self.rows, self.options = part, rows, part.options
        self.layout, self.roles = part.layout, part.layout.roles
        self.counts = ReadCounts(rejected=len(rows.bad))
        self.first_bad = rows.bad[:SHOWN]

    def read(self) -> tuple[pa.Table, ReadCounts]:
        events = EventRows.of(self.rows.table, self.layout, self.options.missing_ids)
        items = as_ids(events.items, self.options.missing_ids, "item" in self.part.float_ids)
        kinds, kept = self._sort_out(events, as_mask(items.is_valid()))
        if not kept.all():
            events, items, kinds = events.where(kept), items.filter(kept), kinds[kept]

        clicks = {"item": items, "kind": kinds} | {role: self._ids(events, role) for role in self._id_roles}
        faults = list(self._id_faults(events, clicks))
        if self.part.times:
            clicks["time"] = self._times(events, self.part.times, faults)
        kept = self._reject(events, faults)
        if self.layout.record_is_session:
            lines = pa.array(self.rows.lines[events.records]).cast(pa.string())
            clicks["session"] = pc.binary_join_element_wise(self.part.reader.name, lines, ":")
        if self.part.visitor_is_user:
            clicks["user"] = clicks["visitor"]
        if "value" in self.part.own_columns:
            clicks["value"] = self._values(events, kinds == Kind.PURCHASE)
        if "crawler" in self.roles:
            clicks["crawler"] = self._matches(events, "crawler", f"{_CRAWLER}|{TRUE}")

        names = self.part.log_columns or self.part.own_columns
        table = pa.table(
            {name: clicks[name] if name in clicks else pa.repeat(_ABSENT[name], len(kept)) for name in names}
        )
        self._count_kinds(kinds[kept])
        source = self.part.reader.name
        self.counts.first_rejected = [f"{source}, line {line}: {why}" for line, why in sorted(self.first_bad)[:SHOWN]]
        return table if kept.all() else table.filter(kept), self.counts

    @property
    def _id_roles(self) -> list[str]:
        return [role for role in ID_ROLES if role in self.roles and role != "item"]

    def _sort_out(self, events: EventRows, has_item: Mask) -> tuple[np.ndarray, Mask]:
        """The kind of each row, and which rows are meant as clicks. The others are counted."""
        layout, counts = self.layout, self.counts
        kinds = np.full(len(events), layout.kind, np.int8)
        types = None
        if "event" in self.roles:
            columns = [as_ids(events.cells(field), self.options.missing_ids) for field in self.roles["event"]]
            types = TypeColumn(columns, self.part.types)
            kinds, counts.event_types = types.codes, types.count()
            # Trackers do send a view without its product. In a plain table, that is a damaged row.
            is_faulty = types.needs_item if events.is_flat and not layout.vendor else types.is_missing
            if layout.vendor and layout.vendor.kinds:  # hits with no product event have no type
                is_faulty = np.zeros_like(is_faulty)
            kinds[~has_item & ~is_faulty & (kinds != UNSELECTED)] = SKIPPED
            if self.options.events:
                no_type = _Fault(types.is_missing, "event", columns[0], "")
                kinds[~self._reject(events, [no_type])] = REJECTED
        else:
            if "order" in self.roles:
                kinds[as_mask(self._ids(events, "order").is_valid())] = Kind.PURCHASE
            if self.options.events:
                kinds[~np.isin(kinds, list(self.part.types.selected_kinds))] = UNSELECTED
        if "label" in self.roles:
            kinds[(kinds == Kind.VIEW) & self._matches(events, "label", FALSE)] = Kind.IMPRESSION
        if "impression" in self.roles:
            kinds[(kinds >= Kind.VIEW) & self._matches(events, "impression", TRUE)] = Kind.IMPRESSION
        if "quantity" in self.roles and (bought := kinds == Kind.PURCHASE).any():
            is_return = line_amounts(events.where(bought), layout, "quantity") < 0
            kinds[np.flatnonzero(bought)[is_return]] = SKIPPED

        if types:
            counts.unknown_types = types.count(~types.is_known & (kinds == Kind.VIEW))
        counts.not_products, counts.other_events = int((kinds == SKIPPED).sum()), int((kinds == UNSELECTED).sum())
        self._count_kinds(kinds[kinds > max(CLICK_KINDS)])
        return kinds, (kinds >= min(CLICK_KINDS)) & (kinds <= max(CLICK_KINDS))

    def _count_kinds(self, kinds: np.ndarray) -> None:
        counts = self.counts
        counts.kinds += Counter({kind.name.lower(): int((kinds == kind).sum()) for kind in Kind})
        counts.clicks = sum(counts.kinds[kind.name.lower()] for kind in CLICK_KINDS)
        counts.removals, counts.impressions = counts.kinds["remove"], counts.kinds["impression"]

    def _ids(self, events: EventRows, role: str) -> pa.Array:
        missing = (*self.options.missing_ids, *self.layout.placeholders.get(role, ()))
        columns = [as_ids(events.cells(field), missing, role in self.part.float_ids) for field in self.roles[role]]
        vendor = self.layout.vendor
        if vendor and {field.name for field in self.roles[role]} == set(vendor.visitor_halves):
            return pc.binary_join_element_wise(*columns, "-")
        return pc.coalesce(*columns) if columns[1:] else columns[0]

    def _times(self, events: EventRows, reader: TimeReader, faults: list[_Fault]) -> pa.Array:
        cells = events.cells(self.roles["time"][0])
        times = reader.read(cells)
        faults.append(_Fault(as_mask(times.is_null()), "time", cells, f"is not a time (expected {reader})"))
        if "offset" not in self.roles:
            return times
        cells = events.cells(self.roles["offset"][0])
        offsets = read_offsets(cells)
        faults.append(_Fault(as_mask(offsets.is_null()), "offset", cells, "is neither milliseconds nor a time of day"))
        return pc.add(times, offsets)

    def _values(self, events: EventRows, bought: Mask) -> np.ndarray:
        values = np.full(len(events), DEFAULTS["value"])
        if bought.any():
            values[bought] = line_values(events.where(bought), self.layout)
        return values

    def _matches(self, events: EventRows, role: str, pattern: str) -> Mask:
        found = np.zeros(len(events), bool)
        for field in self.roles[role]:
            cells = as_text(events.cells(field)).dictionary_encode()
            found |= as_mask(pc.match_substring_regex(cells.dictionary, pattern).take(cells.indices))
        return found

    def _id_faults(self, events: EventRows, clicks: dict[str, pa.Array]) -> Iterator[_Fault]:
        no_id = "means no id (see --missing-ids)"
        cells = {role: events.cells(self.roles[role][0]) for role in self._id_roles if role != "event_id"}
        yield _Fault(as_mask(clicks["item"].is_null()), "item", events.items, no_id)
        if "session" in cells and "visitor" not in cells:  # a tracker leaves out both for a visitor without consent
            is_unowned = as_mask(clicks["session"].is_null())
            if "user" in cells:
                is_unowned = is_unowned & as_mask(clicks["user"].is_null())
            yield _Fault(is_unowned, "session", cells["session"], no_id)
        for role, raw in ({"item": events.items} | cells).items():
            yield _Fault(self._undecoded(events, role, clicks[role]), role, raw, f"is not {self.options.encoding} text")
            yield _Fault(rounded_ids(raw), role, raw, _ROUNDED)
        is_nested = pc.or_(*(pc.starts_with(clicks["item"], start) for start in ('{"', '["')))
        yield _Fault(as_mask(is_nested), "item", events.items, "is an object or a list, unlike the first rows' items")
        item, owner = self.roles["item"][0].name, next(iter(cells), None)
        if owner and not item.isdecimal():
            repeats = pc.and_(pc.equal(clicks["item"], item), pc.equal(clicks[owner], self.roles[owner][0].name))
            yield _Fault(as_mask(repeats), "item", events.items, "repeats the header")

    def _undecoded(self, events: EventRows, role: str, ids: pa.Array) -> Mask:
        """Until the user names an encoding, such an id is likelier to be a sign of the wrong one than a bad row."""
        reader = self.part.reader
        if not isinstance(reader, TEXT_READERS) or pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
            return np.zeros(len(ids), bool)
        undecoded = as_mask(pc.match_substring(ids, UNDECODED))
        if undecoded.any() and not self.options.encoding:
            row = int(undecoded.argmax())
            raise UserError(
                f"{reader.name}, line {self.rows.lines[events.records[row]]}: {role} {ids[row].as_py()!r} is not UTF-8 "
                "text. Add --encoding with the file's encoding, such as --encoding cp1252 for Western European Windows."
            )
        return undecoded

    def _reject(self, events: EventRows, faults: list[_Fault]) -> Mask:
        """Counts the faulty rows, and returns the others."""
        kept = np.ones(len(events), bool)
        for fault in faults:
            for row in np.flatnonzero(fault.rows & kept)[:SHOWN]:
                record = events.records[row]
                value = as_text(fault.cells[row : row + 1])[0].as_py()
                reason = f"{fault.role} {value[:60]!r} {fault.complaint}" if value else f"no {fault.role}"
                if isinstance(self.part.reader, Json):
                    reason = fault_in(self.rows.table[RECORD][record].as_py()) or reason
                self.first_bad.append(BadRow(int(self.rows.lines[record]), reason))
            kept &= ~fault.rows
        self.counts.rejected += int((~kept).sum())
        return kept
