"""Text with a session of items on each line."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from nextclick.logs.formats.dialect import Grid, delimiter_name, split_line
from nextclick.logs.formats.rows import Rows
from nextclick.logs.formats.text import TextFile

_REGULAR_SHARE = 0.8  # of a table's lines have the same number of cells
_NO_COINCIDENCE = 0.01


@dataclass(frozen=True)
class SessionLines:
    file: TextFile
    delimiter: str
    starts_with_user: bool

    @property
    def name(self) -> str:
        return str(self.file.path)

    @property
    def form(self) -> str:
        user = "its user and then " if self.starts_with_user else ""
        return f"a session a line, {user}its items separated by {delimiter_name(self.delimiter)}"

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        names = ("session", "user", "item") if self.starts_with_user else ("session", "item")
        for first_line, text in self.file.chunks():
            rows, lines = [], []
            for line, content in enumerate(text.split("\n"), first_line):
                items = [item for item in split_line(content, self.delimiter) if item.strip()]
                owner = [f"{self.name}:{line}"]
                if self.starts_with_user and items:
                    owner.append(items.pop(0))
                rows += [[*owner, item] for item in items]
                lines += [line] * len(items)
            yield Rows.of_cells(names, rows, lines, [])


def are_sessions(grid: Grid) -> bool:
    """Lines of many different lengths, with no time of day in them."""
    widths = Counter(len(cells) for cells in grid if any(cells))
    ragged = len(widths) > 1 and max(widths.values()) < _REGULAR_SHARE * widths.total()
    return ragged and not any(re.search(r"\d:\d\d", cell) for cells in grid for cell in cells)


def start_with_users(grid: Grid) -> bool:
    """Whether each line starts with an id that is nowhere else, where items recur too often for that to be chance."""
    lines = [cells for cells in grid if any(cells)]
    counts = Counter(cell for cells in lines for cell in cells)
    items = [cell for cells in lines for cell in cells[1:]]
    chance_of_being_single = (1 + sum(counts[item] == 1 for item in items)) / (1 + len(items))
    return all(counts[cells[0]] == 1 for cells in lines) and chance_of_being_single ** len(lines) < _NO_COINCIDENCE
