"""From a request to the query that a recommender answers."""

from nextclick.recommender.query import Query
from nextclick.recommender.rules.placements import Placements, placement_named
from nextclick.recommender.rules.schema import NO_RULES, RULE_NAMES
from nextclick.serving.schema.recommend import RecommendRequest
from nextclick.serving.sessions import LiveSession


def query_of(request: RecommendRequest, placements: Placements) -> Query:
    given = request.model_fields_set
    query = Query(
        request.items,
        request.user_id,
        request.k,
        request.exclude_seen,
        request.exclude or (),
        request.candidates,
        scenario=request.scenario,
        rules=None if RULE_NAMES.isdisjoint(given) else request,
    )
    return placement_named(request.placement, placements).applied(query, given) if request.placement else query


def in_session(query: Query, session: LiveSession) -> Query:
    """The live session's clicks come before the query's own. But the items of a cart's query are the whole cart."""
    whole = session.followed_by(query.items)
    joined = query._replace(items=whole.items, user_id=query.user_id or whole.user, columns=whole.columns)
    return joined.about(query.items, query.columns) if query.scenario == "cart" and query.items else joined


def for_bestsellers(query: Query) -> Query:
    """The holdout's list: the most clicked items under the same rules, without what the page is about."""
    query = query.of_its_basket()
    shown = {"cart": query.items, "product": query.items[-1:], "similar": query.items[-1:]}.get(query.scenario, ())
    rules = query.rules or NO_RULES
    if rules.one_variant is None and query.scenario != "next-click":
        rules = rules.model_copy(update={"one_variant": True})
    exclude = [*query.exclude, *(query.items if query.exclude_seen else shown)]
    return Query([], k=query.k, exclude=exclude, candidates=query.candidates, scenario="next-click", rules=rules)
