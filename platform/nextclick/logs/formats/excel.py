"""Spreadsheets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from python_calamine import CalamineWorkbook

from nextclick.logs.formats.header import HEAD_LINES, Header, find_header, recognised_header
from nextclick.logs.formats.rows import Reader, Rows, cell_text
from nextclick.logs.options import LogOptions
from nextclick.storage.files import on_disk
from nextclick.storage.paths import Location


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
    """Every sheet with a log's header, since a long log fills several. Failing that, the first that is not empty."""
    with on_disk(path) as file, CalamineWorkbook.from_path(file) as book:
        heads = {sheet: head for sheet in book.sheet_names if (head := _grid(book, sheet, HEAD_LINES))}
    logs = [sheet for sheet, head in heads.items() if recognised_header(head, options)] or list(heads)[:1]
    return [Sheet(path, sheet, find_header(heads[sheet], options)) for sheet in logs]


def _grid(book: CalamineWorkbook, sheet: str, rows: int | None = None) -> list[list[str]]:
    cells = book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False, nrows=rows)
    return [[cell_text(value) for value in row] for row in cells]
