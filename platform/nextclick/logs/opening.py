"""Settling how each of a log's sources is read, from its first rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePath

import pyarrow as pa

from nextclick.errors import UserError
from nextclick.logs.cells import as_ids, as_text, may_be_written_as_floats
from nextclick.logs.columns.choice import NoSuchColumn
from nextclick.logs.columns.items import NoItemColumn
from nextclick.logs.columns.roles import choose_layout
from nextclick.logs.columns.sample import Sample
from nextclick.logs.event_types import EventTypes
from nextclick.logs.events import ID_ROLES, Part, narrowed
from nextclick.logs.fields import read_paths
from nextclick.logs.files import reading
from nextclick.logs.formats.json_text import fault_in
from nextclick.logs.formats.records import RECORD, Json
from nextclick.logs.formats.rows import SAMPLE_ROWS, BadRow, Reader
from nextclick.logs.kinds import kind_of
from nextclick.logs.layout import Layout
from nextclick.logs.names import ROLES
from nextclick.logs.options import NO_COLUMN, LogOptions
from nextclick.logs.times import TimeReader
from nextclick_models.clicks import Kind

EXPORT_MARK = b"nextclick.export"  # a key of the metadata of the file that `nextclick export` writes
_SAMPLES_TO_FIND_ITEMS = 20
_SAMPLE_BYTES = 1 << 20  # of JSON, which is slow to explore


def first_rows(reader: Reader) -> Iterator[pa.Table]:
    """The start of each batch. An empty file has none."""
    bad: list[BadRow] = []
    has_rows = False
    for rows in reader.batches():
        table = rows.table[:SAMPLE_ROWS]
        if isinstance(reader, Json) and len(table):
            table = table[: max(1, len(table) * _SAMPLE_BYTES // table.nbytes)]
            if all(fault_in(text.as_py()) for text in table[RECORD]):
                bad.append(BadRow(int(rows.lines[0]), str(fault_in(table[RECORD][0].as_py()))))
                break
        if len(table):
            has_rows = True
            yield table
        else:
            bad = bad or rows.bad
    if bad and not has_rows:
        raise UserError(f"{reader.name} has no row that can be read. Line {bad[0].line}: {bad[0].reason}.")


def open_parts(readers: Sequence[Reader], options: LogOptions) -> list[Part]:
    """Among several files, a column option holds for those that have such a column."""
    parts: list[Part] = []
    misses: dict[str, list[NoSuchColumn]] = {}
    for reader in readers:
        own = options
        while True:
            try:
                with reading(reader.name):
                    parts += _open(reader, own, parts[-1:], is_alone=len(readers) == 1)
                break
            except NoSuchColumn as error:
                misses.setdefault(error.role, []).append(error)
                own = own.model_copy(update={f"{error.role}_column": None})
            except UserError:
                if own is options:
                    raise
                raise next(errors[-1] for role, errors in misses.items() if _was_dropped(role, own, options)) from None
    for role, errors in misses.items():
        if all(_was_dropped(role, part.options, options) for part in parts):
            raise errors[0]
    return parts


def _was_dropped(role: str, own: LogOptions, options: LogOptions) -> bool:
    return getattr(own, f"{role}_column") != getattr(options, f"{role}_column")


def _open(reader: Reader, options: LogOptions, previous: list[Part], is_alone: bool) -> list[Part]:
    """The source's part, if it has rows."""
    for part in previous:
        if part.layout.vendor and part.options == options and type(part.reader) is type(reader):
            with suppress(UserError):
                table = next(first_rows(narrowed(reader, part.layout)), None)
                if table is not None and (alike := _like(part, reader, table)):
                    return [alike]
    error = None
    for _, table in zip(range(_SAMPLES_TO_FIND_ITEMS), first_rows(reader), strict=False):
        is_export = EXPORT_MARK in (table.schema.metadata or {})
        own = _for_export(options) if is_export and not is_alone else options
        sample = Sample(table, isinstance(reader, Json), options.missing_ids)
        try:
            layout = choose_layout(reader.name, sample, own)
        except NoItemColumn as missing:
            error = error or missing
            if sample.is_json:
                continue
            raise
        if not is_alone and own.event_column is None:
            layout = _with_kind_of_file(layout, reader.name)
        cells = {field.path: values.array for field, values in sample.values.items()}
        return [_part(reader, layout, cells, own, is_export)]
    if error:
        raise error
    return []


def _with_kind_of_file(layout: Layout, path: str) -> Layout:
    """A warehouse keeps a table for each type, and then only its name tells impressions.csv from views.csv."""
    name = PurePath(path).name.partition(".")[0]
    kind = kind_of(name)
    if (
        kind is None
        or kind in (Kind.VIEW, layout.kind)
        or layout.roles.keys() & {"event", "label", "impression", "order"}
    ):
        return layout
    return replace(layout, kind=kind, shown={**layout.shown, "kind": f"{kind.name.lower()}, by the file's name"})


def _for_export(options: LogOptions) -> LogOptions:
    """Column options are meant for the shop's own files, except those that leave out users or all order."""
    kept = {"user", "time"} | ({"session"} if options.time_column == NO_COLUMN else set())
    columns = {f"{role}_column": role in kept for role in ROLES}
    return options.model_copy(
        update={name: None for name, stays in columns.items() if not (stays and getattr(options, name) == NO_COLUMN)}
    )


def _like(previous: Part, reader: Reader, table: pa.Table) -> Part | None:
    """A vendor's nested files are slow to explore, so one that fills the last one's fields is read in the same way."""
    layout = previous.layout
    if "event" not in layout.roles or all(len(field.path) == 1 for field in layout.roles["item"]):
        return None
    found = read_paths(table, layout.paths, layout.keeps_spelling)
    cells = {path: values.array for path, values in found.items()}
    for role in {"item", "session", "visitor", "time", "event"} & layout.roles.keys():
        if all(cells[field.path].null_count == len(cells[field.path]) for field in layout.roles[role]):
            return None
    return _part(reader, layout, cells, previous.options, is_export=False)


def _part(reader: Reader, layout: Layout, cells: dict, options: LogOptions, is_export: bool) -> Part:
    first = {role: cells[fields[0].path] for role, fields in layout.roles.items() if fields[0].path in cells}
    times = TimeReader.of(reader.name, first["time"], options) if "time" in first else None
    ids = {role: as_ids(first[role], options.missing_ids) for role in ID_ROLES if role in first}
    float_ids = frozenset(role for role in ids if may_be_written_as_floats(ids[role]))
    type_columns = (as_text(cells[field.path]) for field in layout.roles.get("event", ()))
    seen = [name for column in type_columns for name in column.unique().drop_null().to_pylist()]
    types = EventTypes.of(options, layout.vendor.kinds if layout.vendor else {}, seen, is_export)
    lacks_date_order = bool(times and times.needs_date_order(first["time"]))
    return Part(reader, layout, times, types, float_ids, options, lacks_date_order, is_export)
