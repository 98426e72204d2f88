"""What a run tells whoever is watching it."""

from collections.abc import Callable

from pydantic import BaseModel


class Progress(BaseModel, frozen=True):
    activity: str
    done: int = 0
    total: int | None = None
    result: str | None = None  # set when the activity has ended


Watcher = Callable[[Progress], None]


def ignore(progress: Progress) -> None:
    pass
