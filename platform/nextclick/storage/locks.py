"""One holder at a time, among processes and machines. A holder that dies lets go."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from nextclick.storage.errors import LockLost
from nextclick.storage.files import stamp_of
from nextclick.storage.paths import Location


class HeldLock(Protocol):
    def check(self) -> None:
        """Call this just before committing. It raises `LockLost` where another might hold the lock by now."""


def lock(path: Location, wait: bool = True) -> AbstractContextManager[HeldLock]:
    """Without `wait`, a lock that has a living holder raises `filelock.Timeout`."""
    if isinstance(path, Path):
        return _locked(path, wait)
    from nextclick.storage.leases import leased  # botocore is slow to import

    return leased(path, wait)


class _LockFile:
    """It is held open, so no new file can have its inode."""

    def __init__(self, path: Path) -> None:
        self._path, self._first = path, stamp_of(path)

    def check(self) -> None:
        now = stamp_of(self._path)
        if not (now and self._first and now.identity == self._first.identity):
            raise LockLost(f"The lock {self._path} was removed while it was held.")


@contextmanager
def _locked(path: Path, wait: bool) -> Iterator[HeldLock]:
    with FileLock(path, blocking=wait):
        yield _LockFile(path)
