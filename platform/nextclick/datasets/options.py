"""How to split a log. Commands import this at start-up, so it stays light."""

from typing import Self

from pydantic import BaseModel, Field, model_validator


class SplitOptions(BaseModel, frozen=True, extra="forbid"):
    """Shares are of the sessions with two or more clicks, since only those give examples."""

    validation_share: float = Field(0.08, ge=0, lt=1, description="Share of sessions, before the test's, to choose on.")
    test_share: float = Field(0.08, ge=0, lt=1, description="Share of sessions, the latest, to test on.")
    min_item_clicks: int = Field(1, ge=1, description="Drop from the training period the items that it clicks less.")

    @model_validator(mode="after")
    def _leave_some_to_train_on(self) -> Self:
        if self.validation_share + self.test_share >= 1:
            raise ValueError("the validation and test shares leave nothing to train on")
        return self
