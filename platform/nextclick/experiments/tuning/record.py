"""What a sweep has found: what the table, the JSON and the page all show, and what a resumed sweep starts from."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from nextclick.recommender.card import Evaluation

FORMAT_VERSION = 1
SWEEP, SWEEP_PAGE = "tuning.json", "tuning.html"


class Reading(BaseModel, frozen=True):
    progress: float  # the share of the trial's epochs that are done
    score: float


class Trial(BaseModel, frozen=True):
    number: int
    changes: dict[str, Any]  # none in trial 0, which has the settings that `train` would use
    state: Literal["complete", "stopped", "failed"] = "failed"
    score: float | None = None  # validation NDCG@20, of a complete trial
    readings: list[Reading] = []
    seconds: float = 0  # of training and validation
    gpus: list[str] = []  # each as its node's address and its number there
    error: str | None = None

    def standing(self) -> tuple[float, ...]:
        """Lower is better: complete trials by score, then stopped ones by how far they came; then the earlier."""
        if self.score is not None:
            return 0, -self.score, self.number
        if self.state == "stopped":
            return 1, -self.readings[-1].progress, -self.readings[-1].score, self.number
        return 2, self.number

    @property
    def outcome(self) -> str:
        if self.score is not None:
            return f"validation NDCG@20 {self.score:.2%}"
        if self.state == "stopped":
            return f"stopped after epoch {len(self.readings)}, at {self.readings[-1].score:.2%}"
        return f"failed: {self.error}"

    @property
    def label(self) -> str:
        return " ".join(f"{name}={value}" for name, value in self.changes.items()) or "defaults"


class Sweep(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    data: str
    model: str
    settings: dict[str, Any]  # of trial 0
    trials: list[Trial] = []
    started: datetime | None = None  # when the first trial did
    seconds: float = 0  # from the first trial's start to the latest one's end, without interruptions
    at_once: int = 1
    winner: int | None = None  # once it is chosen
    importances: dict[str, float] = {}
    version: int | None = None  # once it is published
    test: Evaluation | None = None

    def ranked(self) -> list[Trial]:
        return sorted(self.trials, key=Trial.standing)

    @property
    def searched(self) -> list[str]:
        return list({name: None for trial in self.trials for name in trial.changes})

    @property
    def defaults(self) -> Trial:
        return min(self.trials, key=lambda trial: trial.number)
