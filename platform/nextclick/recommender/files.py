"""Writing a file so that a reader, or a crash, finds all of it or none."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from nextclick.errors import UserError

if TYPE_CHECKING:
    import pyarrow as pa


Stamp = tuple[int, int, int] | None


def stamp_of(path: Path) -> Stamp:
    """It changes when the file does."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def users_file(path: Path, suffixes: Sequence[str]) -> Iterator[BinaryIO]:
    """A `whole_file` at a path that a user chose. It replaces nothing, since that might be their log."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"The name of {path} must end in {' or '.join(suffixes)}.")
    if path.exists():
        raise UserError(f"{path} exists. Remove it, or choose another --out.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as file:
            yield file
    except OSError as error:
        raise UserError(f"Cannot write to {path}: {error.strerror or error}.") from error


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


def sync_folder(path: Path) -> None:
    """Make its renames outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def parquet_bytes(table: "pa.Table") -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return sink.getvalue().to_pybytes()
