"""JSON, and nested records in general: an event each, or a session each with its events in a list."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextclick.errors import UserError
from nextclick.logs.formats.rows import BadRow, Rows, cell_text
from nextclick.logs.formats.text import TextFile
from nextclick.logs.names import roles_among
from nextclick.logs.options import LogOptions

# Numbers stay text, which keeps the spelling of ids and the precision of times.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None).decode


@dataclass(frozen=True)
class Json:
    file: TextFile
    options: LogOptions
    is_one_array: bool

    @classmethod
    def open(cls, file: TextFile, options: LogOptions) -> "Json":
        start = "".join("".join(file.head(20)).split())
        return cls(file, options, start.startswith(("[{", "[[")) and "}][{" not in start)

    @property
    def name(self) -> str:
        return str(self.file.path)

    @property
    def form(self) -> str:
        return "a JSON array" if self.is_one_array else "JSON Lines"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        if self.is_one_array:
            try:
                array = _decode("".join(text for _, text in self.file.chunks()))
            except json.JSONDecodeError as error:
                raise UserError(f"{self.name} is not valid JSON: {error}.") from error
            yield flatten(enumerate(array, 1), self.name, self.options, [])
            return
        for first_line, text in self.file.chunks():
            records, bad = [], []
            for line, content in enumerate(text.split("\n"), first_line):
                try:
                    if content.strip():
                        records.append((line, _decode(content)))
                except json.JSONDecodeError as error:
                    bad.append(BadRow(line, f"not valid JSON ({error.msg})"))
            yield flatten(records, self.name, self.options, bad)


def flatten(records: Iterable[tuple[int, object]], source: str, options: LogOptions, bad: list[BadRow]) -> Rows:
    """One row an event. Nested fields get dotted names, and a record of events with no session id is one session."""
    events: list[dict[str, str]] = []
    lines: list[int] = []
    roles: dict[tuple[str, ...], set[str]] = {}
    for line, record in records:
        if not isinstance(record, dict | list):
            bad.append(BadRow(line, "neither an object nor a list"))
            continue
        cells, lists = _fields(record if isinstance(record, dict) else {"items": record})
        if (names := tuple(cells)) not in roles:
            roles[names] = roles_among(names, options)
        if "item" in roles[names] or not lists:
            found = [cells]
        else:
            found = _listed_events(lists, options)
            if "session" not in roles[names] and not (found and "session" in roles_among(found[0], options)):
                cells["session"] = f"{source}:{line}"
            found = [cells | event for event in found]
            if not found:
                bad.append(BadRow(line, "no events"))
        events += found
        lines += [line] * len(found)
    columns = dict.fromkeys(name for event in events for name in event)
    table = pa.table({name: pa.array([event.get(name) for event in events], pa.string()) for name in columns})
    return Rows(table, np.array(lines, np.int64), bad)


def _fields(record: dict, prefix: str = "") -> tuple[dict[str, str], dict[str, list]]:
    cells, lists = {}, {}
    for key, value in record.items():
        name = _storable(f"{prefix}{key}")
        if isinstance(value, dict):
            inner_cells, inner_lists = _fields(value, f"{name}.")
            cells.update(inner_cells)
            lists.update(inner_lists)
        elif isinstance(value, list):
            lists[name] = value
        else:
            cells[name] = _storable(value) if isinstance(value, str) else cell_text(value)
    return cells, lists


def _storable(text: str) -> str:
    """JSON can hold half of an emoji, as when a browser shortens a title. Arrow cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _listed_events(lists: dict[str, list], options: LogOptions) -> list[dict[str, str]]:
    """The list of items, or else the first of objects, with any list as long (its times, say) beside it."""
    of_items = [values for name, values in lists.items() if "item" in roles_among([name], options)]
    of_objects = [values for values in lists.values() if values and isinstance(values[0], dict)]
    main = [*of_items, *of_objects, *lists.values()][0]
    events: list[dict[str, str]] = [{} for _ in main]
    for name, values in lists.items():
        if len(values) == len(main):
            for event, value in zip(events, values, strict=True):
                event.update(_fields({name: value})[0])
    return events
