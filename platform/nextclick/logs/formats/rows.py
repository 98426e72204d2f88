"""What every reader yields."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from nextclick_models.sessions import Ints

BATCH_ROWS = 1 << 17
SAMPLE_ROWS = 10_000
LARGEST_EXACT_FLOAT = 2**53


class BadRow(NamedTuple):
    line: int
    reason: str


@dataclass(frozen=True)
class Rows:
    table: pa.Table
    lines: Ints  # where each row is in its source, from 1
    bad: list[BadRow] = field(default_factory=list)

    @classmethod
    def of_cells(cls, names: Sequence[str], rows: list[list[str]], lines: list[int], bad: list[BadRow]) -> "Rows":
        """Each row has a cell for each name."""
        cells = pa.array(rows, pa.list_(pa.string())).flatten()
        columns = [cells[position :: len(names)] for position in range(len(names))]
        return cls(pa.table(columns, names=names), np.array(lines, np.int64), bad)


class Reader(Protocol):
    """A file or a table. It is small enough to send to a worker, which then reads it."""

    @property
    def name(self) -> str: ...

    @property
    def form(self) -> str:
        """How it is read, in words."""

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Rows]:
        """All rows, in order. A reader may leave out what is not in `columns`."""


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT:
        return str(int(value))
    return str(value)
