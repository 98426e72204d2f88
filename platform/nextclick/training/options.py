"""The options of training. Commands import this at start-up, so it stays light."""

from typing import Annotated

from pydantic import BaseModel, Field

from nextclick_models.registry import DEFAULT_MODEL, MODELS

Workers = Annotated[int, Field(ge=1, le=1024, description="Worker processes, each with one GPU where there are any.")]


class JobOptions(BaseModel, frozen=True, extra="forbid"):
    """With the data, the model and its settings, these decide what is learned."""

    seed: int = Field(0, ge=0, lt=2**32, description="Seeds every random choice.")
    refit: bool = Field(True, description="Also learn from the validation and test periods before publishing.")


class RunOptions(BaseModel, frozen=True, extra="forbid"):
    model: str = Field(DEFAULT_MODEL, description=f"One of {', '.join(MODELS)}.")
    recipe: str = Field("default", description="default, or paper for the authors' loss and settings.")
    workers: Workers = 1
    resume: bool = Field(False, description="Go on from where an interrupted run stopped.")
    force: bool = Field(False, description="Make the new version current even if it is clearly worse.")
    job: JobOptions = JobOptions()
