"""Opening a log: its files, their columns and the form of their times. Only the first rows are read."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias, Union

import pyarrow as pa

from nextclick.errors import UserError
from nextclick.logs.cells import Column, as_ids, may_be_written_as_floats
from nextclick.logs.columns import choose_columns
from nextclick.logs.events import ID_ROLES, Part
from nextclick.logs.files import find_files, open_file, reading
from nextclick.logs.formats.rows import BadRow, Reader
from nextclick.logs.formats.tables import InMemory
from nextclick.logs.options import LogOptions
from nextclick.logs.times import TimeReader, settle_date_order
from nextclick.storage.paths import Location, PathLike, Remote

if TYPE_CHECKING:
    import pandas as pd
    import ray.data

Source: TypeAlias = Union[PathLike, Sequence[PathLike], "pd.DataFrame", "ray.data.Dataset"]

SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Log:
    name: str
    parts: list[Part]  # in file order
    options: LogOptions

    @property
    def has_times(self) -> bool:
        return self.parts[0].times is not None


def check_source(source: Source, options: LogOptions) -> set[str]:
    """The roles that have a column, or the UserError that reading would begin with. A Ray Dataset is not looked at."""
    return set() if is_instance(source, "ray.data", "Dataset") else set(open_log(source, options).parts[0].columns)


def lacks_header(source: Source, options: LogOptions) -> bool:
    if is_instance(source, "ray.data", "Dataset"):
        return False
    reader = _readers(source, options)[1][0]
    with reading(reader.name):
        sample = _sample(reader)
    return sample is not None and all(name.isdecimal() for name in sample.column_names)


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` without the cost of importing the class."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def open_log(source: Source, options: LogOptions) -> Log:
    return log_of(*_readers(source, options), options)


def files_of(source: Source) -> list[Location]:
    return [] if is_instance(source, "pandas", "DataFrame") else find_files(_paths(source))


def _readers(source: Source, options: LogOptions) -> tuple[str, Sequence[Reader]]:
    if is_instance(source, "pandas", "DataFrame"):
        return "The DataFrame", [InMemory("The DataFrame", lambda: source, options)]
    paths = _paths(source)
    readers = [opened for file in find_files(paths) for opened in open_file(file, options)]
    return str(paths[0]) if len(paths) == 1 else "The log", readers


def _paths(source: Source) -> Sequence[PathLike]:
    paths: Sequence = source if isinstance(source, list | tuple) else [source]
    if not (paths and all(isinstance(path, str | os.PathLike | Remote) for path in paths)):
        raise UserError(f"A log is a path, a list of paths, a pandas DataFrame or a Ray Dataset, not {source!r:.60}.")
    return paths


def log_of(name: str, readers: Sequence[Reader], options: LogOptions) -> Log:
    parts: list[Part] = []
    lacks_date_order = False
    for reader in readers:
        with reading(reader.name):
            if (sample := _sample(reader)) is not None:
                parts.append(part := _part(reader, sample, options))
                lacks_date_order |= bool(part.times and part.times.needs_date_order(sample[part.columns["time"]]))
    if not parts:
        raise UserError(f"{name} has no rows.")
    for role in "session", "time":
        by_presence = {role in part.columns: part.reader.name for part in parts}
        if len(by_presence) > 1:
            raise UserError(f"{by_presence[True]} has a {role} column and {by_presence[False]} has none.")
    if lacks_date_order:
        order = settle_date_order(name, _written_times(parts))
        parts = [replace(part, times=part.times and replace(part.times, date_order=order)) for part in parts]
    return Log(name, parts, options)


def _sample(reader: Reader) -> pa.Table | None:
    """The first rows, or None from an empty file."""
    bad: list[BadRow] = []
    for rows in reader.batches():
        if len(rows.lines):
            return rows.table[:SAMPLE_ROWS]
        bad = bad or rows.bad
    if bad:
        raise UserError(f"{reader.name} has no row that can be read. Line {bad[0].line}: {bad[0].reason}.")
    return None


def _part(reader: Reader, sample: pa.Table, options: LogOptions) -> Part:
    columns = choose_columns(reader.name, sample, options)
    times = TimeReader.of(reader.name, sample[columns["time"]], options) if "time" in columns else None
    ids = {role: as_ids(sample[columns[role]], options.missing_ids) for role in ID_ROLES if role in columns}
    float_ids = frozenset(role for role in ids if may_be_written_as_floats(ids[role]))
    return Part(reader, columns, times, float_ids, options)


def _written_times(parts: list[Part]) -> Iterator[Column]:
    for part in parts:
        if part.times and part.times.form == "written":
            with reading(part.reader.name):
                yield from (part.cells(rows, "time") for rows in part.reader.batches([part.columns["time"]]))
