"""The ranker's features. Training, evaluation and serving all get them from `describe`."""

from enum import IntEnum, auto
from typing import cast

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nextclick_models.graphs.items import CHANNELS, FORWARD, LATER, TOGETHER
from nextclick_models.sessions import Floats, Ints
from nextclick_models.two_stage.item_features import ITEM_FEATURES
from nextclick_models.two_stage.retrieval import (
    HISTORY_DECAY,
    LINKED_ITEMS,
    SESSION_DECAY,
    Index,
    Pool,
    dot,
    known_history,
    new_pool,
    pool_room,
    retrieve,
    slot_of,
)

_COMPARED_ITEMS = 6  # latest distinct items whose vectors each candidate is compared with
_SECOND_HOPS = 12
_EDGE_FEATURES = CHANNELS + 1  # an edge's weights, then its co-occurrence cosine


class Column(IntEnum):
    """Where each feature, or run of features, starts."""

    FIRST_SCORE = 0  # stage one's boosted score, less the head's best
    QUERY_SCORE = auto()
    PLACE = auto()
    LENGTH = auto()
    SPREAD = auto()  # how much of the head's probability lies beyond its best

    LAST_COSINE = auto()
    PREVIOUS_COSINE = auto()
    BEST_COSINE = auto()
    MEAN_COSINE = auto()
    COHERENCE = auto()  # of the last two distinct items

    IS_LAST = auto()
    IS_PREVIOUS = auto()
    IS_FIRST = auto()
    FRESHNESS = auto()  # 1 / clicks since the candidate was last clicked
    DECAYED_COUNT = auto()
    COUNT = auto()
    FOLLOWED_LAST = auto()  # earlier in this session, it came right after the item that is now last
    DISTINCT = auto()
    LAST_COUNT = auto()
    LAST_REPEATED = auto()
    STUTTERS = auto()  # clicks of this session that repeat the one before
    RETURNS = auto()  # and those that go back to the one before that
    FIRST_AGE = auto()  # clicks since the candidate's first

    LAST_EDGE = cast(int, auto())
    PREVIOUS_EDGE = LAST_EDGE + _EDGE_FEATURES
    SESSION_EDGE = PREVIOUS_EDGE + _EDGE_FEATURES
    LINKS = SESSION_EDGE + _EDGE_FEATURES
    PLAIN_LINK = auto()  # co-occurrence cosine with the session, without decay
    FROM_SESSION = auto()  # the share of a session item's sessions that have the candidate, decayed
    TO_SESSION = auto()  # the share of the candidate's sessions that have a session item, decayed
    FORWARD_SHARE = auto()
    SECOND_HOP = auto()  # co-occurrence cosine with the best other candidates

    ITEM = cast(int, auto())
    LAST_ITEM = ITEM + ITEM_FEATURES

    HISTORY_COUNT = LAST_ITEM + ITEM_FEATURES
    HISTORY_COSINE = auto()
    HISTORY_LENGTH = auto()
    END = auto()


FEATURES = int(Column.END)
GROUPS = {
    "similarity": slice(Column.LAST_COSINE, Column.IS_LAST),
    "repeats": slice(Column.IS_LAST, Column.LAST_EDGE),
    "graphs": slice(Column.LAST_EDGE, Column.ITEM),
    "items": slice(Column.ITEM, Column.HISTORY_COUNT),
    "user": slice(Column.HISTORY_COUNT, Column.END),
}


@njit(cache=True, nogil=True)
def describe(
    index: Index, items: Ints, starts: Ints, ends: Ints, users: Ints, queries: Floats, heads: Ints, features: Floats
) -> None:
    """Fill `heads` [prefixes, head] with each prefix's candidates, and `features` [prefixes, head, FEATURES]."""
    longest, most_neighbours, offsets = 0, 0, index.graph.offsets
    for row in range(len(starts)):
        longest = max(longest, ends[row] - starts[row])
        for item in items[starts[row] : ends[row]]:
            most_neighbours = max(most_neighbours, offsets[item + 1] - offsets[item])
    pool = new_pool(pool_room(index, longest, most_neighbours))
    places = np.full(len(pool.items) + 1, -1, np.int64)  # of each entry in the head; the last is for no entry
    session, weights = np.empty(longest, np.int32), np.empty(longest, np.float32)
    entries, scores = np.empty(heads.shape[1], np.int64), np.empty(heads.shape[1], np.float32)

    for row in range(len(starts)):
        clicks, history, head, out = (
            items[starts[row] : ends[row]],
            known_history(index, users[row]),
            heads[row],
            features[row],
        )
        distinct = _distinct(clicks, session, weights)
        retrieve(index, pool, session[:distinct], weights, history, queries[row], entries, scores)
        out.fill(0)
        spread = np.log(np.exp(scores - scores[0]).sum())
        for place, entry in enumerate(entries):
            head[place], places[entry] = pool.items[entry], place
            out[place, Column.FIRST_SCORE.value] = scores[place] - scores[0]
            out[place, Column.PLACE.value] = np.sqrt(np.float32(place))
            out[place, Column.SPREAD.value] = spread
        _describe_items(index, head, session[:distinct], queries[row], out)
        _describe_repeats(pool, places, clicks, distinct, out)
        _describe_second_hop(index, pool, places, entries, distinct, out)
        _describe_edges(index, pool, places, session[:distinct], weights, out)
        _describe_history(index, pool, places, head, history, out)
        for entry in entries:
            places[entry] = -1


@njit(cache=True, nogil=True)
def _distinct(clicks: Ints, session: NDArray[np.int32], weights: Floats) -> int:
    """Write down the distinct items, latest first, with their decayed counts."""
    distinct, weight = 0, 1.0
    for position in range(len(clicks) - 1, -1, -1):
        place = 0
        while place < distinct and session[place] != clicks[position]:
            place += 1
        if place == distinct:
            session[place], weights[place] = clicks[position], 0
            distinct += 1
        weights[place] += weight
        weight *= SESSION_DECAY
    return distinct


@njit(cache=True, nogil=True, fastmath=True)
def _describe_items(index: Index, head: Ints, session: NDArray[np.int32], query: Floats, out: Floats) -> None:
    vectors, of_item, compared = index.vectors, index.item_features, min(len(session), _COMPARED_ITEMS)
    coherence = dot(vectors, session[min(1, compared - 1)], vectors[session[0]])
    for place, item in enumerate(head):
        out[place, Column.QUERY_SCORE.value] = dot(vectors, item, query)
        out[place, Column.COHERENCE.value] = coherence
        for column in range(ITEM_FEATURES):
            out[place, Column.ITEM.value + column] = of_item[item, column]
            out[place, Column.LAST_ITEM.value + column] = of_item[session[0], column]
    for age in range(compared):
        clicked = vectors[session[age]]
        for place, item in enumerate(head):
            cosine = dot(vectors, item, clicked)
            if age < 2:
                out[place, Column.LAST_COSINE.value + age] = cosine
            if item != session[age]:
                out[place, Column.BEST_COSINE.value] = max(out[place, Column.BEST_COSINE.value], cosine)
            out[place, Column.MEAN_COSINE.value] += cosine / compared


@njit(cache=True, nogil=True)
def _describe_repeats(pool: Pool, places: Ints, clicks: Ints, distinct: int, out: Floats) -> None:
    slots, entries, last_count, stutters, returns = pool.slots, pool.items, 0, 0, 0
    for position, item in enumerate(clicks):
        last_count += item == clicks[-1]
        if position > 0 and item == clicks[position - 1]:
            stutters += 1
        elif position > 1 and item == clicks[position - 2]:
            returns += 1
        place, age = places[slots[slot_of(slots, entries, item)]], len(clicks) - 1 - position
        if place >= 0:
            if age < 2:
                out[place, Column.IS_LAST.value + age] = 1
            if position == 0:
                out[place, Column.IS_FIRST.value] = 1
            elif clicks[position - 1] == clicks[-1]:
                out[place, Column.FOLLOWED_LAST.value] = 1
            if out[place, Column.COUNT.value] == 0:
                out[place, Column.FIRST_AGE.value] = np.log1p(age)
            out[place, Column.FRESHNESS.value] = 1 / (1 + age)
            out[place, Column.DECAYED_COUNT.value] += SESSION_DECAY**age
            out[place, Column.COUNT.value] = np.log1p(np.exp(out[place, Column.COUNT.value]))
    length, variety, again = np.log(len(clicks)), np.log(distinct), np.log(last_count)
    for place in range(len(out)):
        out[place, Column.LENGTH.value] = length
        out[place, Column.DISTINCT.value] = variety
        out[place, Column.LAST_COUNT.value] = again
        out[place, Column.STUTTERS.value] = np.sqrt(stutters)
        out[place, Column.RETURNS.value] = np.sqrt(returns)
        out[place, Column.LAST_REPEATED.value] = len(clicks) > 1 and clicks[-1] == clicks[-2]


@njit(cache=True, nogil=True, fastmath=True)
def _describe_second_hop(index: Index, pool: Pool, places: Ints, head: Ints, distinct: int, out: Floats) -> None:
    offsets, neighbours, edge_weights = index.graph
    slots, entries, inverse_root_sessions, hops = pool.slots, pool.items, index.inverse_root_sessions, 0
    for entry in head:
        if entry < distinct or hops == _SECOND_HOPS:  # the pool's first entries are the session's own items
            continue
        item, hops = entries[entry], hops + 1
        scale = 30 * inverse_root_sessions[item] / np.sqrt(hops)
        for edge in range(offsets[item], offsets[item + 1]):
            place = places[slots[slot_of(slots, entries, neighbours[edge])]]
            if place >= 0 and neighbours[edge] != item:
                link = edge_weights[edge, TOGETHER] * inverse_root_sessions[neighbours[edge]]
                out[place, Column.SECOND_HOP.value] += scale * link


@njit(cache=True, nogil=True, fastmath=True)
def _describe_edges(
    index: Index, pool: Pool, places: Ints, session: NDArray[np.int32], weights: Floats, out: Floats
) -> None:
    offsets, neighbours, edge_weights = index.graph
    slots, entries, inverse_root_sessions = pool.slots, pool.items, index.inverse_root_sessions
    for age, item in enumerate(session[:LINKED_ITEMS]):
        for edge in range(offsets[item], offsets[item + 1]):
            place = places[slots[slot_of(slots, entries, neighbours[edge])]]
            if place < 0:
                continue
            cosine = (
                edge_weights[edge, TOGETHER] * inverse_root_sessions[item] * inverse_root_sessions[neighbours[edge]]
            )
            for channel in range(_EDGE_FEATURES):
                weight = edge_weights[edge, channel] if channel < CHANNELS else 30 * cosine
                out[place, Column.SESSION_EDGE.value + channel] += weights[age] * weight
                if age < 2:
                    out[place, Column.LAST_EDGE.value + age * _EDGE_FEATURES + channel] = weight
            out[place, Column.LINKS.value] += 1
            out[place, Column.PLAIN_LINK.value] += 30 * cosine
            share = 100 * weights[age] * inverse_root_sessions[item] ** 2
            out[place, Column.FROM_SESSION.value] += share * edge_weights[edge, TOGETHER]
            out[place, Column.FORWARD_SHARE.value] += share * (edge_weights[edge, FORWARD] + edge_weights[edge, LATER])
            out[place, Column.TO_SESSION.value] += (
                100 * weights[age] * edge_weights[edge, TOGETHER] * inverse_root_sessions[neighbours[edge]] ** 2
            )
    for place in range(len(out)):
        for column in range(Column.LAST_EDGE.value, Column.ITEM.value):
            if out[place, column] > 0:
                out[place, column] = np.log(np.float32(1) + out[place, column])


@njit(cache=True, nogil=True, fastmath=True)
def _describe_history(
    index: Index, pool: Pool, places: Ints, head: Ints, history: NDArray[np.int32], out: Floats
) -> None:
    if len(history) == 0:
        return
    vectors, slots, entries = index.vectors, pool.slots, pool.items
    taste = np.zeros(vectors.shape[1], np.float32)
    for age, item in enumerate(history):
        weight, place = np.float32(HISTORY_DECAY**age), places[slots[slot_of(slots, entries, item)]]
        for column in range(len(taste)):
            taste[column] += weight * vectors[item, column]
        if place >= 0:
            out[place, Column.HISTORY_COUNT.value] += weight
    length = np.sqrt(dot(taste.reshape(1, -1), 0, taste)) + 1e-9
    for place, item in enumerate(head):
        out[place, Column.HISTORY_COUNT.value] = np.sqrt(out[place, Column.HISTORY_COUNT.value])
        out[place, Column.HISTORY_COSINE.value] = dot(vectors, item, taste) / length
        out[place, Column.HISTORY_LENGTH.value] = np.log1p(len(history))
