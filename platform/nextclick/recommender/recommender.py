"""A trained model that speaks the shop's own ids."""

import gc
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import NamedTuple

import numpy as np

from nextclick.errors import UserError
from nextclick.recommender.card import ModelCard
from nextclick.recommender.scoring import rank
from nextclick.recommender.vocabulary import Id, Vocabulary, spelling, spellings
from nextclick_models.contract import Model
from nextclick_models.sessions import UNKNOWN, Floats, Ints, Prefixes


class Recommendation(NamedTuple):
    item_id: str
    score: float


_from_pair = partial(tuple.__new__, Recommendation)  # much faster than its constructor


class Recommendations(list[Recommendation]):
    """A list, best first, that also says how the session was understood."""

    __slots__ = ("fallback", "unknown_items")

    def __init__(self, items: Iterable[Recommendation], fallback: bool, unknown_items: list[str]) -> None:
        super().__init__(items)
        self.fallback = fallback  # the session had no known item, so these are the most clicked ones
        self.unknown_items = unknown_items  # left out of the session


class Recommender:
    def __init__(self, model: Model, items: Vocabulary, users: Vocabulary, card: ModelCard, version: int) -> None:
        self.model = model
        self.items = items
        self.users = users
        self.card = card
        self.version = version

    def __repr__(self) -> str:
        return f"<Recommender {self.card.model}, version {self.version}, {len(self.items):,} items>"

    def recommend(
        self,
        items: Iterable[Id],
        k: int = 20,
        *,
        user_id: Id | None = None,
        exclude_seen: bool = False,
        exclude: Iterable[Id] = (),
        candidates: Iterable[Id] | None = None,
    ) -> Recommendations:
        """The k items most likely to follow `items`, which are in the order of their clicks.

        Filters change no score and no order. The list is shorter than k only if fewer items qualify.
        """
        return self.recommend_batch(
            [items], k, user_ids=[user_id], exclude_seen=exclude_seen, exclude=exclude, candidates=candidates
        )[0]

    def recommend_batch(
        self,
        sessions: Iterable[Iterable[Id]],
        k: int = 20,
        *,
        user_ids: Sequence[Id | None] | None = None,
        exclude_seen: bool = False,
        exclude: Iterable[Id] = (),
        candidates: Iterable[Id] | None = None,
    ) -> list[Recommendations]:
        """`recommend` for many sessions at once, under the same filters."""
        if not isinstance(k, Integral) or k < 1:
            raise UserError(f"k must be a whole number of at least 1, not {k!r}.")
        texts = [spellings(session, "A session") for session in sessions]
        known = [self.items.known(session) for session in texts]
        prefixes = Prefixes.of(known, self._users(user_ids, len(texts)))
        excluded = set(self.items.known(spellings(exclude, "exclude")))
        among = None
        if candidates is not None:
            among = np.array(sorted(set(self.items.known(spellings(candidates, "candidates"))) - excluded), np.int64)
            excluded = set()

        banned = [excluded.union(session) if exclude_seen else excluded for session in known]
        ranking = rank(self.model, prefixes, k + max(map(len, banned), default=0), among)
        fallbacks = (~self.model.can_answer(prefixes)).tolist()
        with _garbage_collection_paused():
            return [self._answer(*row, k) for row in zip(texts, *ranking, banned, fallbacks, strict=True)]

    def _answer(
        self, session: list[str], items: Ints, scores: Floats, banned: set[int], fallback: bool, k: int
    ) -> Recommendations:
        if banned:
            allowed = [item not in banned for item in items.tolist()]
            items, scores = items[allowed], scores[allowed]
        pairs = zip(map(self.items.ids.__getitem__, items[:k].tolist()), scores[:k].tolist(), strict=True)
        unknown = [text for text in session if text not in self.items.numbers]
        return Recommendations(map(_from_pair, pairs), fallback, list(dict.fromkeys(unknown)))

    def _users(self, user_ids: Sequence[Id | None] | None, sessions: int) -> list[int] | None:
        if user_ids is None:
            return None
        if len(user_ids) != sessions:
            raise UserError(f"There are {sessions} sessions but {len(user_ids)} user_ids.")
        return [UNKNOWN if user is None else self.users.numbers.get(spelling(user), UNKNOWN) for user in user_ids]


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """A large batch's tuples set off one full collection after another, which cost a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
