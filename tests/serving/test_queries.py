"""What a request means, given its live session, and what posted events become."""

import pytest
from pydantic import ValidationError

from nextclick.errors import UserError
from nextclick.recommender.query import Query
from nextclick.serving.events import EventReader
from nextclick.serving.metrics import Counts
from nextclick.serving.queries import for_bestsellers, in_session
from nextclick.serving.schema.events import PostedEvent
from nextclick.serving.schema.recommend import RecommendRequest
from nextclick.serving.sessions import LiveSession
from nextclick_models.clicks import Kind
from support import publish_small_model

BROWSING = LiveSession(["040", "011", "010"], columns={"kind": [Kind.VIEW, Kind.VIEW, Kind.CART]})


@pytest.mark.parametrize(("session", "items"), [(BROWSING, []), (BROWSING, ["010"]), (LiveSession(["011"]), ["010"])])
def test_what_was_only_viewed_is_not_in_the_cart(tmp_path, session, items):
    model, query = publish_small_model(tmp_path), in_session(Query(items, k=5, scenario="cart"), session)
    assert model.answer([query]) == [model.recommend(["010"], 5, scenario="cart")]
    assert "011" in dict(model.answer([query])[0])
    assert for_bestsellers(query).exclude == ["010"]
    unseen = in_session(Query(items, scenario="cart", exclude_seen=True), session)
    assert "011" not in dict(model.answer([unseen])[0])


def test_the_lines_of_an_order_may_share_its_id():
    posted = [PostedEvent(session_id="s", item_id=item, event_id="9", event_type="purchase") for item in "aba"]
    assert [event.event_id for event in EventReader(()).product_events(posted, 0, Counts())] == ["9/a", "9/b", "9/a"]


def test_an_unknown_bound_names_those_that_there_are():
    with pytest.raises(ValidationError) as refusal:
        RecommendRequest.model_validate_json('{"where": {"price": {"lt": 3}}}')
    message = str(UserError.of(refusal.value))
    assert message.startswith("where: price: ")
    assert "(object)" not in message
    assert message.endswith("A condition takes min, max and not. There is no lt")
