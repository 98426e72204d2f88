"""Putting a dataset in its place whole. Its files get a new folder, and writing the manifest commits them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from uuid import uuid4

from nextclick.datasets.folder import MANIFEST, Dataset, DatasetManifest
from nextclick.storage.files import write_whole, writing_to
from nextclick.storage.folders import claimed, remove_tree
from nextclick.storage.locks import HeldLock
from nextclick.storage.paths import Location

_FILES = "files-"


def claim(out: Location) -> AbstractContextManager[HeldLock]:
    return claimed(out, "prepared dataset", MANIFEST, _FILES + "[0-9a-f]{8}")


@contextmanager
def draft_of(out: Location) -> Iterator[Location]:
    """A folder for the files. Afterwards only the one that the manifest names is kept, so `out` must be claimed."""
    _committed(out)  # a manifest that cannot be read may be someone else's
    draft = out / f"{_FILES}{uuid4().hex[:8]}"
    try:
        with writing_to(out):
            draft.mkdir(parents=True)
        yield draft
    finally:
        for folder in {*out.glob(_FILES + "[0-9a-f]" * 8)} - {_committed(out)}:
            remove_tree(folder)


def commit(out: Location, manifest: DatasetManifest) -> None:
    write_whole(out / MANIFEST, manifest.model_dump_json(indent=2).encode())


def _committed(out: Location) -> Location | None:
    return out / Dataset.open(out).manifest.files if Dataset.exists(out) else None
