"""What a server says about online learning."""

from pydantic import BaseModel

from nextclick.recommender.versions import LiveAccuracy


class OnlineStatus(BaseModel, frozen=True):
    events_stored: int = 0
    events_learned: int = 0
    events_ignored: int = 0
    waiting_items: int = 0
    updates: int = 0
    rejected_updates: int = 0
    last_rejection: str | None = None
    live_accuracy: LiveAccuracy | None = None
    problem: str | None = None
