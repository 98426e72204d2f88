"""Logs with typed columns: Parquet files, and tables in memory."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextclick.logs.formats.rows import BATCH_ROWS, SAMPLE_ROWS, Rows, cell_text
from nextclick.logs.options import LogOptions
from nextclick.storage.paths import Location

if TYPE_CHECKING:
    import pandas as pd

PIECE_ROWS = 1_000_000
_PICKLED = "ray.data.arrow_pickled_object"

Keys = tuple[str, ...]  # a column's name, and the names of the nested fields down to one


@dataclass(frozen=True)
class Parquet:
    path: Location
    options: LogOptions
    row_groups: range | None = None
    first_row: int = 1
    leaves: frozenset[Keys] | None = None  # the nested fields to read, of the columns that are asked for
    form = "Parquet"

    @property
    def name(self) -> str:
        return str(self.path)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        with self.path.open("rb") as stored, pq.ParquetFile(stored) as file:
            size = BATCH_ROWS if columns else SAMPLE_ROWS
            batches = file.iter_batches(size, self.row_groups, self._stored_names(file, columns), use_threads=False)
            yield from _rows(batches, self.first_row)

    def pieces(self) -> list["Parquet"]:
        """Runs of whole row groups."""
        with self.path.open("rb") as stored:
            metadata = pq.read_metadata(stored)
        pieces, first_group, first_row, rows = [], 0, 1, 0
        for group in range(metadata.num_row_groups):
            rows += metadata.row_group(group).num_rows
            if rows >= PIECE_ROWS or group == metadata.num_row_groups - 1:
                pieces.append(replace(self, row_groups=range(first_group, group + 1), first_row=first_row))
                first_group, first_row, rows = group + 1, first_row + rows, 0
        return pieces

    def _stored_names(self, file: pq.ParquetFile, columns: Sequence[str] | None) -> list[str] | None:
        stored = (keys for column in file.schema_arrow for keys in _leaves((column.name,), column.type))
        wanted = [
            file.schema.column(position).path
            for position, keys in enumerate(stored)
            if (columns is None or keys[0] in columns) and self._is_wanted(keys)
        ]
        return wanted or None

    def _is_wanted(self, keys: Keys) -> bool:
        """A field that holds JSON is wanted for the fields inside it."""
        return self.leaves is None or any(leaf[: len(keys)] == keys for leaf in self.leaves)


@dataclass(frozen=True)
class InMemory:
    name: str
    fetch: Callable[[], "pa.Table | pd.DataFrame"]
    options: LogOptions
    form = "a table in memory"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        table = self.fetch()
        slices = (table[start : start + BATCH_ROWS] for start in range(0, len(table), BATCH_ROWS))
        yield from _rows(map(_without_objects if isinstance(table, pa.Table) else _arrow, slices), 1)


def _leaves(keys: Keys, kind: pa.DataType) -> Iterator[Keys]:
    """One for each of Parquet's stored columns, in their order."""
    kind = getattr(kind, "storage_type", kind)
    if pa.types.is_map(kind):
        yield from _leaves((*keys, "key"), kind.key_type)
        yield from _leaves((*keys, "value"), kind.item_type)
    elif pa.types.is_struct(kind):
        for field in kind:
            yield from _leaves((*keys, field.name), field.type)
    elif pa.types.is_nested(kind):
        yield from _leaves(keys, kind.value_type)
    else:
        yield keys


def _without_objects(table: pa.Table) -> pa.Table:
    """Ray Data keeps a column of mixed values, such as text and NaN, as Python objects."""
    for position, column in enumerate(table.schema):
        if getattr(column.type, "extension_name", "") == _PICKLED:
            table = table.set_column(position, column.name, _as_text(table.column(position).to_pylist()))
    return table


def _arrow(frame: "pd.DataFrame") -> pa.Table:
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column))
        except (pa.ArrowException, OverflowError):  # numbers mixed with text, or too long for 64 bits
            columns.append(_as_text(column.astype(object).where(column.notna(), None)))
    if all(isinstance(name, int) for name in frame.columns):  # pandas' stand-ins for no names
        return pa.table(columns, names=[str(position + 1) for position in range(len(columns))])
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _as_text(cells: Iterable[object]) -> pa.Array:
    texts = (json.dumps(cell, default=str) if isinstance(cell, dict | list) else cell_text(cell) for cell in cells)
    return pa.array(texts, pa.string())


def _rows(batches: Iterable[pa.Table | pa.RecordBatch], line: int) -> Iterator[Rows]:
    for batch in batches:
        yield Rows(pa.table(batch), line + np.arange(len(batch)))
        line += len(batch)
