"""Whether a column's cells are lists of ids, and what separates them."""

import re

import pyarrow as pa

from nextclick.logs.cells import share_matching
from nextclick.logs.names import plain

_IN_BRACKETS = r"(?s)^(\[.*\]|\{.*\}|\(.*,.*\))$"
_OF_SEVERAL = r"(s|list|seq|sequence|history)$"
_OF_SEVERAL_IDS = r"(ids|skus|list|seq|sequence|history)$"
_PROBED_CELLS = 2000


def list_separator(name: str, cells: pa.Array) -> str | None:
    """An id may itself hold a comma or a space, so without brackets the name or the parts must show a list."""
    cells = cells.drop_null()[:_PROBED_CELLS]
    if not share_matching(cells, r"[\[|;, ]"):
        return None
    has_commas = share_matching(cells, ",") > 0
    is_quoted, is_bracketed = share_matching(cells, r"""^\[\s*["']""") > 0, share_matching(cells, _IN_BRACKETS) > 0.5
    if is_quoted or (is_bracketed and (has_commas or share_matching(cells, r"^\[") > 0)):  # {...} alone is a GUID
        return "," if has_commas else " "
    is_plural, texts = re.search(_OF_SEVERAL, plain(name)), cells.to_pylist()
    for separator in "|;, ":
        lists = [[part.strip() for part in text.split(separator) if part.strip()] for text in texts]
        if all(len(parts) < 2 for parts in lists):
            continue
        may_be_words = separator == " " and not all(re.search(r"\d", part) for parts in lists for part in parts)
        if is_plural and (not may_be_words or re.search(_OF_SEVERAL_IDS, plain(name))):
            return separator
        if (is_plural or not may_be_words) and _parts_are_alike(lists):
            return separator
    return None


def _parts_are_alike(lists: list[list[str]]) -> bool:
    """A list's elements occur in any place. The parts of an id such as shirt|red do not."""
    first = {parts[0] for parts in lists if parts}
    later = [part for parts in lists for part in parts[1:]]
    several = sum(len(parts) > 1 for parts in lists)
    varies = len({len(parts) for parts in lists}) > 1
    return varies and several > len(lists) / 10 and sum(part in first for part in later) >= len(later) / 2
