"""A catalogue's rows as they were written, from a file in any format or from a DataFrame."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.names import USUAL, named
from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.records import VARIANTS, Record, json_record
from nextclick.catalogue.values import description_of, holds_text, is_list, text_of
from nextclick.catalogue.xml_feed import declared_encoding, read_items
from nextclick.errors import UserError
from nextclick.logs.cells import as_array
from nextclick.logs.files import format_of, reading, text_file
from nextclick.logs.formats.delimited import Delimited
from nextclick.logs.formats.dialect import Grid, choose_delimiter
from nextclick.logs.formats.excel import Sheet, sheet_heads
from nextclick.logs.formats.header import HEAD_LINES, MAX_COLUMNS, Header, column_names, find_header
from nextclick.logs.formats.records import RECORD, Json
from nextclick.logs.formats.rows import Rows
from nextclick.logs.formats.tables import InMemory, Parquet
from nextclick.logs.formats.text import TextFile
from nextclick.logs.names import spelled_like
from nextclick.logs.options import LogOptions
from nextclick.storage.paths import Location, PathLike, Remote, locate
from nextclick_models.sessions import Ints

if TYPE_CHECKING:
    import pandas as pd

type CatalogueSource = PathLike | pd.DataFrame

_ENCODING_OPTION = "--catalogue-encoding"
_XML_BATCH_ITEMS = 5_000
_ALL_NAMES = " ".join(USUAL.values())

# Columns that go with the rows until all batches are joined. No header can hold their names.
_LINE, _FLAW, _SHIFTED, _SHORT = " line", " flaw", " shifted", " short"


@dataclass(frozen=True)
class RawCatalogue:
    name: str
    table: pa.Table
    lines: Ints  # each row's place in its source, from 1
    unit: str  # what those count
    flaws: dict[int, str]  # why a row cannot be trusted
    shifted: dict[int, dict[str, str]]  # a row that has too many cells, read from its end
    short: list[int]  # rows with too few cells


class _KeepingHeader(Header):
    """Keeps a row of the wrong length, since its item must not be recommended."""

    def rows(self, numbered: list[tuple[int, list[str]]]) -> Rows:
        width = len(self.names)
        numbered = [(line, cells) for line, cells in numbered if line > self.line and "".join(cells).strip()]
        rows = super().rows([(line, cells[:width]) for line, cells in numbered])
        by_line = dict(numbered)
        whole = [by_line[line] for line in rows.lines.tolist()]
        long = [cells if "".join(cells[width:]).strip() else None for cells in whole]
        remarks = {
            _FLAW: pa.array(
                [cells and f"{len(cells)} cells where {width} are expected" for cells in long], pa.string()
            ),
            _SHIFTED: pa.array([cells and cells[-width:] for cells in long], pa.list_(pa.string())),
            _SHORT: pa.array([len(cells) < width or None for cells in whole], pa.bool_()),
        }
        return Rows(_with_columns(rows.table, remarks), rows.lines)


def read_raw(source: CatalogueSource, options: CatalogueOptions) -> RawCatalogue:
    if not isinstance(source, str | os.PathLike | Remote):
        import pandas as pd

        if not isinstance(source, pd.DataFrame):
            raise UserError(f"A catalogue is a path or a pandas DataFrame, not {source!r:.60}.")
        frame = InMemory("The catalogue", lambda: source, LogOptions())
        return _joined(frame.name, "row", frame.batches())
    path = locate(source)
    with reading(path):
        if not path.is_file():
            raise UserError(f"The catalogue {path} is not a file.")
        return _joined(str(path), *_open(path, options))


def _open(path: Location, options: CatalogueOptions) -> tuple[str, Iterable[Rows]]:
    """What the rows' numbers count, and the rows."""
    file = text_file(path, options.catalogue_encoding, _ENCODING_OPTION)
    recognise = partial(_recognised_header, options=options)
    match format_of(file, _ENCODING_OPTION):
        case "parquet":
            return "row", Parquet(path, LogOptions()).batches()
        case "json":
            return "record", _json_rows(Json.open(file, LogOptions()))
        case "excel":
            heads = sheet_heads(path, recognise)
            headers = {sheet: _header(head, str(path), options) for sheet, head in heads.items()}
            main = max(headers.values(), key=lambda header: len(named(_ALL_NAMES, header.names)), default=None)
            sheets = [Sheet(path, sheet, own) for sheet, own in headers.items() if main and own.names == main.names]
            return "row", (rows for sheet in sheets for rows in sheet.batches())
    head = file.head(HEAD_LINES)
    if (start := "\n".join(head).lstrip()).startswith("<"):
        encoding = options.catalogue_encoding or declared_encoding(start)
        return "item", _xml_rows(text_file(path, encoding, "The encoding"))
    is_one_column = bool(named(USUAL["id"], head[:1])) and not re.search(r"[,;|\t]", head[0] + "".join(head[1:3]))
    delimiter, grid = choose_delimiter(
        head, options.catalogue_delimiter or ("\t" if is_one_column else None), recognise
    )
    header = _KeepingHeader(column_names(grid[0]), 1) if is_one_column else _header(grid, str(path), options)
    return "line", Delimited(file, delimiter, header).batches()


def _recognised_header(head: Grid, options: CatalogueOptions) -> Header | None:
    """The first of the rows with the most known names."""
    wanted = [column for _, column in options.catalogue_columns if not column.isdecimal()]

    def known_names(cells: list[str]) -> int:
        filled = [cell for cell in cells[:MAX_COLUMNS] if cell.strip()]
        if len(filled) < 2:
            return 0
        return len(named(_ALL_NAMES, filled)) + sum(bool(spelled_like(name, filled)) for name in wanted)

    counts = list(map(known_names, head))
    if not any(counts):
        return None
    row = counts.index(max(counts))
    return Header(column_names(head[row]), row + 1)


def _header(head: Grid, name: str, options: CatalogueOptions) -> Header:
    header = _recognised_header(head, options) or find_header(head, LogOptions())
    header.check_width(name)
    if not header.line and not options.catalogue_columns and any(map(any, head)):
        raise UserError(
            f"{name} has no header with a known name, such as id, sku or title. Add one, or give columns by name or "
            "position: --catalogue-columns id=1,title=2,available=3."
        )
    return _KeepingHeader(header.names, header.line)


def _xml_rows(file: TextFile) -> Iterator[Rows]:
    items, count = read_items(file), 0
    while records := list(islice(items, _XML_BATCH_ITEMS)):
        yield _rows_of(records, count + 1 + np.arange(len(records)))
        count += len(records)


def _json_rows(reader: Json) -> Iterator[Rows]:
    for rows in reader.batches():
        yield _rows_of(list(map(json_record, rows.table[RECORD].to_pylist())), rows.lines)


def _rows_of(records: list[Record], lines: Ints) -> Rows:
    names = dict.fromkeys(name for record in records for name in record.cells)
    Header(tuple(names), 0).check_width("The catalogue")
    columns = {name: pa.array([record.cells.get(name) for record in records]) for name in names}
    return Rows(pa.table(columns | {_FLAW: pa.array([record.flaw for record in records], pa.string())}), lines)


def _joined(name: str, unit: str, batches: Iterable[Rows]) -> RawCatalogue:
    tables = [
        _compact(_a_row_a_variant(_with_columns(rows.table, {_LINE: rows.lines})))
        for rows in batches
        if len(rows.lines)
    ]
    if not tables:
        raise UserError(f"{name} has no rows.")
    table = pa.concat_tables(_of_one_type(tables), promote_options="default")
    names = [column for column in table.column_names if column not in (_LINE, _FLAW, _SHIFTED, _SHORT)]

    def remarks(column: str) -> dict:
        if column not in table.column_names:
            return {}
        rows = np.flatnonzero(table[column].is_valid())
        return dict(zip(rows.tolist(), table[column].take(rows).to_pylist(), strict=True))

    shifted = {row: dict(zip(names, cells, strict=True)) for row, cells in remarks(_SHIFTED).items()}
    lines = table[_LINE].to_numpy()
    return RawCatalogue(name, table.select(names), lines, unit, remarks(_FLAW), shifted, list(remarks(_SHORT)))


def _with_columns(table: pa.Table, columns: dict) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def _a_row_a_variant(table: pa.Table) -> pa.Table:
    """Also gives nested fields columns of their own."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    kind = table[VARIANTS].type if VARIANTS in table.column_names else pa.null()
    if not (is_list(kind) and pa.types.is_struct(kind.value_type)):
        return table
    variants = as_array(table[VARIANTS])
    counts = pc.list_value_length(variants).fill_null(0).to_numpy()
    products = np.repeat(np.arange(len(table)), np.maximum(counts, 1))
    has_variant = counts[products] > 0
    flat = pc.list_flatten(variants).take(pa.array(np.cumsum(has_variant) - 1, mask=~has_variant))
    own = {f"variant {part.name}": column for part, column in zip(flat.type, flat.flatten(), strict=True)}
    return _with_columns(table.drop_columns(VARIANTS).take(products), own)


def _compact(table: pa.Table) -> pa.Table:
    """Descriptions and empty columns are most of an export."""
    descriptions = named(USUAL["description"], table.column_names)
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_string(column.type) and not pc.max(pc.binary_length(column)).as_py():
            columns[name] = pa.nulls(len(table))
        elif name in descriptions and holds_text(column.type):
            columns[name] = description_of(column)
    return _with_columns(table, columns)


def _of_one_type(tables: list[pa.Table]) -> list[pa.Table]:
    """A column whose type differs between batches becomes text."""
    kinds: dict[str, set[pa.DataType]] = {}
    for column in (column for table in tables for column in table.schema if column.type != pa.null()):
        kinds.setdefault(column.name, set()).add(column.type)
    mixed = {name for name, found in kinds.items() if len(found) > 1}

    def as_text_columns(table: pa.Table) -> pa.Table:
        own = [name for name in table.column_names if name in mixed]
        texts = {name: text_of(table[name]) for name in own if holds_text(table[name].type)}
        return _with_columns(table, dict.fromkeys(own, pa.nulls(len(table))) | texts)

    return list(map(as_text_columns, tables))
