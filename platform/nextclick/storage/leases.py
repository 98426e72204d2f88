"""A lock in S3: one object, which is made, renewed and taken over only by conditional writes."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any, NamedTuple
from uuid import uuid4

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from filelock import Timeout

from nextclick.errors import UserError
from nextclick.storage.errors import LockLost, StorageUnavailable
from nextclick.storage.paths import Remote

LEASE_SECONDS = 30.0

_RENEWALS = 10  # in the time that a lease lasts
_REQUEST_SECONDS = 5
_PAUSE_SECONDS = 0.05, 0.5  # between a waiter's tries
_CONDITION_FAILED = {"PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey"}


class _Stored(NamedTuple):
    holder: str
    etag: str
    age: float  # in seconds, by the server's clock


class Lease:
    def __init__(self, path: Remote) -> None:
        self._path, self._holder, self._etag = path, uuid4().hex, ""
        self._bucket, _, self._key = (path / "lease").key.partition("/")
        self._client = _client(path.store.region)
        self._one_renewal = threading.Lock()

    def acquire(self, wait: bool) -> None:
        """Without `wait`, it waits only to learn whether the holder is alive."""
        first_seen = None
        while not self._write(IfNoneMatch="*"):
            if stored := self._read():
                is_free = stored.holder == self._holder or stored.age > LEASE_SECONDS
                if is_free and self._write(IfMatch=stored.etag):
                    break
                first_seen = first_seen or stored.etag
                if not wait and stored.etag != first_seen:
                    raise Timeout(str(self._path))
            time.sleep(random.SystemRandom().uniform(*_PAUSE_SECONDS))
        if self._write(IfNoneMatch="*"):
            raise UserError(f"{self._path} cannot be locked, since its storage ignores conditional writes.")

    def check(self) -> None:
        """Renews it, so that what follows has a whole lease's time."""
        with self._one_renewal:
            if self._write(IfMatch=self._etag):
                return
            stored = self._read()  # an earlier renewal may have been made, and its answer lost
            if not (stored and stored.holder == self._holder and self._write(IfMatch=stored.etag)):
                raise LockLost(f"The lease {self._path} was removed, or ran out and was taken by another run.")

    def release(self) -> None:
        with suppress(UserError):  # it is another's by now, or will run out
            self.check()
            self._request("delete_object")

    def _write(self, **condition: str) -> bool:
        body = f"{self._holder} {uuid4().hex}".encode()  # so that each renewal has an ETag of its own
        if answer := self._request("put_object", Body=body, **condition):
            self._etag = answer["ETag"]
        return answer is not None

    def _read(self) -> _Stored | None:
        if not (answer := self._request("get_object")):
            return None
        now = parsedate_to_datetime(answer["ResponseMetadata"]["HTTPHeaders"]["date"])
        holder = answer["Body"].decode(errors="replace").partition(" ")[0]
        return _Stored(holder, answer["ETag"], (now - answer["LastModified"]).total_seconds())

    def _request(self, operation: str, **arguments: object) -> dict[str, Any] | None:
        """None where the object is not as the request expects."""
        try:
            answer = getattr(self._client, operation)(Bucket=self._bucket, Key=self._key, **arguments)
            return answer | {"Body": answer["Body"].read()} if "Body" in answer else answer
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error.response.get("Error", {}).get("Code") in _CONDITION_FAILED:
                return None
            raise StorageUnavailable(f"Cannot reach {self._path}: {error}") from error


@contextmanager
def leased(path: Remote, wait: bool) -> Iterator[Lease]:
    lease, released = Lease(path), threading.Event()

    def renew() -> None:
        with suppress(LockLost):  # the holder learns of it from its own check
            while not released.wait(LEASE_SECONDS / _RENEWALS):
                with suppress(StorageUnavailable):
                    lease.check()

    lease.acquire(wait)
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield lease
    finally:
        released.set()
        renewer.join()
        lease.release()


@cache
def _client(region: str) -> Any:
    """PyArrow has no conditional write. botocore reads the same AWS_ variables."""
    config = Config(
        connect_timeout=_REQUEST_SECONDS,
        read_timeout=_REQUEST_SECONDS,
        retries={"mode": "standard"},
        request_checksum_calculation="when_required",  # other vendors do not know Amazon's newer checksums
        response_checksum_validation="when_required",
    )
    return botocore.session.get_session().create_client("s3", region_name=region or None, config=config)
