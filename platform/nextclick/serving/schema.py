"""The bodies of requests and responses, and their limits."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, ValidationError, WrapValidator, field_validator
from pydantic_core import PydanticCustomError, core_schema

from nextclick.recommender.versions import LiveAccuracy

MAX_BODY_BYTES = 1024 * 1024
MAX_ID_LENGTH = 2_000
MAX_SESSION_ITEMS = 1_000
MAX_FILTER_ITEMS = 10_000
MAX_K = 1_000
MAX_BATCH = 1_000
MAX_BATCH_ITEMS = 100_000
MAX_EVENTS = 1_000
MAX_LISTED = 100

_TEXT = core_schema.str_schema(min_length=1, max_length=MAX_ID_LENGTH)
_ID = core_schema.union_schema(
    [_TEXT, core_schema.no_info_after_validator_function(str, core_schema.int_schema(strict=True))],
    mode="left_to_right",
    custom_error_type="id",
    custom_error_message=f"An id is an integer, or text of 1 to {MAX_ID_LENGTH} characters",
)


def _checked_time(value: object, parse: Callable[[object], datetime]) -> datetime:
    with suppress(ValidationError):
        if 1970 <= (time := parse(value)).year < 2200:
            return time if time.tzinfo else time.replace(tzinfo=UTC)
    raise PydanticCustomError("time", "A time is ISO 8601, or Unix seconds or milliseconds, from 1970 to 2199")


Id = Annotated[str, GetPydanticSchema(lambda *_: _ID)]
Filter = Annotated[list[Id], Field(max_length=MAX_FILTER_ITEMS, fail_fast=True)]
Time = Annotated[
    datetime, Field(strict=False, json_schema_extra={"type": ["string", "number"]}), WrapValidator(_checked_time)
]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RecommendRequest(_Body):
    """Ids are text. A JSON integer stands for its decimal spelling."""

    items: list[Id] = Field([], max_length=MAX_SESSION_ITEMS, fail_fast=True, description="Clicks, oldest first")
    session_id: Id | None = Field(None, description="Its posted clicks come before `items`")
    user_id: Id | None = Field(None, description="Whose session it is. Default: the user of its posted clicks")
    k: int = Field(20, ge=1, le=MAX_K, description="How many items to recommend")
    exclude_seen: bool = Field(False, description="Leave out the session's own items")
    exclude: Filter | None = Field(None, description="Leave out these items")
    candidates: Filter | None = Field(None, description="Choose among these items only")


class BatchRequest(_Body):
    requests: list[RecommendRequest] = Field(max_length=MAX_BATCH, fail_fast=True)

    @field_validator("requests")
    @classmethod
    def _limit_the_answer(cls, requests: list[RecommendRequest]) -> list[RecommendRequest]:
        if sum(request.k for request in requests) > MAX_BATCH_ITEMS:
            raise ValueError(f"their k may add up to {MAX_BATCH_ITEMS} at most")
        return requests


class Click(_Body):
    session_id: Id
    item_id: Id
    event_id: Id | None = Field(None, description="A repeated one counts once, so that a retry is safe")
    user_id: Id | None = None
    timestamp: Time | None = Field(None, description="ISO 8601, or Unix seconds or milliseconds. Default: now")


class EventsRequest(_Body):
    events: list[Click] = Field(max_length=MAX_EVENTS, fail_fast=True)


class ItemsRequest(_Body):
    search: str = Field("", max_length=MAX_ID_LENGTH, description="Part of an id, title or category")
    ids: list[Id] | None = Field(None, max_length=MAX_LISTED, description="Describe these items instead")


class ScoredItem(BaseModel):
    item_id: str
    score: float


class RecommendResponse(BaseModel):
    items: list[ScoredItem] = Field(description="Best first")
    model_version: int
    unknown_items: list[str] = Field(description="Items of the session that the model has never seen")
    fallback: bool = Field(description="The session had no known item, so these are the popular items")


class BatchResponse(BaseModel):
    responses: list[RecommendResponse]


class EventsResponse(BaseModel):
    accepted: int
    duplicates: int


class Item(BaseModel):
    item_id: str
    title: str | None
    category: str | None
    available: bool


class ItemsResponse(BaseModel):
    items: list[Item] = Field(description=f"Up to {MAX_LISTED} of the model's items, the most clicked first")


class Status(BaseModel):
    model_version: int
    model: str
    online: bool
    replicas: int
    live_sessions: int
    events_stored: int = Field(description="Ever written to the event log. Without online learning, accepted so far")
    events_learned: int = Field(description="Consumed by committed updates, rejected ones included")
    updates: int
    rejected_updates: int
    last_rejection: str | None
    live_accuracy: LiveAccuracy | None
    problems: list[str] = Field(description="Such as a version or a catalogue that was refused")


class Health(BaseModel):
    model_version: int


class Problem(BaseModel):
    error: str
