"""The API's routes, from which both the dispatch and the OpenAPI description are made."""

from typing import NamedTuple

from pydantic import BaseModel

from nextclick.serving import schema


class Route(NamedTuple):
    handler: str  # a method of `Handlers`
    summary: str
    response: type[BaseModel] | str  # or a media type
    request: type[BaseModel] | None = None  # with one, the method is POST
    is_open: bool = False  # it needs no token, and is never turned away under load

    @property
    def method(self) -> str:
        return "POST" if self.request else "GET"

    @property
    def allowed_methods(self) -> tuple[str, ...]:
        return ("POST",) if self.request else ("GET", "HEAD")


ROUTES = {
    "/v1/recommend": Route(
        "recommend", "The items most likely to come next", schema.RecommendResponse, schema.RecommendRequest
    ),
    "/v1/recommend/batch": Route(
        "recommend_batch", "The same for many sessions", schema.BatchResponse, schema.BatchRequest
    ),
    "/v1/events": Route("events", "Add events to live sessions", schema.EventsResponse, schema.EventsRequest),
    "/v1/items": Route("items", "Find or describe items", schema.ItemsResponse, schema.ItemsRequest),
    "/v1/status": Route("status", "What is served, and what has been learned", schema.Status),
    "/metrics": Route("metrics", "For Prometheus, over all replicas", "text/plain"),
    "/openapi.json": Route("openapi", "This description", "application/json"),
    "/healthz": Route("health", "Is the server alive?", schema.Health, is_open=True),
    "/readyz": Route("health", "Is the model loaded and warm?", schema.Health, is_open=True),
    "/": Route("page", "A page to try the model on", "text/html", is_open=True),
}
