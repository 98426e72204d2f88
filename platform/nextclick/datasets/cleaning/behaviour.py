"""Telling a program's clicks from a shopper's, given all sessions of each actor. docs/sessions.md lists the rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.datasets.edits import clicks_of, lengths_of, places_of, times_of
from nextclick.logs.sessionise import SECOND, codes_of, starts_of_runs
from nextclick_models.clicks import Kind
from nextclick_models.pairs import pack_pairs, unpack_pairs
from nextclick_models.sessions import Bools, Ints, offsets_of, spread

MIN_CLICKS = 30  # fewer tell too little, and do little harm
MIN_VISITS = 12  # to show a schedule
MIN_ROUTE_CLICKS = 5  # that many sessions would not share by chance

_HOUR = 3600 * SECOND
_BREAK = 2 * _HOUR  # a longer pause ends a burst
_MIN_STEPS = 20
_FAST = 3 * SECOND
_FAST_SHARE = 0.9
_STEADY_TOLERANCE = 0.2
_STEADY_SHARE = 0.8
_MIN_PERIOD = 300 * SECOND
_LOOP_ROUNDS = 10
_TOO_MANY_REPEATS = 50  # of one transition
_BUYING_SHARE = 0.01
_MANY_VIEWS, _TOO_MANY_CLICKS = 300, 2000
_TIMES_A_LONG_SESSION = 20
_CROWD_VISITS, _CROWD_ITEMS = 20, 10
_CROWD_SPAN, _CROWD_SHARE_OF_LOG = 6 * _HOUR, 0.25  # a crowd is active for at least the shorter of these
_UNIFORM_SHARE = 0.9  # of an actor's sessions have one length
_RETURNS = 3  # clicks for each item
_NEARLY = 1.25  # a monitor's list may change a little


@dataclass(frozen=True)
class Norms:
    """What is usual in a log. Where times are made up or coarse, everyone is fast or steady."""

    fast_is_usual: bool
    steady_is_usual: bool
    long_session: int  # clicks
    span: int


def is_fast(pauses: Ints) -> Bools:
    return (pauses > 0) & (pauses <= _FAST)


def is_steady(pauses: Ints) -> Bools:
    """Nearly as long as the pause before it."""
    before = np.roll(pauses, 1)
    return (pauses > 0) & (np.abs(pauses - before) <= _STEADY_TOLERANCE * np.maximum(pauses, before))


def pauses_in(times: Ints, starts: Bools) -> Ints:
    """Before each time, or 0 where a run `starts`."""
    return np.where(starts, 0, np.diff(times, prepend=times[0]))


@dataclass(frozen=True)
class Behaviour:
    """Some sessions, each with the number of its actor. Numbers run from 0 without a gap."""

    sessions: pa.Table
    actor: Ints
    norms: Norms

    def in_automated_bursts(self) -> Bools:
        """The sessions that are part of such a burst, and all of an actor who is mostly in them."""
        alone = self.actor.max() + 1 + np.arange(len(self.actor))
        actor = np.where(self._is_crowd()[self.actor], alone, self.actor)
        rows = np.lexsort((self._times, actor[self._session]))
        times, new_actor = self._times[rows], starts_of_runs(actor[self._session[rows]])
        starts = new_actor | (pauses_in(times, new_actor) > _BREAK)
        burst, pauses = np.cumsum(starts) - 1, pauses_in(times, starts)

        clicks, steps = np.bincount(burst), np.bincount(burst, pauses > 0)
        most = _TIMES_A_LONG_SESSION * self.norms.long_session
        browses_unlike_a_person = (steps >= _MIN_STEPS) & self._has_machine_pace(burst, pauses, starts)
        browses_unlike_a_person |= steps >= max(_MANY_VIEWS, most)
        automated = browses_unlike_a_person & (np.bincount(burst, self._buys[rows]) < _BUYING_SHARE * clicks)
        transitions, most_repeats = _distinct(burst, _transitions(burst, self._items[rows]))
        automated |= (clicks >= _LOOP_ROUNDS * transitions) | (most_repeats >= _TOO_MANY_REPEATS)
        automated |= clicks > max(_TOO_MANY_CLICKS, most)
        automated &= clicks >= MIN_CLICKS

        flagged = np.bincount(self._session[rows], automated[burst]) > 0
        mostly = np.bincount(actor, self._lengths * flagged) > np.bincount(actor, self._lengths) / 2
        return flagged | mostly[actor]

    def on_rounds(self, needs_both_signs: bool = False) -> Bools:
        """The sessions of actors who look at the same items again and again, by the clock or at a machine's pace."""
        order = np.lexsort((self._visit_starts, self.actor))
        rows = spread(offsets_of(self._lengths)[order], self._lengths[order])[0]
        actor_of_click, visits, clicks = self.actor[self._session[rows]], self._visits, self._clicks
        same_list = self._distinct_items <= _NEARLY * clicks / visits
        transitions, _ = _distinct(actor_of_click, _transitions(actor_of_click, self._items[rows]))
        same_cycle = (transitions <= _NEARLY * self._distinct_items) & (clicks >= _RETURNS * self._distinct_items)

        periods = pauses_in(self._visit_starts[order], starts_of_runs(self.actor[order]))
        on_time = np.bincount(self.actor[order], is_steady(periods) & (periods >= _MIN_PERIOD))
        scheduled = on_time >= _STEADY_SHARE * (visits - 2)  # the first two visits have no period to match
        starts = starts_of_runs(self._session[rows])
        paced = self._has_machine_pace(actor_of_click, pauses_in(self._times[rows], starts), starts)

        automated = (scheduled & paced) if needs_both_signs else (scheduled | paced)
        automated &= (same_list | same_cycle) & (visits >= MIN_VISITS)
        automated &= np.bincount(actor_of_click, self._buys[rows]) < _BUYING_SHARE * clicks
        return automated[self.actor]

    def _has_machine_pace(self, group: Ints, pauses: Ints, starts: Bools) -> Bools:
        """For each group of clicks. Equal times say nothing of pace, since a basket's lines have them."""
        paced = np.zeros(group[-1] + 1, bool)
        if not self.norms.fast_is_usual:
            steps = np.bincount(group, pauses > 0)
            paced |= (steps >= _MIN_STEPS) & (np.bincount(group, is_fast(pauses)) >= _FAST_SHARE * steps)
        if not self.norms.steady_is_usual:
            steps = np.bincount(group, (np.roll(pauses, 1) > 0) & ~starts)
            paced |= (steps >= _MIN_STEPS) & (np.bincount(group, is_steady(pauses)) >= _STEADY_SHARE * steps)
        return paced

    def _is_crowd(self) -> Bools:
        """An id such as "guest" or "0" is many people, so its sessions are judged one by one."""
        table = pd.DataFrame({"actor": self.actor, "length": self._lengths, "start": self._visit_starts})
        starts = table.groupby("actor")["start"]
        lasts = (starts.max() - starts.min()).to_numpy() >= min(_CROWD_SPAN, _CROWD_SHARE_OF_LOG * self.norms.span)
        commonest_length = table.groupby(["actor", "length"]).size().groupby("actor").max().to_numpy()
        varies = commonest_length < _UNIFORM_SHARE * self._visits
        returns = (self._clicks >= 2 * self._visits) & (self._clicks >= _RETURNS * self._distinct_items)
        return (self._visits >= _CROWD_VISITS) & (self._distinct_items >= _CROWD_ITEMS) & lasts & (varies | returns)

    @cached_property
    def _lengths(self) -> Ints:
        return lengths_of(self.sessions)

    @cached_property
    def _session(self) -> Ints:
        return places_of(self.sessions)[1]

    @cached_property
    def _times(self) -> Ints:
        return times_of(self.sessions)

    @cached_property
    def _items(self) -> Ints:
        return codes_of(clicks_of(self.sessions))

    @cached_property
    def _buys(self) -> Bools:
        if "kinds" not in self.sessions.column_names:
            return np.zeros(len(self._session), bool)
        return pc.list_flatten(self.sessions["kinds"]).to_numpy() != Kind.VIEW

    @cached_property
    def _visit_starts(self) -> Ints:
        return self._times[starts_of_runs(self._session)]

    @cached_property
    def _visits(self) -> Ints:
        return np.bincount(self.actor)

    @cached_property
    def _clicks(self) -> Ints:
        return np.bincount(self.actor[self._session])

    @cached_property
    def _distinct_items(self) -> Ints:
        return _distinct(self.actor[self._session], self._items)[0]


def _distinct(group: Ints, values: Ints) -> tuple[Ints, Ints]:
    """How many different values each group has, and how often it has its commonest."""
    pairs, counts = np.unique(pack_pairs(group, values), return_counts=True)
    groups, _ = unpack_pairs(pairs)
    return np.bincount(groups), np.maximum.reduceat(counts, np.flatnonzero(starts_of_runs(groups)))


def _transitions(group: Ints, items: Ints) -> Ints:
    """A number for each click's pair of the item before and its own. A group's first click follows itself."""
    before = np.where(starts_of_runs(group), items, np.roll(items, 1))
    return pd.factorize(pack_pairs(before, items))[0]
