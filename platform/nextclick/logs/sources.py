"""Opening a log: its files, their columns and the form of their times. Only the first rows are read."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from nextclick.errors import UserError
from nextclick.logs.cells import Column
from nextclick.logs.events import Part
from nextclick.logs.fields import read_paths
from nextclick.logs.files import find_files, open_file, reading
from nextclick.logs.formats.rows import Reader
from nextclick.logs.formats.tables import InMemory
from nextclick.logs.opening import first_rows, open_parts
from nextclick.logs.options import DEFAULT_GAP, LogOptions
from nextclick.logs.times import settle_date_order
from nextclick.storage.paths import Location, PathLike, Remote

if TYPE_CHECKING:
    import pandas as pd
    import ray.data

type Source = PathLike | Sequence[PathLike] | pd.DataFrame | ray.data.Dataset


@dataclass(frozen=True)
class Log:
    name: str
    parts: list[Part]  # in file order
    options: LogOptions

    @property
    def has_times(self) -> bool:
        return self.parts[0].times is not None

    @property
    def roles(self) -> set[str]:
        """Those that any of its sources has a column for."""
        return {role for part in self.parts for role in part.columns}


def check_source(source: Source, options: LogOptions) -> set[str]:
    """The roles that have a column, or the UserError that reading would begin with. A Ray Dataset is not looked at."""
    return set() if is_instance(source, "ray.data", "Dataset") else open_log(source, options).roles


def lacks_header(source: Source, options: LogOptions) -> bool:
    if is_instance(source, "ray.data", "Dataset"):
        return False
    reader = _readers(source, options)[1][0]
    with reading(reader.name):
        sample = next(first_rows(reader), None)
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
    parts = open_parts(readers, options)
    if not parts:
        raise UserError(f"{name} has no rows.")
    own = [part for part in parts if not part.is_export] or parts
    _check_options(own, options)
    if not any(part.times for part in own):  # an export is in the order of arrival
        parts = [part.without_times() for part in parts]
    by_presence = {part.times is not None: part.reader.name for part in parts}
    if len(by_presence) > 1:
        raise UserError(
            f"{by_presence[True]} has a time column and {by_presence[False]} has none. "
            "Add --time-column with its name there, or --time-column none to use file order in all."
        )
    if any(part.lacks_date_order for part in parts):
        order = settle_date_order(name, _written_times(parts))
        parts = [replace(part, times=part.times and replace(part.times, date_order=order)) for part in parts]
    columns = tuple(dict.fromkeys(column for part in parts for column in part.own_columns))
    return Log(name, [replace(part, log_columns=columns) for part in parts], options)


def _check_options(parts: list[Part], options: LogOptions) -> None:
    first = parts[0]
    for option, is_given in ("--events", options.events), ("--event-kinds", options.event_kinds):
        if is_given and not any("event" in part.columns for part in parts):
            raise UserError(f"{first.reader.name}: {option} needs a column of event types. Add --event-column.")
    if options.session_gap == DEFAULT_GAP:
        return
    if all("session" in part.columns for part in parts):
        raise UserError(
            f"{first.reader.name}: --session-gap has no effect while sessions come from {first.columns['session']!r}. "
            "Add --session-column none to cut each user's clicks by the gap, or name that column as --user-column."
        )
    if not any(part.times for part in parts):
        raise UserError(f"{first.reader.name}: --session-gap needs times. Add --time-column.")


def _written_times(parts: list[Part]) -> Iterator[Column]:
    for part in parts:
        if part.times and part.times.form == "written":
            path = part.layout.roles["time"][0].path
            with reading(part.reader.name):
                yield from (read_paths(rows.table, [path])[path].array for rows in part.batches())
