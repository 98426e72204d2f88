"""How progress travels from a worker to the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nextclick.runtime.queues import remote_callback
from nextclick.training.progress import Progress, Watcher

_BAR_SECONDS = 0.25  # a bar is not drawn more often


@contextmanager
def relayed(watcher: Watcher) -> Iterator[Watcher]:
    """A watcher that can be sent to any process on Ray."""
    with remote_callback(watcher) as send:
        yield _Throttled(send)


@dataclass
class _Throttled:
    """Leaves out a bar's movements that nobody would see, since each message holds up a training step."""

    send: Watcher
    activity: str = ""
    sent_at: float = 0

    def __call__(self, progress: Progress) -> None:
        is_movement = progress.activity == self.activity and progress.result is None
        if not is_movement or time.monotonic() - self.sent_at >= _BAR_SECONDS:
            self.send(progress)
            self.activity, self.sent_at = progress.activity, time.monotonic()
