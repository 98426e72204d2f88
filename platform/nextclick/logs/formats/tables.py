"""Logs with typed columns: Parquet files, and tables in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nextclick.errors import UserError
from nextclick.logs.formats.records import flatten
from nextclick.logs.formats.rows import BATCH_ROWS, Rows, cell_text
from nextclick.logs.names import roles_among
from nextclick.logs.options import LogOptions
from nextclick.storage.paths import Location

if TYPE_CHECKING:
    import pandas as pd

_PICKLED = "ray.data.arrow_pickled_object"


@dataclass(frozen=True)
class Parquet:
    path: Location
    options: LogOptions
    form = "Parquet"

    @property
    def name(self) -> str:
        return str(self.path)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        with self.path.open("rb") as stored, pq.ParquetFile(stored) as file:
            flat = columns is not None and _is_flat(file.schema_arrow, columns)
            batches = file.iter_batches(BATCH_ROWS, columns=columns if flat else None, use_threads=False)
            yield from _rows(batches, self.name, self.options)


@dataclass(frozen=True)
class InMemory:
    name: str
    fetch: Callable[[], "pa.Table | pd.DataFrame"]
    options: LogOptions
    form = "a table in memory"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        table = self.fetch()
        slices = (table[start : start + BATCH_ROWS] for start in range(0, len(table), BATCH_ROWS))
        batches = map(_without_objects if isinstance(table, pa.Table) else _arrow, slices)
        yield from _rows(batches, self.name, self.options)


def _without_objects(table: pa.Table) -> pa.Table:
    """Ray Data keeps a column of mixed values, such as text and NaN, as Python objects."""
    for position, column in enumerate(table.schema):
        if getattr(column.type, "extension_name", "") == _PICKLED:
            text = pa.array(map(cell_text, table.column(position).to_pylist()), pa.string())
            table = table.set_column(position, column.name, text)
    return table


def _arrow(frame: "pd.DataFrame") -> pa.Table:
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column))
        except (pa.ArrowException, OverflowError):  # numbers mixed with text, or too long for 64 bits
            columns.append(pa.array(column.map(cell_text, na_action="ignore"), pa.string()))
    if all(isinstance(name, int) for name in frame.columns):  # pandas' stand-ins for no names
        return pa.table(columns, names=[str(position + 1) for position in range(len(columns))])
    return pa.table(columns, names=[str(name) for name in frame.columns])


def _is_flat(schema: pa.Schema, columns: Sequence[str]) -> bool:
    return set(columns) <= set(_plain_columns(schema))


def _plain_columns(schema: pa.Schema) -> list[str]:
    return [column.name for column in schema if not pa.types.is_nested(column.type)]


def _rows(batches: Iterable[pa.Table | pa.RecordBatch], name: str, options: LogOptions) -> Iterator[Rows]:
    line = 1
    for batch in batches:
        table = pa.table(batch).flatten()
        plain = _plain_columns(table.schema)
        by_position = (options.item_column or "").isdecimal()
        if len(plain) == table.num_columns or by_position or "item" in roles_among(plain, options):
            yield Rows(table, line + np.arange(len(table)))
        elif any(_PICKLED in str(kind) for kind in table.schema.types):  # unpickling would run the file's code
            raise UserError(f"{name} holds pickled Python objects, which are not read. Save it without that column.")
        else:
            yield flatten(enumerate(table.to_pylist(), line), name, options, [])
        line += len(table)
