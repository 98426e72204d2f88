"""CSV, TSV and their kin. Arrow parses a chunk whose rows are all well formed, and any other is mended line by line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from nextclick.logs.formats.dialect import QUOTED_TEXT, choose_delimiter, delimiter_name, split_line
from nextclick.logs.formats.header import HEAD_LINES, Header, find_header, recognised_header
from nextclick.logs.formats.rows import Reader, Rows
from nextclick.logs.formats.session_lines import SessionLines, are_sessions, start_with_users
from nextclick.logs.formats.text import TextFile
from nextclick.logs.options import LogOptions

MAX_ROW_CHARACTERS = 1_000_000  # of a row of several lines; a quote that stays open for longer is a stray one

_LINES_BACK = 1000  # how far the start of an unfinished row is sought
_UNIT_SEPARATOR = "\x1f"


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
        return f"text separated by {delimiter_name(self.delimiter)}, {self.header}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        rest, rest_line = "", 0  # a row whose quoted cell may go on in the next chunk
        for line, text in self.file.chunks():
            if (above := self.header.line + 1 - line) > 0:
                line, text = line + above, "".join(text.split("\n", above)[above:])
            if rest:
                line, text = rest_line, rest + text
            elif not text or text.isspace():
                continue
            end = _end_of_paired_quotes(text)
            rows = self._well_formed(text[:end], line, columns)
            if rows is None:
                rows, end = self._mended(text, line, is_last=False)
            yield rows
            if rest := text[end:]:
                rest_line = line + text.count("\n", 0, end)
        if rest:
            yield self._mended(rest, rest_line, is_last=True)[0]

    def _well_formed(self, text: str, first_line: int, columns: Sequence[str] | None) -> Rows | None:
        """None unless every row is full and rightly quoted. Arrow would let a stray quote swallow lines unnoticed."""
        delimiter, has_quotes = self.delimiter, '"' in text
        if len(delimiter) > 1:  # Arrow takes one character
            if has_quotes or _UNIT_SEPARATOR in text:
                return None
            delimiter, text = _UNIT_SEPARATOR, text.replace(delimiter, _UNIT_SEPARATOR)
        whole, gap = pa.scalar(text), f"\\x{ord(delimiter):02x}"

        def matches(pattern: str) -> bool:
            return pc.match_substring_regex(whole, pattern).as_py()

        def all_cells(quoted: str) -> str:
            return f'^(({quoted}|[^"\n{gap}]*| *[^" \n{gap}][^\n{gap}]*)[\n{gap}])*$'

        if not has_quotes or matches(all_cells('"([^"\n]|"")*"')):
            has_empty_row = matches(f'(^|\n)[ \t"{gap}]*\n')
            table = None if has_empty_row else self._parsed(whole, delimiter, columns)
            return None if table is None else Rows(table, first_line + np.arange(len(table)))
        table = self._parsed(whole, delimiter, None) if matches(all_cells('"([^"]|"")*"')) else None
        return None if table is None else self._rows_over_lines(table, text.split("\n"), first_line)

    def _parsed(self, text: pa.Scalar, delimiter: str, columns: Sequence[str] | None) -> pa.Table | None:
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(text.as_buffer()),
                pyarrow.csv.ReadOptions(column_names=self.header.names, use_threads=False, block_size=1 << 30),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(self.header.names, pa.string()), include_columns=columns
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _rows_over_lines(self, table: pa.Table, lines: list[str], first_line: int) -> Rows | None:
        """Numbers rows that have line breaks in their cells. None where such a row is really several."""
        joined = pc.binary_join_element_wise(*table.columns, "")
        heights = 1 + pc.count_substring(joined, "\n").to_numpy().astype(np.int64)
        starts = np.cumsum(heights) - heights
        spans = zip(starts[heights > 1].tolist(), heights[heights > 1].tolist(), strict=True)
        if any(self._are_rows(lines[start : start + height]) for start, height in spans):
            return None
        filled = pc.match_substring_regex(joined, r"\S").to_numpy()
        return Rows(table.filter(filled), first_line + starts[filled])

    def _mended(self, text: str, first_line: int, is_last: bool) -> tuple[Rows, int]:
        """The rows, and where in the text they end."""
        width, gap = len(self.header.names), re.escape(self.delimiter)
        cell = f'(?> *"{QUOTED_TEXT}" *|(?! *").*?(?={gap}|\\n))'
        full_row = re.compile(f"(?:{cell}{gap}){{{width - 1}}}{cell}(?:{gap})*\n")
        unfinished_row = re.compile(f'(?:{cell}{gap}){{0,{width - 1}}} *"{QUOTED_TEXT}\\Z')
        lines = text.split("\n")[:-1]
        rows: list[tuple[int, list[str]]] = []
        position = start = 0
        while position < len(lines):
            content = lines[position]
            cells = split_line(content, self.delimiter)
            if '"' in content:
                row = full_row.match(text, start)
                may_go_on = not (row or is_last) and len(text) - start < MAX_ROW_CHARACTERS
                if may_go_on and unfinished_row.match(text, start):
                    break
                if row and len(row[0]) > len(content) + 1 and not self._are_rows(row[0].split("\n")[:-1]):
                    content = row[0].removesuffix("\n")
                    cells = split_line(content, self.delimiter)
                elif len(cells) < width == content.count(self.delimiter) + 1:  # two stray quotes joined cells
                    cells = content.split(self.delimiter)
            rows.append((first_line + position, cells))
            position += content.count("\n") + 1
            start += len(content) + 1
        return self.header.rows(rows), start

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that two quotes enclose are rows of their own, and not the prose of one cell."""
        width, first = len(self.header.names), lines[0].rpartition('"')[0]
        if any(line.count(self.delimiter) < width - 1 for line in lines[:2]):
            return False
        spaced = self.delimiter + " "
        full = [len(split_line(line, self.delimiter)) == width for line in lines]
        is_prose = spaced not in first and 2 * sum(spaced in line for line in lines[1:]) >= len(lines)
        return full[0] and 2 * sum(full) > len(lines) and not (is_prose and self.delimiter in ",;")


def _end_of_paired_quotes(text: str) -> int:
    """The end of the text, or of an earlier line where the last seems to be inside a quoted cell."""
    end = len(text)
    quotes = text.count('"') if '"' in text else 0
    for _ in range(_LINES_BACK):
        if quotes % 2 == 0:
            return end
        start = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', start, end), start
    return len(text)


def open_delimited(file: TextFile, options: LogOptions) -> Reader:
    delimiter, grid = choose_delimiter(
        file.head(HEAD_LINES), options.delimiter, partial(recognised_header, options=options)
    )
    if options.format == "sessions":
        return SessionLines(file, delimiter, starts_with_user=False)
    header = find_header(grid, options)
    if not (options.format or options.item_column or header.line) and are_sessions(grid):
        return SessionLines(file, delimiter, start_with_users(grid))
    header.check_width(str(file.path))
    return Delimited(file, delimiter, header)
