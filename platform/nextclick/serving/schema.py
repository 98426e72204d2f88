"""The bodies of requests and responses, and their limits."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)
from pydantic_core import PydanticCustomError, core_schema

from nextclick.logs.kinds import needs_item
from nextclick.online.status import LiveAccuracy

MAX_BODY_BYTES = 1024 * 1024
MAX_ID_LENGTH = 2_000
MAX_SESSION_ITEMS = 1_000
MAX_FILTER_ITEMS = 10_000
MAX_K = 1_000
MAX_BATCH = 1_000
MAX_BATCH_ITEMS = 100_000
MAX_EVENTS = 1_000
MAX_LISTED = 100
MAX_TYPE_LENGTH = 200

_LATEST_SECONDS = 9e9  # in the year 2255. As in a log, a larger number counts in a finer unit
_UNITS_PER_SECOND = (1, 1e3, 1e6, 1e9)
_ISO_TIME = TypeAdapter(datetime)


def _id_schema(*other_choices: core_schema.CoreSchema) -> GetPydanticSchema:
    text = core_schema.str_schema(min_length=1, max_length=MAX_ID_LENGTH)
    integer = core_schema.no_info_after_validator_function(str, core_schema.int_schema(strict=True))
    schema = core_schema.union_schema(
        [text, integer, *other_choices],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=f"An id is an integer, or text of 1 to {MAX_ID_LENGTH} characters",
    )
    return GetPydanticSchema(lambda *_: schema)


def _unix_seconds(value: object) -> float | None:
    if value is None or value == "":
        return None
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            seconds = _seconds_of(value)
            if seconds is not None and seconds >= 0:
                return seconds
    raise PydanticCustomError(
        "time", "A time is ISO 8601, or Unix seconds, milliseconds, microseconds or nanoseconds, from 1970 on"
    )


def _seconds_of(value: str | float) -> float | None:
    try:
        number = float(value)
    except ValueError:
        time = _ISO_TIME.validate_python(value)
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return next((number / units for units in _UNITS_PER_SECOND if number / units < _LATEST_SECONDS), None)


_EMPTY = core_schema.no_info_after_validator_function(lambda _: None, core_schema.literal_schema([""]))

Id = Annotated[str, _id_schema()]
Amount = Annotated[
    Annotated[float, Field(strict=False, allow_inf_nan=False)] | None,
    BeforeValidator(lambda value: None if value == "" else value, json_schema_input_type=float | str | None),
]  # trackers often send a number as text
OptionalId = Annotated[str, _id_schema(_EMPTY)] | None  # empty text stands for none
IdList = Annotated[list[Id], Field(max_length=MAX_FILTER_ITEMS, fail_fast=True)]
Time = Annotated[float | None, PlainValidator(_unix_seconds), WithJsonSchema({"type": ["string", "number", "null"]})]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class RecommendRequest(_Body):
    """Ids are text. A JSON integer stands for its decimal spelling."""

    items: list[Id] = Field([], max_length=MAX_SESSION_ITEMS, fail_fast=True, description="Clicks, oldest first")
    session_id: OptionalId = Field(None, description="Its posted clicks come before `items`")
    user_id: OptionalId = Field(None, description="Whose session it is. Default: the user of its posted clicks")
    k: int = Field(20, ge=1, le=MAX_K, description="How many items to recommend")
    exclude_seen: bool = Field(False, description="Leave out the session's own items")
    exclude: IdList | None = Field(None, description="Leave out these items")
    candidates: IdList | None = Field(None, description="Choose among these items only")


class BatchRequest(_Body):
    requests: list[RecommendRequest] = Field(max_length=MAX_BATCH, fail_fast=True)

    @field_validator("requests")
    @classmethod
    def _limit_the_answer(cls, requests: list[RecommendRequest]) -> list[RecommendRequest]:
        if sum(request.k for request in requests) > MAX_BATCH_ITEMS:
            raise ValueError(f"their k may add up to {MAX_BATCH_ITEMS} at most")
        return requests


class PostedEvent(_Body):
    session_id: Id
    event_type: str | None = Field(
        None, max_length=MAX_TYPE_LENGTH, description="view, cart, purchase, remove, impression, or a usual name of one"
    )
    item_id: OptionalId = Field(None, validate_default=True, description="An event about a product needs one")
    event_id: OptionalId = Field(None, description="A repeated one counts once, so that a retry is safe")
    user_id: OptionalId = None
    timestamp: Time = Field(None, description="ISO 8601, or a Unix time. Default, and at the latest: now")
    value: Amount = Field(None, description="What a purchase was worth")

    @field_validator("item_id")
    @classmethod
    def _require_item(cls, item_id: str | None, info: ValidationInfo) -> str | None:
        if item_id is None and needs_item(info.data.get("event_type") or "view"):
            raise PydanticCustomError("missing_item", "An event of this type needs an item")
        return item_id


class EventsRequest(_Body):
    events: list[PostedEvent] = Field(max_length=MAX_EVENTS, fail_fast=True)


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
    skipped: int = Field(0, description="Events that are not about a product. Left out where there are none")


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
    events_ignored: int = Field(description="Consumed but not learned, such as those beyond one session's share")
    waiting_items: int = Field(description="New ids that too few sessions have had so far")
    updates: int
    rejected_updates: int
    last_rejection: str | None
    live_accuracy: LiveAccuracy | None
    unknown_event_types: list[str] = Field(description="The first few that were posted. They count as views")
    problems: list[str] = Field(description="Such as a version or a catalogue that was refused")


class Health(BaseModel):
    model_version: int


class Problem(BaseModel):
    error: str
