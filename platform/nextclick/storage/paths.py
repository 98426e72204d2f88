"""Where a file is. Commands import this at start-up, so it stays light."""

import errno
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, BinaryIO, Literal

from nextclick.errors import UserError
from nextclick.storage.errors import StorageUnavailable, noticing_outages

if TYPE_CHECKING:
    from pyarrow import fs

_READ_AHEAD = 1 << 23


@dataclass(frozen=True, order=True)
class Remote:
    """An object or a prefix in S3, with those methods of `Path` that make sense there."""

    key: str  # the bucket, then the rest

    def __str__(self) -> str:
        return f"s3://{self.key}"

    def __truediv__(self, name: str) -> "Remote":
        return Remote(f"{self.key}/{name}" if name else self.key)

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def parent(self) -> "Remote":
        return Remote(self.key.rpartition("/")[0] or self.key)

    @property
    def store(self) -> "fs.S3FileSystem":
        return _store(self.key.partition("/")[0])

    def absolute(self) -> "Remote":
        return self

    resolve = absolute

    def info(self) -> "fs.FileInfo":
        try:
            return self.store.get_file_info(self.key)
        except OSError as error:
            raise StorageUnavailable(f"Cannot reach {self}: {error}") from error

    def exists(self) -> bool:
        return self.info().type.name != "NotFound"

    def is_file(self) -> bool:
        return self.info().is_file

    def is_dir(self) -> bool:
        return self.info().type.name == "Directory"

    def listing(self, recursive: bool = False) -> "list[fs.FileInfo]":
        from pyarrow.fs import FileSelector

        with noticing_outages(self):
            return self.store.get_file_info(FileSelector(self.key, allow_not_found=True, recursive=recursive))

    def iterdir(self) -> Iterator["Remote"]:
        return (Remote(found.path) for found in self.listing())

    def glob(self, pattern: str) -> Iterator["Remote"]:
        from fsspec.utils import glob_translate

        matches = re.compile(glob_translate(pattern)).match
        below = self.listing(recursive="/" in pattern or "**" in pattern)
        return (Remote(found.path) for found in below if matches(found.path[len(self.key) + 1 :]))

    def open(self, mode: Literal["rb"]) -> BinaryIO:
        try:
            with noticing_outages(self):
                return io.BufferedReader(self.store.open_input_file(self.key), _READ_AHEAD)
        except FileNotFoundError as error:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self)) from error

    def read_bytes(self) -> bytes:
        with noticing_outages(self), self.open("rb") as file:
            return file.read()

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A prefix needs no making."""

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            with noticing_outages(self):
                self.store.delete_file(self.key)


type Location = Path | Remote
type PathLike = str | os.PathLike[str] | Remote


def locate(path: PathLike) -> Location:
    """`Path` keeps only one of a URL's two slashes, so one is enough."""
    if isinstance(path, Remote):
        return path
    text = os.fspath(path)
    if found := re.fullmatch(r"s3:/+(.*?)/*", text, re.IGNORECASE | re.DOTALL):
        if not re.fullmatch(r"[\w.-]+", found[1].partition("/")[0]) or re.search(r"\?\w+=", text):
            raise UserError("Write s3://BUCKET/PATH, and give keys and the endpoint in the AWS_ environment variables.")
        return Remote(re.sub("/+", "/", found[1]))
    if scheme := re.match(r"[a-z][a-z\d+]+:/", text):
        raise UserError(f"A path is on a disk or starts with s3://, and not with {scheme[0]}/.")
    if not text:
        raise UserError("A path is empty.")
    return Path(text).expanduser()


@cache
def _store(bucket: str) -> "fs.S3FileSystem":
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(f"s3://{bucket}")[0]
