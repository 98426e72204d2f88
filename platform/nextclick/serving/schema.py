"""The bodies of requests and responses, and their limits."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

MAX_BODY_BYTES = 1024 * 1024
MAX_SESSION_ITEMS = 1_000
MAX_FILTER_ITEMS = 10_000
MAX_K = 1_000


def _spell_integer(value: object) -> object:
    return str(value) if type(value) is int else value


Id = Annotated[str, BeforeValidator(_spell_integer, json_schema_input_type=str | int)]
Filter = Annotated[list[Id], Field(max_length=MAX_FILTER_ITEMS, fail_fast=True)]


class RecommendRequest(BaseModel):
    """Ids are text. A JSON integer stands for its decimal spelling."""

    model_config = ConfigDict(extra="forbid", strict=True)

    items: list[Id] = Field(
        default=[], max_length=MAX_SESSION_ITEMS, fail_fast=True, description="The session's clicks, oldest first"
    )
    user_id: Id | None = Field(default=None, description="Whose session it is, for models that know users")
    k: int = Field(default=20, ge=1, le=MAX_K, description="How many items to recommend")
    exclude_seen: bool = Field(default=False, description="Leave out the session's own items")
    exclude: Filter = Field(default=[], description="Leave out these items")
    candidates: Filter | None = Field(default=None, description="Choose among these items only")


class ScoredItem(BaseModel):
    item_id: str
    score: float


class RecommendResponse(BaseModel):
    items: list[ScoredItem] = Field(description="Best first")
    model_version: int
    unknown_items: list[str] = Field(description="Items of the session that the model has never seen")
    fallback: bool = Field(description="The session had no known item, so these are the popular items")


class Health(BaseModel):
    model_version: int


class Problem(BaseModel):
    error: str
