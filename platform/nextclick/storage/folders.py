"""Folders that a run writes into."""

import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from nextclick.errors import UserError
from nextclick.storage.errors import LockLost
from nextclick.storage.files import writing_to
from nextclick.storage.locks import HeldLock, lock
from nextclick.storage.paths import Location, Remote

_LOCK = ".lock"
_LEFT_BY_A_CRASH = r"\.lock|\..+\.[0-9a-f]{8}"  # the lock, and drafts of files


def remove_tree(folder: Location) -> None:
    """As far as it can."""
    if isinstance(folder, Remote):
        with suppress(OSError):
            folder.store.delete_dir(folder.key)
    else:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def claimed(out: Location, kind: str, marker: str, leftovers: str) -> Iterator[HeldLock]:
    """Holds a folder for one run. It must have the file `marker`, or only names that match `leftovers`."""
    with ExitStack() as stack:
        with writing_to(out):
            is_new = not out.exists()
            if not is_new and not (out.is_dir() and _is_ours(out, marker, leftovers)):
                raise UserError(f"{out} exists and is not a {kind}. Choose another --out.")
            if is_new and isinstance(out, Path):
                stack.callback(_remove_if_empty, out)
            try:
                held = stack.enter_context(lock(out / _LOCK, wait=False))
            except Timeout:
                raise UserError(f"Another run is writing to {out}.") from None
        if isinstance(out, Path):
            stack.callback(_remove_lock_file, out / _LOCK, held)
        yield held


@contextmanager
def scratch_folder(path: Location) -> Iterator[Location]:
    """Empty at the start, and gone at the end."""
    remove_tree(path)
    try:
        with writing_to(path.parent):
            path.mkdir(parents=True, exist_ok=True)
        yield path
    finally:
        remove_tree(path)


def _is_ours(folder: Location, marker: str, leftovers: str) -> bool:
    names = {path.name for path in folder.iterdir()}
    return marker in names or all(re.fullmatch(f"{leftovers}|{_LEFT_BY_A_CRASH}", name) for name in names)


def _remove_lock_file(path: Path, held: HeldLock) -> None:
    with suppress(LockLost):  # then it is another run's
        held.check()
        path.unlink(missing_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
