"""From queries to lists: ids become rows, the scenarios rank, and the rules arrange."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nextclick.errors import UserError
from nextclick.items.table import NO_ROW, ItemTable
from nextclick.recommender.filtering import Filter
from nextclick.recommender.query import Query, Recommendation, Recommendations, Why
from nextclick.recommender.rules.arranging import Cap, Lift
from nextclick.recommender.rules.builder import Eligibility, Entry, ListBuilder
from nextclick.recommender.rules.schema import MAX_DEPTH, NO_RULES, Rules
from nextclick.recommender.rules.selection import Selections
from nextclick.recommender.rules.stock import Stock
from nextclick.recommender.scenarios.engine import Ranked, ScenarioEngine
from nextclick.recommender.scenarios.names import SCENARIOS, Scenario
from nextclick.recommender.vocabulary import Vocabulary
from nextclick_models.clicks import DEFAULTS
from nextclick_models.contract import Model
from nextclick_models.index.subset import ItemSubset
from nextclick_models.sessions import UNKNOWN, Prefixes

_from_pair = partial(tuple.__new__, Recommendation)  # much faster than its constructor


class _Candidates(NamedTuple):
    rows: ItemSubset
    unknown: list[str]  # to the model, in the request's order


class Answerer:
    """For one state of a model, with one catalogue."""

    def __init__(self, model: Model, items: Vocabulary, users: Vocabulary, table: ItemTable, listed_only: bool) -> None:
        self._items, self._users, self._table = items, users, table
        self.rows = items.extended(table["item_id"][len(items) :].to_pylist())  # of the item table
        self.engine = ScenarioEngine(model, table)
        self.selections = Selections(table)
        self._stock = Stock(table, listed_only, model.clicks.cpu().numpy())

    def check(self, query: Query) -> None:
        if query.scenario not in SCENARIOS:
            raise UserError(f"There is no scenario {query.scenario!r}. Choose one of: {', '.join(SCENARIOS)}.")
        if (rules := query.rules) is not None:
            if rules.offset and rules.offset + query.k > MAX_DEPTH:
                raise UserError(f"Paging ends at {MAX_DEPTH:,} items: offset and k may add up to that at most.")
            self.selections.check(rules)

    def answer(self, queries: Sequence[Query]) -> list[Recommendations]:
        """Each query has passed `check`."""
        queries = [query.of_its_basket() for query in queries]
        prefixes, scenarios = self._prefixes(queries), [query.effective_scenario for query in queries]
        plain: dict[int, Filter] = {}
        builders: dict[int, ListBuilder] = {}
        unknown_candidates: dict[int, list[str]] = {}
        for number, (query, banned, candidates) in enumerate(self._with_numbers(queries)):
            if (
                candidates is None
                and not (query.rules and query.rules.change_the_list)
                and not self._wants_one_variant(query)
            ):
                plain[number] = Filter(query.k, banned, None)
            else:
                builders[number] = self._builder(query, prefixes[number : number + 1], banned, candidates)
                if candidates is not None:
                    unknown_candidates[number] = candidates.unknown
        rankings = self._rank(prefixes, scenarios, plain, self._stock.items)
        built = self._build(prefixes, scenarios, builders) if builders else {}
        answers = []
        with _garbage_collection_paused():
            for number, query in enumerate(queries):
                if number in rankings:
                    rows, scores, fallback = rankings[number]
                    pairs = zip(map(self.rows.ids.__getitem__, rows.tolist()), scores.tolist(), strict=True)
                    page = Recommendations(map(_from_pair, pairs), fallback, *self._understood(query))
                    if query.rules:
                        entries = [Entry(*pair, row, row) for pair, row in zip(page, rows.tolist(), strict=True)]
                        self._add_details(page, query.rules, prefixes[number : number + 1], entries)
                else:
                    page = self._page(query, prefixes[number : number + 1], *built[number])
                    page.unknown_candidates = unknown_candidates.get(number)
                answers.append(page)
        return answers

    def _prefixes(self, queries: Sequence[Query]) -> Prefixes:
        rows, users = self.rows.numbers, self._users.numbers
        prefixes = Prefixes.of(
            [[rows.get(item, UNKNOWN) for item in query.items] for query in queries],
            [users.get(query.user_id or "", UNKNOWN) for query in queries],
        )
        columns = {}
        for name in {name for query in queries for name in query.columns}:
            values: list[object] = []
            for query in queries:
                values += query.columns.get(name) or [DEFAULTS[name]] * len(query.items)
            columns[name] = np.array(values, DEFAULTS[name].dtype)
        return replace(prefixes, clicks=prefixes.clicks.with_columns(**columns)) if columns else prefixes

    def _with_numbers(self, queries: Sequence[Query]) -> Iterator[tuple[Query, set[int], _Candidates | None]]:
        """Each query with its banned rows and its candidates. Queries in a row that share a list share the work."""
        excluded, candidates, last = set[int](), None, Query([])
        for query in queries:
            if query.exclude is not last.exclude:
                excluded = set(self.rows.known(query.exclude))
            if query.candidates is not last.candidates:
                candidates = None if query.candidates is None else self._candidates(query.candidates)
            yield query, excluded.union(self.rows.known(query.items)) if query.exclude_seen else excluded, candidates
            last = query

    def _candidates(self, ids: Sequence[str]) -> _Candidates:
        return _Candidates(ItemSubset.of(self.rows.known(ids)), self._unknown(ids))

    def _unknown(self, ids: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([text for text in ids if text not in self._items.numbers]))

    def _wants_one_variant(self, query: Query) -> bool:
        if not self._stock.has_variants:
            return False
        wanted = (query.rules or NO_RULES).one_variant
        return query.scenario != "next-click" if wanted is None else wanted

    def _builder(self, query: Query, prefix: Prefixes, banned: set[int], candidates: _Candidates | None) -> ListBuilder:
        rules, selections, fields = query.rules or NO_RULES, self.selections, self.selections.fields
        eligibility = Eligibility(selections.of(rules.clauses), candidates and candidates.rows, banned)
        one_variant = self._wants_one_variant(query)
        caps = [Cap(fields[name].codes, limit, fields[name]) for name, limit in rules.max_per.items()]
        # The benchmarks' lists hold only what the model can score.
        unknown = candidates.unknown if candidates and query.scenario != "next-click" else []
        pins: list[tuple[int, int]] = []
        unscored: list[int] = []
        if rules.pin or unknown:
            places = rules.places
            rows = self._offered(
                [*places, *unknown], eligibility, self.engine.left_out(prefix, 0, query.effective_scenario)
            )
            pins = [(places[item], rows.pop(item)) for item in sorted(places, key=places.__getitem__) if item in rows]
            unscored = list(rows.values())
            eligibility.banned = banned | {row for _, row in pins}
        return ListBuilder(
            self.rows.ids,
            selections,
            self._stock,
            eligibility,
            k=query.k,
            length=rules.offset + query.k,
            one_variant=one_variant,
            lifts=[Lift(selections.of(boost.clauses), boost.by) for boost in rules.boost],
            caps=[*caps, Cap(self._stock.groups, 1)] if one_variant else caps,
            pins=pins,
            unscored=unscored,
            strangers=self._strangers(query, rules, unknown) if unknown else (),
        )

    def _offered(self, ids: list[str], eligibility: Eligibility, left_out: set[int]) -> dict[str, int]:
        """The rows of those that pass every filter, for items that get their place without being ranked."""
        rows = np.array(self.rows.known(ids), np.int64)
        rows = rows[self._stock.available[rows] & eligibility.allows(rows)]
        return {self.rows.ids[row]: row for row in rows.tolist() if row not in left_out}

    def _strangers(self, query: Query, rules: Rules, unknown: list[str]) -> list[str]:
        """The candidates that not even the catalogue has. They have no value in any field."""
        if self._stock.listed_only or not all(clause.negated for clause in rules.clauses):
            return []
        barred = {*query.exclude, *query.items}
        return [item for item in unknown if item not in self.rows.numbers and item not in barred]

    def _rank(
        self, prefixes: Prefixes, scenarios: list[Scenario], filters: dict[int, Filter], available: ItemSubset | None
    ) -> dict[int, Ranked]:
        if not (numbers := list(filters)):
            return {}
        if len(numbers) < len(prefixes):
            prefixes, scenarios = prefixes[np.array(numbers)], [scenarios[number] for number in numbers]
        return dict(zip(numbers, self.engine.rank(prefixes, scenarios, list(filters.values()), available), strict=True))

    def _build(
        self, prefixes: Prefixes, scenarios: list[Scenario], builders: dict[int, ListBuilder]
    ) -> dict[int, tuple[list[Entry], bool]]:
        """Each list, and whether it is the fallback. The lists that need a deeper ranking get it together."""
        built = {}
        for one_variant, available in ((False, self._stock.items), (True, self._stock.products)):
            waiting = [number for number, builder in builders.items() if builder.one_variant == one_variant]
            while waiting:
                filters = {number: builders[number].next_filter() for number in waiting}
                for number, (rows, scores, fallback) in self._rank(prefixes, scenarios, filters, available).items():
                    if (entries := builders[number].add(rows, scores)) is not None:
                        built[number] = entries, fallback
                waiting = [number for number in waiting if number not in built]
        return built

    def _understood(self, query: Query) -> tuple[list[str], Scenario]:
        return self._unknown(query.items), query.effective_scenario

    def _page(self, query: Query, prefix: Prefixes, entries: list[Entry], fallback: bool) -> Recommendations:
        rules = query.rules or NO_RULES
        entries = entries[rules.offset : rules.offset + query.k]
        page = Recommendations([_from_pair(entry[:2]) for entry in entries], fallback, *self._understood(query))
        self._add_details(page, rules, prefix, entries)
        return page

    def _add_details(self, page: Recommendations, rules: Rules, prefix: Prefixes, entries: list[Entry]) -> None:
        if rules.why:
            page.why = self._reasons(prefix, page.scenario, entries)
        if rules.fields:
            page.fields = self._fields(rules.fields, [entry.row for entry in entries])

    def _reasons(self, prefix: Prefixes, scenario: Scenario, entries: list[Entry]) -> list[Why]:
        ranked = [entry.ranked_row for entry in entries if entry.ranked_row != NO_ROW]
        reasons = {
            row: Why(source, None if item == UNKNOWN else self.rows.ids[item])
            for row, (source, item) in zip(ranked, self.engine.reasons(prefix, scenario, ranked), strict=True)
        }
        return [reasons.get(entry.ranked_row) or Why("pinned" if entry.pinned else "candidates") for entry in entries]

    def _fields(self, names: list[str], rows: list[int]) -> list[dict]:
        names = list(dict.fromkeys(names))
        records = iter(self._table.records([row for row in rows if row != NO_ROW], names))
        found = [dict.fromkeys(names) if row == NO_ROW else next(records) for row in rows]
        return [{name: None if value != value else value for name, value in own.items()} for own in found]  # NaN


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
