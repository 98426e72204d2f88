"""One source's rows -> clean events."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs.cells import Column, Mask, as_ids, as_mask, as_text, rounded_ids
from nextclick.logs.columns import Columns
from nextclick.logs.counts import SHOWN, ReadCounts
from nextclick.logs.files import TEXT_READERS, reading
from nextclick.logs.formats.rows import BadRow, Reader, Rows
from nextclick.logs.formats.text import UNDECODED
from nextclick.logs.options import LogOptions
from nextclick.logs.times import TimeReader, read_offsets

ID_ROLES = ("session", "user", "item")


@dataclass(frozen=True)
class Part:
    """A source, and all that has been settled about reading it."""

    reader: Reader
    columns: Columns
    times: TimeReader | None
    float_ids: frozenset[str]  # the roles in which 12.0 means 12
    options: LogOptions

    def events(self) -> Iterator[tuple[pa.Table, ReadCounts]]:
        """Batches in file order: user and item as text, then session as text and time as int64 where there are any."""
        with reading(self.reader.name):
            for rows in self.reader.batches(list(self.columns.values())):
                yield self._clean(rows)

    def pieces(self) -> list["Part"]:
        """The same events in the same order, as parts that can be read side by side."""
        return [self]

    def cells(self, rows: Rows, role: str) -> Column:
        name = self.columns.get(role)  # a batch of JSON records has only the fields that occur in it
        return rows.table[name] if name in rows.table.column_names else pa.nulls(len(rows.lines), pa.string())

    def _clean(self, rows: Rows) -> tuple[pa.Table, ReadCounts]:
        events = {role: self._ids(rows, role) for role in ID_ROLES if role == "user" or role in self.columns}
        faults = list(self._id_faults(rows, events))
        if self.times:
            events["time"] = self.times.read(self.cells(rows, "time"))
            faults.append((as_mask(events["time"].is_null()), "time", f"is not a time (expected {self.times})"))
        if "offset" in self.columns:
            offsets = read_offsets(self.cells(rows, "offset"))
            faults.append((as_mask(offsets.is_null()), "offset", "is neither milliseconds nor a time of day"))
            events["time"] = pc.add(events["time"], offsets)

        types = as_text(self.cells(rows, "event"))
        other = np.zeros(len(types), bool)
        if self.options.events:
            wanted = pa.array([name.lower() for name in self.options.events])
            other = as_mask(types.is_valid()) & ~as_mask(pc.is_in(pc.utf8_lower(types), wanted))
            faults.append((as_mask(types.is_null()), "event", ""))

        kept, first_bad = ~other, rows.bad[:SHOWN]
        for faulty, role, complaint in faults:
            for row in np.flatnonzero(faulty & kept)[:SHOWN]:
                value = as_text(self.cells(rows, role)[row : row + 1])[0].as_py()
                reason = f"{role} {value[:60]!r} {complaint}" if value else f"no {role}"
                first_bad.append(BadRow(int(rows.lines[row]), reason))
            kept &= ~faulty
        counted = pc.value_counts(types.drop_null())
        tally = ReadCounts(
            clicks=int(kept.sum()),
            rejected=len(rows.bad) + int((~kept & ~other).sum()),
            other_events=int(other.sum()),
            first_rejected=[f"{self.reader.name}, line {line}: {why}" for line, why in sorted(first_bad)[:SHOWN]],
            event_types=Counter(dict(zip(*(field.to_pylist() for field in counted.flatten()), strict=True))),
        )
        return pa.table(events).filter(kept), tally

    def _ids(self, rows: Rows, role: str) -> pa.Array:
        return as_ids(self.cells(rows, role), self.options.missing_ids, role in self.float_ids)

    def _undecoded(self, rows: Rows, role: str, ids: pa.Array) -> Mask:
        """Until the user names an encoding, such an id is likelier to be a sign of the wrong one than a bad row."""
        if not isinstance(self.reader, TEXT_READERS) or pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
            return np.zeros(len(ids), bool)
        undecoded = as_mask(pc.match_substring(ids, UNDECODED))
        if undecoded.any() and not self.options.encoding:
            row = int(undecoded.argmax())
            raise UserError(
                f"{self.reader.name}, line {rows.lines[row]}: {role} {ids[row].as_py()!r} is not UTF-8 text. Add "
                "--encoding with the file's encoding, such as --encoding cp1252 for Western European Windows."
            )
        return undecoded

    def _id_faults(self, rows: Rows, events: dict[str, pa.Array]) -> Iterator[tuple[Mask, str, str]]:
        for role, ids in events.items():
            if role != "user":
                yield as_mask(ids.is_null()), role, "means no id (see --missing-ids)"
            yield self._undecoded(rows, role, ids), role, f"is not {self.options.encoding} text"
            yield rounded_ids(self.cells(rows, role)), role, "is a float too large to hold all of an id's digits"
        owner = "session" if "session" in events else "user"
        if not self.columns["item"].isdecimal():
            repeats = pc.and_(*(pc.equal(events[role], self.columns[role]) for role in ("item", owner)))
            yield as_mask(repeats), "item", "repeats the header"
