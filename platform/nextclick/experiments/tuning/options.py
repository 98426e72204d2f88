"""The options of a sweep. Commands import this at start-up, so it stays light."""

import math

from pydantic import BaseModel, Field

DEFAULT_TRIALS, MAX_TRIALS = 20, 10_000


class SweepOptions(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    trials: int | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description=f"How many; the first has the defaults. Default: {DEFAULT_TRIALS}.",
    )
    minutes: float | None = Field(None, gt=0, description="End the search after about this long.")
    gpu_share: float = Field(1, ge=0.01, le=1, description="Each trial's share of a GPU: 0.25 runs four on one.")

    @property
    def max_trials(self) -> int:
        """A limit on the time replaces the default one on trials."""
        return self.trials or (MAX_TRIALS if self.minutes else DEFAULT_TRIALS)

    @property
    def max_seconds(self) -> float:
        return 60 * self.minutes if self.minutes else math.inf
