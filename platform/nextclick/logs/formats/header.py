"""Finding the column names in a grid of cells, under any title."""

import re
from collections import Counter
from dataclasses import dataclass

from nextclick.errors import UserError
from nextclick.logs.formats.rows import BadRow, Rows
from nextclick.logs.names import named_by_options, roles_among
from nextclick.logs.options import LogOptions

HEAD_LINES = 200
MAX_COLUMNS = 5_000

_COMPARED_ROWS = 10


@dataclass(frozen=True)
class Header:
    names: tuple[str, ...]  # "1", "2", ... where the file has none
    line: int  # 0 where the file has none

    def __str__(self) -> str:
        return f"header on line {self.line}" if self.line else "no header"

    def check_width(self, source: str) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise UserError(f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit.")

    def rows(self, numbered: list[tuple[int, list[str]]]) -> Rows:
        """Skips the title and empty rows. A short row is taken to end in empty cells, as spreadsheets write it."""
        width = len(self.names)
        rows, lines, bad = [], [], []
        for line, cells in numbered:
            if line <= self.line or not "".join(cells).strip():
                continue
            if len(cells) != width:
                if "".join(cells[width:]).strip():
                    bad.append(BadRow(line, f"{len(cells)} cells where {width} are expected"))
                    continue
                cells = (cells + [""] * width)[:width]
            rows.append(cells)
            lines.append(line)
        return Rows.of_cells(self.names, rows, lines, bad)


def recognised_header(head: list[list[str]], options: LogOptions) -> Header | None:
    """The first row that names an item column and a session or user column."""
    if options.header is False:
        return None
    for line, cells in enumerate(head, 1):
        roles = roles_among(cells[:MAX_COLUMNS], options)
        if "item" in roles and roles & {"session", "user"}:
            return Header(column_names(cells), line)
    return None


def find_header(head: list[list[str]], options: LogOptions) -> Header:
    if header := recognised_header(head, options):
        return header
    filled = [(line, cells) for line, cells in enumerate(head, 1) if any(map(str.strip, cells))]
    if not filled:
        return Header(("1",), 0)
    width = Counter(len(cells) for _, cells in reversed(filled)).most_common(1)[0][0]
    wide = [(line, cells) for line, cells in filled if len(cells) == width and _filled(cells) > 1] or filled
    (line, first), *others = wide
    first = first[: MAX_COLUMNS + 1]
    if options.header or (options.header is None and _reads_as_names(first, [cells for _, cells in others], options)):
        return Header(column_names(first), line)
    return Header(tuple(str(position + 1) for position in range(width)), 0)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _reads_as_names(first: list[str], others: list[list[str]], options: LogOptions) -> bool:
    """Names seldom hold a digit and hardly ever start with one. Ids and times mostly do."""
    if named_by_options(first, options):
        return True
    if _matches(r"^\s*\d", first):
        return False
    if roles_among(first, options) & {"item", "session", "user", "time"}:
        return True
    digit = r"^\s*\d" if _matches(r"\d", first) else r"\d"
    return bool(others) and all(_matches(digit, cells) for cells in others[:_COMPARED_ROWS])


def _matches(pattern: str, cells: list[str]) -> bool:
    return any(re.search(pattern, cell) for cell in cells)


def column_names(cells: list[str]) -> tuple[str, ...]:
    """Each is distinct, and none is empty."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells, 1):
        name = cell.strip() or str(position)
        names[f"{name} ({position})" if name in names else name] = None
    return tuple(names)
