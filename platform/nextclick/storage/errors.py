"""Failures of storage, which say nothing about the files that it holds."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from nextclick.errors import UserError

_TRANSIENT = {
    errno.EAGAIN,
    errno.EBUSY,
    errno.ECONNABORTED,
    errno.ECONNREFUSED,
    errno.ECONNRESET,
    errno.EHOSTDOWN,
    errno.EHOSTUNREACH,
    errno.EIO,
    errno.EMFILE,
    errno.ENETDOWN,
    errno.ENETUNREACH,
    errno.ENFILE,
    errno.ENOMEM,
    errno.ENOTCONN,
    errno.ESTALE,
    errno.ETIMEDOUT,
}


class StorageUnavailable(UserError):
    """The disk or S3 failed. The file may be sound, so the same call is worth making again later."""


class LockLost(UserError):
    """Another may hold the lock by now, so its old holder must commit nothing."""


def raise_if_transient(error: BaseException, path: object) -> None:
    """Arrow gives no number for S3's failures, only this text. Refused credentials count, as they get renewed."""
    if isinstance(error, OSError) and (error.errno in _TRANSIENT or "AWS Error" in str(error)):
        raise StorageUnavailable(f"Cannot reach {path}: {error.strerror or error}") from error


@contextmanager
def noticing_outages(path: object) -> Iterator[None]:
    """Turns a failure of storage into `StorageUnavailable`, and lets any other error through."""
    try:
        yield
    except OSError as error:
        raise_if_transient(error, path)
        raise
