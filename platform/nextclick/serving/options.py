"""How to serve. Commands import this at start-up, so it stays light."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, model_validator

from nextclick.online.options import OnlineOptions
from nextclick.storage.paths import Location, locate

_Absolute = Annotated[Location, BeforeValidator(lambda path: locate(path).absolute()), PlainSerializer(str)]


class ServeOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    online: bool = Field(False, description="Store /v1/events durably, and keep learning from them.")
    catalogue: _Absolute | None = Field(
        None, description="A file of id, title, category and available. It may be replaced."
    )
    listed_only: bool = Field(False, description="Items that the catalogue does not list are unavailable.")
    replicas: int = Field(1, ge=1, le=256, description="Processes that answer requests, each with the whole model.")
    max_replicas: int | None = Field(None, ge=1, le=256, description="Add replicas under load, up to this many.")
    max_queue: int = Field(512, ge=1, le=100_000, description="Requests in one replica, beyond which it answers 503.")
    session_shards: int = Field(1, ge=1, le=64, description="Actors among which live sessions are shared.")
    session_minutes: float = Field(30, gt=0, description="A session is forgotten this long after its last event.")
    session_megabytes: float = Field(512, gt=0, description="For all live sessions. Beyond it, the stalest go.")

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.max_replicas and self.max_replicas < self.replicas:
            raise ValueError("--max-replicas is below --replicas")
        if self.listed_only and not self.catalogue:
            raise ValueError("--listed-only needs a --catalogue")
        return self


class Service(BaseModel, frozen=True):
    """All that the parts of a running server are told."""

    model: _Absolute
    options: ServeOptions
    learning: OnlineOptions
    placement: dict[str, Any] = {}  # Ray's options that keep the shared actors on the machine of the event log
