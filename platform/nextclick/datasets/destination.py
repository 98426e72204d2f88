"""Putting a dataset in its place whole, and only over another dataset."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from nextclick.datasets.folder import ITEMS, MANIFEST, USERS, Dataset
from nextclick.errors import UserError


def check_destination(out: Path) -> None:
    """Allows a new or empty folder, or a dataset with nothing else in it."""
    try:
        if not out.exists() or (out.is_dir() and not any(out.iterdir())):
            return
        if not Dataset.exists(out):
            raise UserError(f"{out} exists and is not a prepared dataset. Choose another place.")
        periods = Dataset.open(out).manifest.periods.values()
        own = {MANIFEST, ITEMS, USERS, *(shard.file for period in periods for shard in period.shards)}
        if others := sorted(path.name for path in out.iterdir() if path.name not in own):
            raise UserError(f"{out} holds {others[0]} beside its dataset. Move that, or choose another place.")
    except OSError as error:
        raise UserError(f"Cannot write to {out}: {error.strerror}.") from error


@contextmanager
def draft_of(out: Path) -> Iterator[Path]:
    """A sibling folder that takes the place of `out` if the block succeeds."""
    check_destination(out)
    out = out.resolve()
    draft = out.with_name(f".{out.name}.{uuid4().hex[:8]}")
    replaced = draft.with_name(f"{draft.name}.old")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise UserError(f"Cannot write to {out.parent}: {error.strerror}.") from error
    try:
        yield draft
        check_destination(out)
        if out.exists():
            out.rename(replaced)
        draft.rename(out)
        shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
