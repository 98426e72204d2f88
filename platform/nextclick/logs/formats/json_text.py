"""JSON text -> Arrow columns of just the fields that are asked for.

Arrow parses a batch in which each field keeps to one type. DuckDB, at half the speed, parses any other, as text.
"""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from nextclick.logs.cells import as_array, as_mask, rounded_ids

if TYPE_CHECKING:
    import duckdb

# The fields to read, as DuckDB's json_transform takes them: TEXT, {key: shape} or [shape].
type Shape = str | dict | list
TEXT = "VARCHAR"  # an object or a list in its place is kept as JSON text

_DEEPEST_FIELD = 10
_MOST_KEYS = 500  # an object with more is keyed by ids, not by names

# Numbers stay text, which keeps the spelling of ids and the precision of times.
decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False).decode
_FOUND_A_NUMBER = re.compile(r"Column\((.*)\) changed from string to number")
_thread = threading.local()


def parse(texts: pa.Array, shape: Shape, keep_spelling: bool = False) -> pa.Array:
    """Null for text that is not JSON. Without `keep_spelling`, which is slow, the number 1.50 becomes "1.5"."""
    if keep_spelling:
        return _transform(_rewritten(map(_decoded, texts.to_pylist())), shape)
    if (regular := _parse_regular(texts, shape)) is not None:
        return regular
    parsed = _transform(texts, shape)
    refused = np.flatnonzero(as_mask(pc.and_(parsed.is_null(), pc.greater(pc.binary_length(texts), 0))))
    if not len(refused):
        return parsed
    rows = np.arange(len(texts))
    rows[refused] = len(texts) + np.arange(len(refused))
    return pa.concat_arrays([parsed, parse(texts.take(refused), shape, keep_spelling=True)]).take(rows)


def parse_whole(texts: pa.Array) -> pa.Array:
    """All the fields that any of the texts has."""
    records = [_decoded(text) for text in texts.to_pylist()]
    shape = _shape_of([record for record in records if isinstance(record, dict | list)], _DEEPEST_FIELD)
    return pa.nulls(len(texts)) if shape == TEXT else _transform(_rewritten(records), shape)


def fault_in(text: str) -> str | None:
    try:
        return None if isinstance(decode(text), dict | list) else "neither an object nor a list"
    except json.JSONDecodeError as error:
        return f"not valid JSON ({error.msg})"


def encode(value: object) -> str:
    """JSON can hold half of an emoji, as when a browser shortens a title. Arrow cannot."""
    return json.dumps(value, ensure_ascii=False).encode(errors="replace").decode()


def _decoded(text: str | None) -> object:
    with suppress(json.JSONDecodeError, RecursionError):
        return text and decode(text)
    return None


def _rewritten(records: Iterable[object]) -> pa.Array:
    return pa.array([None if record is None else encode(record) for record in records], pa.string())


def _shape_of(values: list, depth: int) -> Shape:
    objects = [value for value in values if isinstance(value, dict) and value]
    lists = [value for value in values if isinstance(value, list) and value]
    if not depth or not (objects or lists):
        return TEXT
    if len(lists) > len(objects):
        inner = _shape_of([element for value in lists for element in value], depth - 1)
        is_sometimes_one_value = inner == TEXT and any(isinstance(value, str) for value in values)
        return TEXT if is_sometimes_one_value else [inner]
    by_key: dict[str, list] = {}
    for record in objects:
        for key, value in record.items():
            if value not in ([], {}):
                by_key.setdefault(key, []).append(value)
    # DuckDB takes no empty key, and no two that differ only in case. The commoner one stays.
    commonest_last = sorted(by_key, key=lambda key: len(by_key[key]))[-_MOST_KEYS:]
    usable = set({key.lower(): key for key in commonest_last if key and key.isprintable()}.values())
    return {key: _shape_of(found, depth - 1) for key, found in by_key.items() if key in usable} or TEXT


def _parse_regular(texts: pa.Array, shape: Shape) -> pa.Array | None:
    """Each field is taken for text until Arrow finds a number in it."""
    if not isinstance(shape, dict) or texts.null_count or not pc.min(pc.binary_length(texts)).as_py():
        return None
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts.cast(pa.string())), "\n")[0].as_buffer()
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=joined.size + 1)
    numbers: set[str] = set()
    while True:
        schema = pa.schema(_arrow_type(shape, "", numbers))
        parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        try:
            table = pyarrow.json.read_json(pa.BufferReader(joined), reading, parsing)
            table.validate(full=True)
            break
        except pa.ArrowInvalid as error:
            found = _FOUND_A_NUMBER.search(str(error))
            if not found or found[1] in numbers:
                return None
            numbers.add(found[1])
    records = as_array(table.to_struct_array())
    is_exact = not any(rounded_ids(floats).any() for floats in _floats_in(records))
    return records if is_exact and len(records) == len(texts) else None


def _arrow_type(shape: Shape, place: str, numbers: set[str]) -> pa.DataType:
    """`place` is a field as Arrow's errors write it: /items/[]/price."""
    if isinstance(shape, dict):
        return pa.struct({key: _arrow_type(inner, f"{place}/{key}", numbers) for key, inner in shape.items()})
    if isinstance(shape, list):
        return pa.list_(_arrow_type(shape[0], f"{place}/[]", numbers))
    return pa.float64() if place in numbers else pa.string()


def _floats_in(array: pa.Array) -> Iterator[pa.Array]:
    if pa.types.is_floating(array.type):
        yield array
    elif pa.types.is_nested(array.type):
        for inner in array.flatten() if pa.types.is_struct(array.type) else [array.flatten()]:
            yield from _floats_in(inner)


def _transform(texts: pa.Array, shape: Shape) -> pa.Array:
    structure = json.dumps(shape).replace("'", "''")
    source = _connection().from_arrow(pa.table({"text": texts}))
    return as_array(source.project(f"try(json_transform(text, '{structure}'))").to_arrow_table().column(0))


def _connection() -> "duckdb.DuckDBPyConnection":
    import duckdb

    if not hasattr(_thread, "connection"):
        _thread.connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    return _thread.connection
