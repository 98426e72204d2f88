"""Which version of a model folder is current. Replacing current.json is the one step that commits any change."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import BaseModel

from nextclick.errors import UserError
from nextclick.recommender.card import FORMAT_VERSION, ModelCard
from nextclick.storage.files import write_whole
from nextclick.storage.locks import lock
from nextclick.storage.manifests import read_manifest
from nextclick.storage.paths import Location, Remote

CURRENT = "current.json"
VERSIONS = "versions"
CARD = "model.json"
REPORT = "report.html"  # of the latest training run
ONLINE = "online"  # the folder of the event log and the live reservoir


class LiveAccuracy(BaseModel, frozen=True):
    """On the latest clicks, each scored before it was learned from."""

    examples: int
    hit_rate: float
    reciprocal_rank: float


class Learning(BaseModel, frozen=True):
    """How far online learning has come. It outlasts rollbacks and new training runs."""

    log: str = ""  # the identity of the event log
    position: int = 0  # of the last event that an update has consumed
    reservoir: str | None = None  # a file in ONLINE; None for the current version's own
    updates: int = 0
    rejected_updates: int = 0
    last_rejection: str | None = None
    accuracy: LiveAccuracy | None = None

    def within(self, log: str) -> "Learning":
        """A position means nothing in another log."""
        return self if log == self.log else self.model_copy(update={"log": log, "position": 0})


class Current(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    version: int
    latest: int | None = None  # an online update with a higher number was never committed
    learning: Learning = Learning()


def read_current(folder: Location) -> Current:
    if not (folder / CURRENT).is_file():
        reason = f"it has no {CURRENT}" if folder.exists() else "it does not exist"
        raise UserError(f"{folder} is not a model folder: {reason}. `nextclick train LOG --out FOLDER` makes one.")
    return read_manifest(folder / CURRENT, Current, FORMAT_VERSION)


def write_current(folder: Location, current: Current) -> None:
    write_whole(folder / CURRENT, current.model_dump_json(indent=2).encode())


@contextmanager
def locked(folder: Location) -> Iterator[None]:
    """Held from reading current.json to replacing it."""
    with lock(folder / VERSIONS / ".lock"):
        yield


def version_folder(folder: Location, version: int) -> Location:
    return folder / VERSIONS / f"{version:06d}"


def read_card(folder: Location, version: int) -> ModelCard:
    return read_manifest(version_folder(folder, version) / CARD, ModelCard, FORMAT_VERSION)


def stored_versions(folder: Location) -> list[int]:
    """In S3, which cannot rename a folder, a version is there for as long as its card is."""
    numbered = (path for path in (folder / VERSIONS).glob("*") if path.name.isdecimal())
    return sorted(int(path.name) for path in numbered if not isinstance(path, Remote) or (path / CARD).exists())


def cards(folder: Location) -> dict[int, ModelCard | UserError]:
    """Each committed version's card, or why it cannot be read."""
    current = read_current(folder)
    found: dict[int, ModelCard | UserError] = {}
    for version in stored_versions(folder):
        try:
            card = read_card(folder, version)
        except UserError as error:
            found[version] = error
            continue
        if card.events is None or version <= max(current.version, current.latest or version):
            found[version] = card
    return found
