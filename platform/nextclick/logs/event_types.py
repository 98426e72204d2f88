"""What becomes of the events of each type in one source."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import NO_TEXT, Mask, as_text
from nextclick.logs.kinds import is_skipped, is_wrapper, kind_of, needs_item, type_spelling
from nextclick.logs.options import LogOptions
from nextclick_models.clicks import CLICK_KINDS, Kind
from nextclick_models.sessions import Ints

SKIPPED, UNSELECTED, REJECTED = -1, -2, -3  # beside the numbers of the kinds
_CODES = {kind.name.lower(): int(kind) for kind in Kind} | {"skip": SKIPPED}


class Meaning(NamedTuple):
    code: int
    is_known: bool
    needs_item: bool


@dataclass(frozen=True)
class EventTypes:
    own: Mapping[str, int]  # the codes of the shop's and the vendor's names
    selected_names: frozenset[str]  # by --events
    selected_kinds: frozenset[int]

    @classmethod
    def of(
        cls, options: LogOptions, of_vendor: Mapping[str, str], seen: Collection[str], is_own_export: bool
    ) -> "EventTypes":
        """A name in --events that the source does not spell stands for its kind."""
        pairs = [*of_vendor.items(), *(pair.rsplit("=", 1) for pair in options.event_kinds)]
        own = {type_spelling(name): _CODES[kind.strip().lower()] for name, kind in pairs}
        names = frozenset(map(type_spelling, options.events))
        unseen = names - set(map(type_spelling, seen))
        kinds = [own.get(name, kind_of(name)) for name in unseen if name in _CODES or is_own_export]
        return cls(own, names, frozenset(kind for kind in kinds if kind is not None))

    def knows(self, name: str) -> bool:
        return type_spelling(name) in self.selected_names or self.meaning(name).is_known

    def meaning(self, name: str) -> Meaning:
        spelling = type_spelling(name)
        known = self.own.get(spelling, SKIPPED if is_skipped(name) else kind_of(name))
        code = Kind.VIEW if known is None else known
        if spelling in self.selected_names or code in self.selected_kinds:
            code = code if code in CLICK_KINDS else Kind.VIEW
        elif self.selected_names:
            code = UNSELECTED
        return Meaning(code, known is not None, needs_item(name))


class TypeColumn:
    """The event types of a batch, each looked up once. A row with no type is a view, and needs an item."""

    def __init__(self, columns: Sequence[pa.Array], types: EventTypes) -> None:
        encoded = _most_telling([as_text(column) for column in columns], types).dictionary_encode()
        self.names: list[str] = encoded.dictionary.to_pylist()
        self.rows: Ints = encoded.indices.fill_null(len(self.names)).to_numpy()
        meanings = [*map(types.meaning, self.names), Meaning(Kind.VIEW, is_known=True, needs_item=True)]
        codes, is_known, needs = zip(*meanings, strict=True)
        self.codes = np.array(codes, np.int8)[self.rows]
        self.is_known: Mask = np.array(is_known)[self.rows]
        self.needs_item: Mask = np.array(needs)[self.rows]
        self.is_missing: Mask = self.rows == len(self.names)

    def count(self, among: Mask | slice = slice(None)) -> Counter[str]:
        counts = np.bincount(self.rows[among], minlength=len(self.names)).tolist()
        return +Counter(dict(zip(self.names, counts, strict=False)))


def _most_telling(columns: list[pa.Array], types: EventTypes) -> pa.Array:
    """Each row's first known type, or else its first that says more than "track" or "unstruct"."""
    if len(columns) == 1:
        return columns[0]
    known: list[pa.Array] = []
    unknown: list[pa.Array] = []
    for column in columns:
        names = [name for name in column.unique().drop_null().to_pylist() if not is_wrapper(name)]
        sure = {name for name in names if types.knows(name)}
        for found, kept in (known, sure), (unknown, set(names) - sure):
            if kept:
                found.append(pc.if_else(pc.is_in(column, pa.array(kept, pa.string())), column, NO_TEXT))
    return pc.coalesce(*known, *unknown, *columns)
