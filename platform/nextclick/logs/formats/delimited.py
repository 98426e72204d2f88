"""CSV, TSV and their kin, and a session of items a line."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nextclick.logs.formats.header import HEAD_LINES, Header, find_header, recognised_header
from nextclick.logs.formats.rows import Reader, Rows
from nextclick.logs.formats.text import TextFile
from nextclick.logs.options import LogOptions

# A later one is likelier to occur inside the cells of a file that uses an earlier one.
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
LONGEST_CELL_LINES = 100


@dataclass(frozen=True)
class Delimited:
    file: TextFile
    delimiter: str
    header: Header

    @property
    def name(self) -> str:
        return str(self.file.path)

    @property
    def form(self) -> str:
        return f"text separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}, {self.header}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        for line, text in self.file.chunks():
            if (above := self.header.line + 1 - line) > 0:
                line, text = line + above, "".join(text.split("\n", above)[above:])
            table = self._regular(text, columns)
            if table is None:
                yield self.header.rows(list(self._irregular(text, line)))
            else:
                yield Rows(table, line + np.arange(len(table)))

    def _regular(self, text: str, columns: Sequence[str] | None) -> pa.Table | None:
        """The rows, if every line is one full row. Arrow would let a stray quote swallow lines unnoticed."""
        gap = f"\\x{ord(self.delimiter):02x}"
        whole = pa.scalar(text)
        if pc.match_substring_regex(whole, f'(^|\n)[ \t"{gap}]*\n').as_py():
            return None
        well_quoted = f'^(("([^"\n]|"")*"|[^"\n{gap}]*)[\n{gap}])*$'
        if '"' in text and not pc.match_substring_regex(whole, well_quoted).as_py():
            return None
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(whole.as_buffer()),
                pyarrow.csv.ReadOptions(column_names=self.header.names, use_threads=False, block_size=1 << 30),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.header.names, pa.string()), include_columns=columns
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _irregular(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        lines = text.split("\n")[:-1]
        position, width = 0, len(self.header.names)
        while position < len(lines):
            cells, taken = split_line(lines[position], self.delimiter), 1
            if lines[position].count('"') % 2:
                cells, taken = self._row_over_lines(lines[position : position + LONGEST_CELL_LINES]) or (cells, 1)
            elif len(cells) < width == lines[position].count(self.delimiter) + 1:  # two stray quotes joined cells
                cells = lines[position].split(self.delimiter)
            yield first_line + position, cells
            position += taken

    def _row_over_lines(self, lines: list[str]) -> tuple[list[str], int] | None:
        """A row with line breaks in a quoted cell, and its line count. None where the quote is merely stray."""
        width = len(self.header.names)
        if all(len(split_line(line, self.delimiter)) == width for line in lines[:2]):
            return None
        reader = csv.reader((line + "\n" for line in lines), delimiter=self.delimiter, strict=True)
        with suppress(csv.Error):
            if len(cells := next(reader)) == width:
                return cells, reader.line_num
        return None


@dataclass(frozen=True)
class SessionLines:
    file: TextFile
    delimiter: str

    @property
    def name(self) -> str:
        return str(self.file.path)

    @property
    def form(self) -> str:
        return f"a session a line, its items separated by {DELIMITERS.get(self.delimiter, repr(self.delimiter))}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        for first_line, text in self.file.chunks():
            rows, lines = [], []
            for line, content in enumerate(text.split("\n"), first_line):
                items = [item for item in split_line(content, self.delimiter) if item.strip()]
                rows += [[f"{self.name}:{line}", item] for item in items]
                lines += [line] * len(items)
            yield Rows.of_cells(("session", "item"), rows, lines, [])


def split_line(line: str, delimiter: str) -> list[str]:
    if '"' not in line:
        return line.split() if delimiter == " " else line.split(delimiter)
    closed = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', line)
    for spelling in line, closed:
        with suppress(csv.Error):
            return next(csv.reader([spelling], delimiter=delimiter, skipinitialspace=True, strict=True))
    return line.split(delimiter)


def open_delimited(file: TextFile, options: LogOptions) -> Reader:
    """The delimiter is chosen by the header or by most lines, so no single bad row can change it."""
    lines = file.head(HEAD_LINES)
    candidates = [options.delimiter] if options.delimiter else DELIMITERS
    grids = {delimiter: [split_line(line, delimiter) for line in lines] for delimiter in candidates}
    for delimiter, grid in grids.items():
        if options.format != "sessions" and (header := recognised_header(grid, options)):
            return Delimited(file, delimiter, header)
    split = {delimiter: sum(len(cells) > 1 for cells in grid) for delimiter, grid in grids.items()}
    delimiter = next(delimiter for delimiter in grids if 2 * split[delimiter] >= max(split.values()))
    header = find_header(grids[delimiter], options)
    undescribed = not (options.format or options.item_column or header.line)
    if options.format == "sessions" or (undescribed and _are_sessions(grids[delimiter])):
        return SessionLines(file, delimiter)
    return Delimited(file, delimiter, header)


def _are_sessions(grid: list[list[str]]) -> bool:
    """Lines of many different lengths, with no time of day in them."""
    widths = Counter(len(cells) for cells in grid if any(cells))
    ragged = len(widths) > 1 and max(widths.values()) < 0.8 * widths.total()
    return ragged and not any(re.search(r"\d:\d\d", cell) for cells in grid for cell in cells)
