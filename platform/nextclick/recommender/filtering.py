"""Ranking a batch in which each prefix has filters of its own."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextclick.recommender.scoring import rank
from nextclick_models.contract import Model
from nextclick_models.sessions import Bools, Floats, Ints, Prefixes

_SHALLOW = 100  # lists down to here cost little more than short ones


class Filter(NamedTuple):
    k: int
    banned: set[int]
    among: Ints | None  # sorted and distinct


def rank_filtered(
    model: Model, prefixes: Prefixes, filters: Sequence[Filter], available: Bools | None
) -> list[tuple[Ints, Floats]]:
    """Each prefix's best k of the items that qualify. Most are found in one shallow ranking of the whole batch."""
    found: dict[int, tuple[Ints, Floats]] = {}

    def fill(rows: list[int], depth: int, among: Ints | None) -> None:
        ranking = rank(model, prefixes if len(rows) == len(prefixes) else prefixes[np.array(rows)], depth, among)
        exhausted = depth >= (model.item_count if among is None else len(among))
        for row, items, scores in zip(rows, *ranking, strict=True):
            k, banned, _ = filters[row]
            if available is not None:
                items, scores = items[kept := available[items]], scores[kept]
            if banned:
                items, scores = items[allowed := [item not in banned for item in items.tolist()]], scores[allowed]
            if len(items) >= k or exhausted:
                found[row] = items[:k], scores[:k]

    def deepest(rows: list[int]) -> int:
        return max(filters[row].k + len(filters[row].banned) for row in rows)

    if rows := [row for row, own in enumerate(filters) if own.among is None and own.k <= _SHALLOW]:
        fill(rows, min(deepest(rows), _SHALLOW) if available is None else _SHALLOW, None)
    by_candidates: dict[int, list[int]] = {}
    for row, own in enumerate(filters):
        if row not in found:
            by_candidates.setdefault(id(own.among), []).append(row)
    for rows in by_candidates.values():
        among = filters[rows[0]].among
        if available is not None:
            among = np.flatnonzero(available) if among is None else among[available[among]]
        fill(rows, deepest(rows), among)
    return [found[row] for row in range(len(filters))]
