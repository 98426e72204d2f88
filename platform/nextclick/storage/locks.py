"""One holder at a time, among processes and machines. A holder that dies lets go."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from filelock import FileLock, Timeout

from nextclick.errors import UserError
from nextclick.storage.errors import LockLost
from nextclick.storage.files import Stamp, stamp_of, write_whole
from nextclick.storage.paths import Location, Remote

LEASE_SECONDS = 30.0


class HeldLock(Protocol):
    def check(self) -> None:
        """Call this just before committing. It raises `LockLost` where another might hold the lock by now."""


def lock(path: Location, wait: bool = True) -> AbstractContextManager[HeldLock]:
    """Without `wait`, a lock that has a living holder raises `filelock.Timeout`."""
    return _leased(path, wait) if isinstance(path, Remote) else _locked(path, wait)


@dataclass(frozen=True)
class _LockFile:
    path: Location
    stamp: Stamp

    def check(self) -> None:
        now = stamp_of(self.path)
        if not (now and self.stamp and now[0] == self.stamp[0]):
            raise LockLost(f"The lock {self.path} was removed while it was held.")


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[HeldLock]:
    with FileLock(path, blocking=wait):
        yield _LockFile(path, stamp_of(path))


@contextmanager
def _leased(folder: Remote, wait: bool) -> Iterator[HeldLock]:
    """PyArrow has no conditional write. But of two who each write and then list, at least one sees the other."""
    ticket, released = folder / uuid4().hex, threading.Event()

    def renew() -> None:
        while not released.wait(LEASE_SECONDS / 10):
            with suppress(OSError):
                write_whole(ticket, b"")

    renewer = threading.Thread(target=renew, daemon=True)
    try:
        first_seen: dict[str, float] = {}
        while rivals := _rivals(ticket):
            ticket.unlink()
            if not wait and any(first_seen.setdefault(rival, renewed) < renewed for rival, renewed in rivals.items()):
                raise Timeout(str(folder))
            time.sleep(random.SystemRandom().uniform(0.05, 0.5))
        renewer.start()
        yield _LockFile(ticket, stamp_of(ticket))
    finally:
        released.set()
        if renewer.is_alive():
            renewer.join()
        with suppress(OSError, UserError):  # it will expire
            ticket.unlink()


def _rivals(ticket: Remote) -> dict[str, float]:
    """Writes the ticket, and says when each other live one was renewed. All times are the server's."""
    write_whole(ticket, b"")
    renewed = {found.path: found.mtime_ns / 1e9 for found in ticket.parent.listing() if found.is_file}
    now = renewed.pop(ticket.key)
    for expired in [key for key, moment in renewed.items() if now - moment > LEASE_SECONDS]:
        Remote(expired).unlink(missing_ok=True)
        del renewed[expired]
    return renewed
