"""The options of a training job. Commands import this at start-up, so it stays light."""

from pydantic import BaseModel, Field


class JobOptions(BaseModel, frozen=True, extra="forbid"):
    """With the data, the model and its settings, these decide what is learned."""

    seed: int = Field(0, ge=0, lt=2**32, description="Seeds every random choice.")
    refit: bool = Field(True, description="Also learn from the validation and test periods before publishing.")
