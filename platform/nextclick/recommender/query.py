"""What a recommender is asked, and what it answers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from nextclick.recommender.rules.schema import Rules
from nextclick.recommender.scenarios.names import DEFAULT_SCENARIO, Scenario
from nextclick_models.clicks import Kind

DEFAULT_K = 20


class Query(NamedTuple):
    items: Sequence[str]
    user_id: str | None = None
    k: int = DEFAULT_K
    exclude_seen: bool = False
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    columns: Mapping[str, Sequence[float]] = {}  # the clicks' other columns, such as `time`, each as long as `items`
    scenario: Scenario = DEFAULT_SCENARIO
    rules: Rules | None = None

    @property
    def effective_scenario(self) -> Scenario:
        return "home" if self.scenario == "product" and not self.items else self.scenario

    def of_its_basket(self) -> "Query":
        """A cart's query without what its session only viewed. One with no cart and no purchase stays as it is."""
        kinds = self.columns.get("kind", ()) if self.scenario == "cart" else ()
        if not (places := [place for place, kind in enumerate(kinds) if kind in (Kind.CART, Kind.PURCHASE)]):
            return self
        columns = {name: [values[place] for place in places] for name, values in self.columns.items()}
        return self.about([self.items[place] for place in places], columns)

    def about(self, items: Sequence[str], columns: Mapping[str, Sequence[float]]) -> "Query":
        """With these clicks in place of its own, which still count as seen."""
        exclude = [*self.exclude, *self.items] if self.exclude_seen else self.exclude
        return self._replace(items=items, columns=columns, exclude=exclude)


class Recommendation(NamedTuple):
    item_id: str
    score: float


Source = Literal["session", "history", "trending", "pinned", "candidates"]


class Why(NamedTuple):
    source: Source
    item_id: str | None = None  # of the session or the user's history: the one that led to this item


class Recommendations(list[Recommendation]):
    """A list, best first, that also says how the request was understood."""

    __slots__ = ("fallback", "fields", "scenario", "unknown_candidates", "unknown_items", "why")

    def __init__(
        self, items: Iterable[Recommendation], fallback: bool, unknown_items: list[str], scenario: Scenario
    ) -> None:
        super().__init__(items)
        self.fallback = fallback  # there was nothing to go on, so these are the trending items
        self.unknown_items = unknown_items  # left out of the session
        self.scenario = scenario
        self.unknown_candidates: list[str] | None = None  # those that the model cannot score, if any were given
        self.why: list[Why] | None = None  # for each item, on request
        self.fields: list[dict[str, Any]] | None = None  # for each item, on request

    def to_dict(self, model_version: int) -> dict[str, Any]:
        """The answer as JSON has it. What was not asked for is left out."""
        items: list[dict[str, Any]] = [{"item_id": item, "score": score} for item, score in self]
        for item, why in zip(items, self.why or (), strict=False):
            item["why"] = why._asdict()
        for item, fields in zip(items, self.fields or (), strict=False):
            item["fields"] = fields
        answer = {
            "items": items,
            "model_version": model_version,
            "unknown_items": self.unknown_items,
            "fallback": self.fallback,
            "scenario": self.scenario,
        }
        if self.unknown_candidates is not None:
            answer["unknown_candidates"] = self.unknown_candidates
        return answer
