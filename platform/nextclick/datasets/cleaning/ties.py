"""The order of clicks with equal times, which is the file's unless the file shows that it means nothing."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.edits import clicks_of, places_of, reordered, times_of
from nextclick.datasets.hashing import hash_text, hash_together
from nextclick.logs.cells import as_mask
from nextclick.logs.sessionise import owners
from nextclick_models.sessions import Bools, Ints

_NEWEST_FIRST_SHARE = 0.9
_MIN_TIED_PAIRS = 30  # fewer may well be in order by chance
_SORTED_SHARE = 0.8  # of the pairs; honest ties have about a half
_SORTINGS = ("text, rising", "text, falling", "numbers, rising", "numbers, falling")


def time_steps(events: pa.Table) -> Counter[str]:
    """How often time goes forward and back from one row to the next: in all, and between rows of one owner."""
    steps, owner = np.diff(events["time"].to_numpy()), owners(events)
    forward, back, own = steps > 0, steps < 0, as_mask(pc.equal(owner[1:], owner[:-1]))
    counts = {"forward": forward, "back": back, "own forward": forward & own, "own back": back & own}
    return Counter({name: np.count_nonzero(marked) for name, marked in counts.items()})


def is_newest_first(steps: Counter[str]) -> bool:
    """A file may be sorted by user first, so one owner's rows are the better witness."""
    forward, back = steps["own forward"], steps["own back"]
    if not forward + back:
        forward, back = steps["forward"], steps["back"]
    return back > 0 and steps["back"] > 1 and back >= _NEWEST_FIRST_SHARE * (forward + back)


def count_orders(sessions: pa.Table) -> Counter[str]:
    """The pairs of tied neighbours on different items, and how many of them each way of sorting explains."""
    second, orders = _tied_pairs(clicks_of(sessions), _is_tied(sessions))
    return Counter({"pairs": len(second)} | {name: np.count_nonzero(fits) for name, fits in orders.items()})


def sorting_of(orders: Counter[str]) -> str | None:
    best = max(_SORTINGS, key=orders.__getitem__)
    return best if orders["pairs"] >= _MIN_TIED_PAIRS and orders[best] >= _SORTED_SHARE * orders["pairs"] else None


def shuffled(sorting: str, sessions: pa.Table) -> pa.Table:
    """Shuffles each tie that is sorted, by a hash of its time and items. One item's clicks keep their order."""
    items, is_tied = clicks_of(sessions), _is_tied(sessions)
    second, orders = _tied_pairs(items, is_tied)
    tie, starts = np.cumsum(~is_tied) - 1, np.flatnonzero(~is_tied)
    pairs, fitting = (np.bincount(tie[rows], minlength=len(starts)) for rows in (second, second[orders[sorting]]))
    item_hashes = hash_text(items)
    draws = hash_together(np.add.reduceat(item_hashes, starts)[tie], times_of(sessions), item_hashes)
    draws[(fitting < _SORTED_SHARE * pairs)[tie]] = 0
    return reordered(sessions, np.lexsort((draws, tie)))


def _is_tied(sessions: pa.Table) -> Bools:
    """With the session's click before it."""
    return np.r_[False, np.diff(times_of(sessions)) == 0] & (places_of(sessions)[0] > 0)


def _tied_pairs(items: pa.Array, is_tied: Bools) -> tuple[Ints, dict[str, Bools]]:
    """Each pair's second click, and which pairs fit each sorting. Shorter ids come first among numbers."""
    second = np.flatnonzero(is_tied)
    second = second[as_mask(pc.not_equal(items.take(second - 1), items.take(second)))]
    before, after = items.take(second - 1), items.take(second)
    as_text = as_mask(pc.less(before, after))
    growth = pc.subtract(pc.binary_length(after), pc.binary_length(before)).to_numpy()
    as_numbers = np.where(growth == 0, as_text, growth > 0)
    return second, dict(zip(_SORTINGS, (as_text, ~as_text, as_numbers, ~as_numbers), strict=True))
