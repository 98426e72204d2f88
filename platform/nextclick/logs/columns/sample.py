"""A source's first records: every field in them, however deep, and what it holds."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import Mask, as_array, as_ids, as_mask, as_text, is_text, share_matching
from nextclick.logs.fields import SCHEMA_KEY, Each, Embedded, Field, Path, PathStep, Values, read_paths, take_step
from nextclick.logs.formats.json_text import parse_whole
from nextclick.logs.formats.records import RECORD
from nextclick.logs.vendors import vendor_of

_JSON = r'^\s*(\[\s*)?\{\s*"'
_MOST_TAGS = 200
_PROBED_CELLS = 100


class Sample:
    def __init__(self, table: pa.Table, is_json: bool, missing_ids: tuple[str, ...]) -> None:
        self.table, self.is_json, self.missing_ids = table, is_json, missing_ids
        self.values: dict[Field, Values] = {}
        self._ids: dict[Field, pa.Array] = {}
        self.vendor = vendor_of(table.column_names)
        self._discover()
        self.vendor = self.vendor or vendor_of([field.name for field in self.values])
        self.fields = list(self.values)  # those that the source itself has
        self.expected = list(self._expect())

    def add(self, field: Field) -> Field:
        """Makes the values of a field known that was not discovered."""
        if field not in self.values:
            self.values[field] = read_paths(self.table, [field.path])[field.path]
        return field

    def is_in_json(self, field: Field) -> bool:
        return self.is_json or Embedded() in field.path

    def ids(self, field: Field) -> pa.Array:
        """The values as text, with null for a missing one."""
        if field not in self._ids:
            array = self.values[field].array
            try:
                self._ids[field] = as_ids(array, self.missing_ids)
            except pa.ArrowException:  # raw bytes
                self._ids[field] = pa.nulls(len(array), pa.string())
        return self._ids[field]

    def per_record(self, field: Field) -> pa.Array:
        """The first value of each record."""
        ids = self.ids(field)
        if not self.values[field].owners:
            return ids
        valid = np.flatnonzero(as_mask(ids.is_valid()))[::-1]
        rows = np.full(len(self.table), -1)
        rows[self.values[field].ancestors(0)[valid]] = valid
        return ids.take(pa.array(rows, mask=rows < 0))

    def filled(self, field: Field) -> Mask:
        return as_mask(self.per_record(field).is_valid())

    def distinct(self, field: Field) -> int:
        return pc.count_distinct(self.ids(field)).as_py()

    def mostly(self, field: Field, pattern: str) -> bool:
        return share_matching(self.ids(field), pattern) > 0.5

    def listing(self) -> list[str]:
        lines = []
        for position, field in enumerate(self.fields[:80], 1):
            values = ", ".join(value[:30] for value in self.ids(field).drop_null()[:3].to_pylist())
            label = "" if field.name == str(position) else f"{field.name[:80]}: "
            lines.append(f"  {position}. {label}{values}")
        return lines

    def _discover(self) -> None:
        """Columns come first, so that their positions hold. What is inside their cells follows."""
        if self.is_json:
            found = list(_fields_in(Values(parse_whole(as_array(self.table[RECORD]))), (), (RECORD,)))
        else:
            names = self.vendor.positions if self.vendor else {}
            found = [
                pair
                for name, column in zip(self.table.column_names, self.table.columns, strict=True)
                for pair in _fields_in(Values(as_array(column)), (names.get(name, name),), (name,))
            ]
        self.values = dict(sorted(found, key=lambda pair: Embedded() in pair[0].path))

    def _expect(self) -> Iterator[Field]:
        """The fields that the vendor's export has, even if the first records do not."""
        present = {field.name: field for field in self.fields}
        columns = {field.name.partition(".")[0]: field.column for field in self.fields}
        for expected in self.vendor.expected if self.vendor else ():
            if expected.name in present:
                yield present[expected.name]
            elif self.is_json:
                yield self.add(Field(expected.name, (RECORD, *expected.path)))
            elif expected.column in columns:
                yield self.add(Field(expected.name, (columns[expected.column], *expected.path[1:])))


def _fields_in(values: Values, names: tuple[str, ...], path: Path) -> Iterator[tuple[Field, Values]]:
    kind = values.array.type

    def inside(steps: tuple[PathStep, ...], *name: str) -> Iterator[tuple[Field, Values]]:
        reached = values
        for step in steps:
            reached = take_step(reached, step)
        return _fields_in(reached, (*names, *name), (*path, *steps))

    if pa.types.is_nested(kind):
        is_object = pa.types.is_struct(kind)
        elements = values if is_object else take_step(values, Each())
        if _is_self_describing(elements.array.type):
            if is_object and _wraps_others(kind):
                yield from inside(("data",))
                return
            for tag in _tags(elements, SCHEMA_KEY, r"^[^/]*/([^/]+)/.*"):
                yield from _filled(inside((Each(SCHEMA_KEY, tag, is_object), "data"), tag))
        elif is_object:
            for member in kind:
                yield from inside((member.name,), member.name)
        elif _members(elements.array.type) == {"key", "value"}:
            for tag in _tags(elements, "key", "^(.*)$"):
                for field, found in _filled(inside((Each("key", tag), "value"), tag)):
                    yield Field(re.sub(r"\.[a-z]+_value$", "", field.name), field.path), found
        else:
            yield from inside((Each(),)) if names else inside((Each(),), "items")
    elif names:
        yield Field(".".join(names), path), values
        if is_text(values.array) and _holds_json(values.array):
            parsed = Values(parse_whole(values.array), values.owners)
            if pa.types.is_nested(parsed.array.type):
                yield from _fields_in(parsed, names, (*path, Embedded()))


def _holds_json(cells: pa.Array) -> bool:
    first = cells.filter(pc.greater(pc.binary_length(cells), len("null")))[:_PROBED_CELLS]
    return share_matching(first, _JSON) > 0.5


def _members(kind: pa.DataType) -> set[str]:
    return {member.name for member in kind} if pa.types.is_struct(kind) else set()


def _is_self_describing(kind: pa.DataType) -> bool:
    return _members(kind) == {SCHEMA_KEY, "data"}


def _wraps_others(kind: pa.StructType) -> bool:
    data = kind.field("data").type
    return _is_self_describing(getattr(data, "value_type", data))


def _tags(elements: Values, key: str, pattern: str) -> list[str]:
    spelled = take_step(elements, key).array
    if not is_text(spelled):
        return []
    tags = pc.replace_substring_regex(as_text(spelled.unique()).drop_null(), pattern, r"\1")
    return tags.unique()[:_MOST_TAGS].to_pylist()


def _filled(found: Iterator[tuple[Field, Values]]) -> Iterator[tuple[Field, Values]]:
    return ((field, values) for field, values in found if values.array.null_count < len(values.array))
