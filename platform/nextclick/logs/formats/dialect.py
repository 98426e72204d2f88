"""Which delimiter a text file uses, and how its lines split into cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

from nextclick.logs.formats.header import Header

# A later one is likelier to occur inside the cells of a file that uses an earlier one.
DELIMITERS = {"\t": "tabs", "::": "double colons", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

QUOTED_TEXT = '(?>[^"]*(?:""[^"]*)*)'  # what stands between a cell's quotes

Grid = list[list[str]]

_HTML_ENTITY = re.compile(r"&#?\w+;")
_NEARLY_ALL = 0.8


def delimiter_name(delimiter: str) -> str:
    return DELIMITERS.get(delimiter, repr(delimiter))


def split_line(line: str, delimiter: str) -> list[str]:
    """A quote that does not enclose a whole cell is part of its text."""
    if '"' not in line:
        return line.split() if delimiter == " " else line.split(delimiter)
    cells = _cell_pattern(delimiter).findall((line.strip() if delimiter == " " else line) + delimiter)
    return [plain or quoted.replace('""', '"') for quoted, plain in cells]


@cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    gap = " +" if delimiter == " " else re.escape(delimiter)
    return re.compile(f'(?: *"({QUOTED_TEXT})" *|(.*?)){gap}')


def choose_delimiter(
    lines: Sequence[str], given: str | None, recognise: Callable[[Grid], Header | None]
) -> tuple[str, Grid]:
    """The delimiter and the cells of the lines. A known header or most lines decide, so no single bad row can."""
    grids = {one: [split_line(line, one) for line in lines] for one in ([given] if given else DELIMITERS)}
    for delimiter, grid in grids.items():
        if header := recognise(grid):
            below = [cells for cells in grid[header.line :] if any(cells)]
            if not below or any(len(cells) > 1 for cells in below):  # or it is a title with such words in it
                return delimiter, grid
    delimiter = given or _vote([_HTML_ENTITY.sub("&", line) for line in lines if line.strip()])
    return delimiter, grids[delimiter]


def _vote(lines: Sequence[str]) -> str:
    """Each test narrows the candidates, unless none passes it."""
    widths = {delimiter: [len(split_line(line, delimiter)) for line in lines] for delimiter in DELIMITERS}
    counts = {delimiter: Counter(width for width in own if width > 1) for delimiter, own in widths.items()}
    most_split = max(count.total() for count in counts.values())
    if not most_split:
        return ","
    candidates = [delimiter for delimiter, count in counts.items() if 2 * count.total() >= most_split]

    def narrow(passes: Callable[[str], bool]) -> None:
        candidates[:] = list(filter(passes, candidates)) or candidates

    narrow(lambda delimiter: delimiter != " ")
    usual_width = {delimiter: counts[delimiter].most_common(1)[0][0] for delimiter in candidates}
    regular_lines = {delimiter: counts[delimiter][usual_width[delimiter]] for delimiter in candidates}
    narrow(lambda delimiter: regular_lines[delimiter] >= _NEARLY_ALL * max(regular_lines.values()))
    headers = [widths[delimiter].index(usual_width[delimiter]) for delimiter in candidates]
    narrow(lambda delimiter: all(widths[delimiter][line] > 1 for line in headers))
    narrow(lambda delimiter: delimiter == "\t")
    return max(candidates, key=lambda delimiter: usual_width[delimiter])
