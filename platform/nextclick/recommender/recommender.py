"""A trained model that speaks the shop's own ids."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

from nextclick.errors import UserError
from nextclick.items.table import ItemTable
from nextclick.recommender.answering import Answerer
from nextclick.recommender.card import ModelCard
from nextclick.recommender.listing import with_listed_items
from nextclick.recommender.query import DEFAULT_K, Query, Recommendations
from nextclick.recommender.rules.placements import Placements, parse_placements, placement_named, read_placements
from nextclick.recommender.rules.schema import Rules
from nextclick.recommender.scenarios.names import DEFAULT_SCENARIO, Scenario
from nextclick.recommender.vocabulary import Id, Vocabulary, spelling, spellings
from nextclick.storage.paths import PathLike
from nextclick_models.clicks import CLICK_KINDS
from nextclick_models.contract import Model
from nextclick_models.sessions import Floats

_KINDS = {kind.name.lower(): int(kind) for kind in CLICK_KINDS}


class ItemVectors(NamedTuple):
    ids: list[str]
    vectors: Floats  # a row for each id


class Recommender:
    def __init__(
        self,
        model: Model,
        items: Vocabulary,
        users: Vocabulary,
        card: ModelCard,
        version: int,
        item_table: ItemTable | None = None,
    ) -> None:
        self.model = model
        self.items = items
        self.users = users
        self.card = card
        self.version = version
        self.item_table = ItemTable.from_ids(items.ids) if item_table is None else item_table
        self.listed_only = False
        self.placements: Placements = {}

    def __repr__(self) -> str:
        return f"<Recommender {self.card.model}, version {self.version}, {len(self.items):,} items>"

    def __getstate__(self) -> dict[str, Any]:
        """A copy, in this process or another, builds its own indexes."""
        return {name: value for name, value in vars(self).items() if name != "_answerer"}

    def with_catalogue(self, catalogue: ItemTable | None, listed_only: bool = False) -> "Recommender":
        """The same model, with a newer catalogue's fields, stock and new items. `listed_only` leaves out the rest."""
        joined = copy.copy(self)
        if catalogue is not None:
            joined.model, joined.item_table = with_listed_items(self.model, self.item_table.with_catalogue(catalogue))
            joined.items = self.items.extended(joined.item_table.numbered_ids[len(self.items) :].to_pylist())
        joined.listed_only = listed_only
        return joined

    def with_placements(self, placements: PathLike | Mapping[str, Mapping[str, Any]]) -> "Recommender":
        """The same model, with named placements: a file of them, or a dictionary of the same form."""
        parsed = parse_placements(placements) if isinstance(placements, Mapping) else read_placements(placements)
        joined = copy.copy(self)
        joined.check_placements(parsed)
        joined.placements = parsed
        return joined

    def recommend(
        self,
        items: Iterable[Id] = (),
        k: int | None = None,
        *,
        user_id: Id | None = None,
        kinds: Iterable[str] | None = None,
        **options: Any,
    ) -> Recommendations:
        """The best k items, or 20, for a session whose `items` are in the order of their clicks.

        `kinds` says of each click whether it was a view, a cart or a purchase. The options are `scenario`, `placement`,
        `exclude_seen`, `exclude`, `candidates`, and the rules: `where`, `boost`, `pin`, `max_per`, `one_variant`,
        `offset`, `why` and `fields`. What the catalogue has as sold out is always left out.
        """
        all_kinds = None if kinds is None else [kinds]
        return self.recommend_batch([items], k, user_ids=[user_id], kinds=all_kinds, **options)[0]

    def recommend_batch(
        self,
        sessions: Iterable[Iterable[Id]],
        k: int | None = None,
        *,
        user_ids: Sequence[Id | None] | None = None,
        kinds: Iterable[Iterable[str]] | None = None,
        **options: Any,
    ) -> list[Recommendations]:
        """`recommend` for many sessions at once, under the same options."""
        self.check(shared := self.query(k, **options))
        texts = [spellings(session, "A session") for session in sessions]
        if user_ids is not None and len(user_ids) != len(texts):
            raise UserError(f"There are {len(texts)} sessions but {len(user_ids)} user_ids.")
        users = [None] * len(texts) if user_ids is None else [u if u is None else spelling(u) for u in user_ids]
        queries = [shared._replace(items=items, user_id=user) for items, user in zip(texts, users, strict=True)]
        return self.answer(queries if kinds is None else _with_kinds(queries, kinds))

    def query(
        self,
        k: int | None = None,
        *,
        scenario: Scenario | None = None,
        placement: str | None = None,
        exclude_seen: bool = False,
        exclude: Iterable[Id] = (),
        candidates: Iterable[Id] | None = None,
        **rules: Any,
    ) -> Query:
        """The options of `recommend`, as a query with an empty session."""
        if k is not None and (not isinstance(k, Integral) or k < 1):
            raise UserError(f"k must be a whole number of at least 1, not {k!r}.")
        rules = {name: value for name, value in rules.items() if value is not None}
        query = Query(
            [],
            k=k or DEFAULT_K,
            exclude_seen=exclude_seen,
            exclude=spellings(exclude, "exclude"),
            candidates=None if candidates is None else spellings(candidates, "candidates"),
            scenario=DEFAULT_SCENARIO if scenario is None else scenario,
            rules=Rules.parse(rules) if rules else None,
        )
        if placement is None:
            return query
        given = [name for name, value in (("k", k), ("scenario", scenario)) if value is not None]
        return placement_named(placement, self.placements).applied(query, given)

    def answer(self, queries: Sequence[Query]) -> list[Recommendations]:
        """For queries that each have options of their own. Each must have passed `check`."""
        return self._answerer.answer(queries)

    def check(self, query: Query) -> None:
        """Refuses a query that cannot be answered, such as one that names a field which the catalogue lacks."""
        self._answerer.check(query)

    def check_placements(self, placements: Placements) -> None:
        for name, placement in placements.items():
            try:
                self.check(placement.applied(Query([])))
            except UserError as error:
                raise UserError(f"In the placement {name}: {error}") from None

    def knows(self, item_id: str) -> bool:
        """Whether the model or the catalogue has the item."""
        return item_id in self._answerer.rows.numbers

    def warm_up(self, earlier: "Recommender | None" = None) -> None:
        """Do now what takes time in proportion to the catalogue, also for the fields that `earlier` was asked about."""
        self._answerer.engine.warm_up()
        if earlier is not None:
            self._answerer.selections.fields.take_over(earlier._answerer.selections.fields)

    def item_vectors(self) -> ItemVectors:
        """Each item's id and vector. Items that are alike have a high cosine."""
        if not self.model.has_vectors:
            raise UserError(f"The model {self.card.model} only counts, so it has no item vectors. Train a neural one.")
        return ItemVectors(list(self.items.ids), self.model.vectors.detach().float().cpu().numpy().copy())

    @cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self.model, self.items, self.users, self.item_table, self.listed_only)


def _with_kinds(queries: list[Query], kinds: Iterable[Iterable[str]]) -> list[Query]:
    lists = [list(own) for own in kinds]
    if [len(own) for own in lists] != [len(query.items) for query in queries]:
        raise UserError("kinds must have one kind for each item of a session.")
    if unknown := [kind for own in lists for kind in own if kind not in _KINDS]:
        raise UserError(f"A kind is one of {', '.join(_KINDS)}, not {unknown[0]!r}.")
    return [
        query._replace(columns={"kind": [_KINDS[kind] for kind in own]})
        for query, own in zip(queries, lists, strict=True)
    ]
