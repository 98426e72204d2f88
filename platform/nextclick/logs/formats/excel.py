"""Spreadsheets."""

import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from python_calamine import CalamineWorkbook

from nextclick.errors import UserError
from nextclick.logs.formats.dialect import Grid
from nextclick.logs.formats.header import HEAD_LINES, Header, find_header, recognised_header
from nextclick.logs.formats.rows import Reader, Rows, cell_text
from nextclick.logs.formats.text import CHUNK_BYTES, decompressed
from nextclick.logs.options import LogOptions
from nextclick.storage.files import on_disk
from nextclick.storage.paths import Location

MAX_EMPTY_CELLS = 30_000_000  # a sheet is held in memory as a rectangle, from A1 to its farthest cell

_CELL_ADDRESS = re.compile(rb'<c r="([A-Z]+)(\d+)"')
_FILLED_COLUMN_AFTER_Z = re.compile(rb'<c r="([A-Z]{2,3})\d+"[^<>/]*>')


@dataclass(frozen=True)
class Sheet:
    path: Location
    sheet: str
    header: Header

    @property
    def name(self) -> str:
        return f"{self.path} [{self.sheet}]"

    @property
    def form(self) -> str:
        return f"a spreadsheet, {self.header}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        with on_disk(self.path) as file, CalamineWorkbook.from_path(file) as book:
            grid = _grid(book, self.sheet)
        yield self.header.rows(list(enumerate(grid, 1)))


def open_sheets(path: Location, options: LogOptions) -> list[Reader]:
    heads = sheet_heads(path, partial(recognised_header, options=options))
    return [Sheet(path, sheet, find_header(head, options)) for sheet, head in heads.items()]


def sheet_heads(path: Location, recognise: Callable[[Grid], Header | None]) -> dict[str, Grid]:
    """The first rows of every sheet with a known header, since a long table fills several; or else of the first."""
    with on_disk(path) as file:
        if zipfile.is_zipfile(file):
            _check_size(file, str(path))
        with CalamineWorkbook.from_path(file) as book:
            heads = {sheet: head for sheet in book.sheet_names if (head := _grid(book, sheet, HEAD_LINES))}
    return {sheet: head for sheet, head in heads.items() if recognise(head)} or dict(list(heads.items())[:1])


def _check_size(file: Path, name: str) -> None:
    """Calamine unpacks a sheet whole, and ends the process where memory runs out."""
    with file.open("rb") as stored, zipfile.ZipFile(stored) as archive:
        for member in archive.infolist():
            with archive.open(member) as part:
                rows = columns = cells = 0
                for piece in decompressed(part, stored, name, CHUNK_BYTES):
                    cells += piece.count(b"</c>")
                    columns = max(columns, *map(_column_number, {b"A", *_FILLED_COLUMN_AFTER_Z.findall(piece)}))
                    if last := _CELL_ADDRESS.match(piece, piece.rfind(b"<c ", 0, piece.rfind(b"</c>") + 1)):
                        rows = max(rows, int(last[2]))
            if rows * columns - cells > MAX_EMPTY_CELLS:
                raise UserError(
                    f"{name} has a sheet of {rows:,} rows by {columns:,} columns, with more than {MAX_EMPTY_CELLS:,} "
                    "empty cells, which is the limit. Delete what lies far from the table, or save it as CSV."
                )


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)


def _grid(book: CalamineWorkbook, sheet: str, rows: int | None = None) -> Grid:
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=rows)
    return [[cell_text(value) for value in row] for row in cells]
