"""Ragged sessions and their prefixes, in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from nextclick_models.clicks import Clicks
from nextclick_models.pairs import pack_pairs, unpack_pairs

Ints = NDArray[np.int64]
Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]
Arrays = dict[str, NDArray]  # a batch or a summary, in the form that travels between processes

UNKNOWN = -1  # an item or user outside the vocabulary, or no user at all


def offsets_of(lengths: Ints) -> Ints:
    """Where each run starts when runs of these lengths lie end to end, then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def spread(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Every position in the ranges [start, start + length), and the range that each belongs to."""
    owner = np.arange(len(lengths)).repeat(lengths)
    return np.arange(len(owner)) + (starts - offsets_of(lengths)[:-1])[owner], owner


@dataclass(frozen=True)
class Prefixes:
    """What a model is asked about. Prefix i is `clicks[starts[i]:ends[i]]`; prefixes share `clicks`."""

    clicks: Clicks
    starts: Ints
    ends: Ints
    users: Ints

    @classmethod
    def of(cls, sessions: Sequence[Sequence[int]], users: Sequence[int] | None = None) -> "Prefixes":
        offsets = offsets_of(np.fromiter(map(len, sessions), np.int64, len(sessions)))
        items = np.fromiter(chain.from_iterable(sessions), np.int64, offsets[-1])
        owners = np.full(len(sessions), UNKNOWN) if users is None else np.array(users, np.int64)
        return cls(Clicks({"item": items}), offsets[:-1], offsets[1:], owners)

    @classmethod
    def join(cls, parts: Sequence["Prefixes"]) -> "Prefixes":
        shifts = offsets_of(np.array([len(part.clicks) for part in parts]))[:-1]
        return cls(
            Clicks.join([part.clicks for part in parts]),
            np.concatenate([part.starts + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.ends + shift for part, shift in zip(parts, shifts, strict=True)]),
            np.concatenate([part.users for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice | NDArray) -> "Prefixes":
        return Prefixes(self.clicks, self.starts[rows], self.ends[rows], self.users[rows])

    @property
    def items(self) -> Ints:
        return self.clicks.items

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def latest(self, clicks: int) -> "Prefixes":
        return Prefixes(self.clicks, np.maximum(self.starts, self.ends - clicks), self.ends, self.users)

    def positions(self) -> tuple[Ints, Ints]:
        """The rows of `clicks` of all prefixes end to end, and the prefix that each belongs to."""
        return spread(self.starts, self.lengths)

    def flat_items(self) -> tuple[Ints, Ints]:
        """The items of all prefixes end to end, and the prefix that each belongs to."""
        positions, owner = self.positions()
        return self.items[positions], owner


@dataclass(frozen=True)
class Sessions:
    """Whole sessions, oldest first. Session i is `clicks[offsets[i]:offsets[i + 1]]`."""

    clicks: Clicks
    offsets: Ints
    users: Ints
    clock: NDArray[np.float64]  # when each ended: in seconds, or its place in the log where that has no times
    earlier: Bools | None = None  # the clicks that a model has counted already, and that are here as context

    @classmethod
    def of(cls, sessions: Sequence[Sequence[int]], users: Sequence[int] | None = None, start: float = 0) -> "Sessions":
        whole = Prefixes.of(sessions, users)
        return cls(whole.clicks, offsets_of(whole.lengths), whole.users, start + np.arange(len(sessions), dtype=float))

    @classmethod
    def join(cls, parts: Sequence["Sessions"]) -> "Sessions":
        fields = zip(*((part.lengths, part.users, part.clock, part.fresh) for part in parts), strict=True)
        lengths, users, clock, fresh = map(np.concatenate, fields)
        return cls(Clicks.join([part.clicks for part in parts]), offsets_of(lengths), users, clock, ~fresh)

    def __len__(self) -> int:
        return len(self.users)

    @property
    def items(self) -> Ints:
        return self.clicks.items

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def fresh(self) -> Bools:
        return np.ones(len(self.items), bool) if self.earlier is None else ~self.earlier

    @property
    def example_counts(self) -> Ints:
        return self.per_session(self.fresh) - self.fresh[self.offsets[:-1]]

    def per_session(self, marked: Bools) -> Ints:
        """How many of each session's clicks are marked."""
        return np.diff(offsets_of(marked.astype(np.int64))[self.offsets])

    def __getitem__(self, rows: NDArray) -> "Sessions":
        lengths = self.lengths[rows]
        positions, _ = spread(self.offsets[:-1][rows], lengths)
        earlier = None if self.earlier is None else self.earlier[positions]
        return Sessions(self.clicks[positions], offsets_of(lengths), self.users[rows], self.clock[rows], earlier)

    def whole(self) -> Prefixes:
        return Prefixes(self.clicks, self.offsets[:-1], self.offsets[1:], self.users)

    def distinct_items(self) -> tuple[Ints, Ints]:
        """Each pair of a session and one of its items, once, unless an earlier click has made it."""
        every = pack_pairs(np.arange(len(self)).repeat(self.lengths), self.items)
        return unpack_pairs(np.setdiff1d(every, every[~self.fresh]))

    def translate(self, items: Ints, users: Ints) -> "Sessions":
        """The same sessions in another vocabulary, given each id's number there, or UNKNOWN."""
        clicks = self.clicks.with_columns(item=items[self.items])
        return replace(self, clicks=clicks, users=np.append(users, UNKNOWN)[self.users])

    def examples(self) -> tuple[Prefixes, Ints]:
        """Each fresh click after a session's first as a target, with the known items before it as its prefix."""
        targets, session = spread(self.offsets[:-1] + 1, self.lengths - 1)
        if self.earlier is not None:
            fresh = ~self.earlier[targets]
            targets, session = targets[fresh], session[fresh]
        known = self.items != UNKNOWN
        known_before = offsets_of(known.astype(np.int64))
        starts = known_before[self.offsets[session]]
        clicks = self.clicks if known.all() else self.clicks[known]
        return Prefixes(clicks, starts, known_before[targets], self.users[session]), self.items[targets]
