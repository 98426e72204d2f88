"""Writing and opening versions. One is written whole, with its card last, and then made current."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pyarrow as pa
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from nextclick.errors import UserError
from nextclick.items.table import ItemTable
from nextclick.recommender.card import FORMAT_VERSION, ModelCard
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.versions import (
    CARD,
    ITEMS,
    VERSIONS,
    Current,
    cards,
    locked,
    read_card,
    read_current,
    stored_versions,
    version_folder,
    write_current,
)
from nextclick.recommender.vocabulary import Vocabulary
from nextclick.storage.errors import StorageUnavailable, raise_if_transient
from nextclick.storage.files import on_disk, parquet_bytes, read_parquet, sync_folder, write_whole, writing_to
from nextclick.storage.folders import remove_tree
from nextclick.storage.paths import Location, PathLike, Remote, locate
from nextclick_models.contract import Model
from nextclick_models.registry import MODELS, model_type

WEIGHTS, USERS = "weights.safetensors", "users.parquet"


def version_files(model: Model, items: ItemTable, users: pa.Array | Sequence[str]) -> dict[str, bytes]:
    return {
        WEIGHTS: save({name: value.contiguous() for name, value in model.state_dict().items()}),
        ITEMS: items.to_parquet(),
        USERS: parquet_bytes(pa.table({"user_id": users}, pa.schema({"user_id": pa.string()}))),
    }


def publish(folder: Location, card: ModelCard, files: Mapping[str, bytes]) -> int:
    """Add a trained version, and make it current unless its card holds it back. Earlier versions stay."""
    with locked(folder) as held:
        try:
            current = read_current(folder)
        except StorageUnavailable:
            raise
        except UserError:  # there is none, or it is damaged
            current = None
        version = write_version(folder, card, files, current)
        if current is None:
            current = Current(version=version, base=version)
        elif not card.held_back:
            current = current.switched_to(version, base=version)
        write_current(folder, current.model_copy(update={"latest": version}), held)
    return version


def write_version(folder: Location, card: ModelCard, files: Mapping[str, bytes], current: Current | None) -> int:
    """The caller holds the lock, so anything unfinished in the folder was left by a crash."""
    uncommitted = set(stored_versions(folder)) - cards(folder).keys() if current else set()
    for path in (folder / VERSIONS).glob(".draft-*"):
        remove_tree(path)
    for version in uncommitted:
        remove_version(folder, version)
    version = 1 + max([*stored_versions(folder), (current and current.latest) or 0])
    stamp = {
        "format_version": FORMAT_VERSION,
        "published": datetime.now(UTC),
        "previous": current and current.version,
        "base": card.base if card.events else version,
        "checksums": {name: zlib.crc32(content) for name, content in files.items()},
    }
    with _draft(version_folder(folder, version)) as draft:
        for name, content in {**files, CARD: card.model_copy(update=stamp).model_dump_json(indent=2).encode()}.items():
            write_whole(draft / name, content)
    return version


def remove_version(folder: Location, version: int) -> None:
    """It leaves its place in one step, so that a crash leaves no half of it there."""
    path = version_folder(folder, version)
    if isinstance(path, Remote):
        (path / CARD).unlink(missing_ok=True)
    else:
        path = path.rename(path.with_name(f".draft-{uuid4().hex}"))
    remove_tree(path)


def rollback(model: PathLike, version: int | None = None) -> int:
    """Make a version current: by default, the one that the current one replaced. A running server follows."""
    folder = locate(model)
    read_current(folder)
    with writing_to(folder), locked(folder) as held:
        current, known = read_current(folder), cards(folder)
        if version is None:
            version = _replaced_by(current.version, known)
        if version not in known:
            raise UserError(f"{folder} has no version {version}. It has {', '.join(map(str, known))}.")
        write_current(folder, current.switched_to(version, load(folder, version).card.base), held)
    return version


def load(folder: PathLike, version: int | None = None) -> Recommender:
    """Open a model folder's current version, or the given one, on the CPU."""
    folder = locate(folder)
    version = read_current(folder).version if version is None else version
    path, card = version_folder(folder, version), read_card(folder, version)
    if card.model not in MODELS:
        raise UserError(f"{path} holds a {card.model!r} model, which this nextclick does not have: upgrade it.")
    kind = model_type(card.model)
    try:
        with on_disk(path) as files:
            for name, checksum in card.checksums.items():
                if _checksum(files / name) != checksum:
                    raise UserError(f"{path} is damaged: {name} has changed since it was written.")
            item_table = ItemTable.read(files / ITEMS)
            users = Vocabulary(read_parquet(files / USERS)[0].to_pylist())
            model = kind(kind.settings_type.model_validate(card.settings))
            model.restore(load_file(files / WEIGHTS), users=len(users))
    except (OSError, RuntimeError, SafetensorError, ValidationError, pa.ArrowInvalid) as error:
        raise_if_transient(error, path)
        raise UserError(f"{path} is damaged: {error}") from error
    items = Vocabulary(item_table.numbered_ids.to_pylist())
    if len(items) != model.item_count:
        raise UserError(f"{path} is damaged: it names {len(items)} items but has weights for {model.item_count}.")
    return Recommender(model.eval(), items, users, card, version, item_table)


@contextmanager
def _draft(path: Location) -> Iterator[Location]:
    if isinstance(path, Remote):
        remove_tree(path)
        yield path
        return
    with TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
        draft = Path(scratch, "draft")  # which gets the usual permissions
        draft.mkdir()
        yield draft
        draft.rename(path)
    sync_folder(path.parent)


def _replaced_by(version: int, known: Mapping[int, ModelCard | UserError]) -> int:
    """Where that one has been pruned, the nearest before it."""
    card = known.get(version)
    limit = card.previous if isinstance(card, ModelCard) and card.previous else version - 1
    held_back = {number for number, own in known.items() if isinstance(own, ModelCard) and own.held_back}
    if not (earlier := [number for number in known if number == limit or (number < limit and number not in held_back)]):
        raise UserError(f"There is no version before {version} to go back to.")
    return max(earlier)


def _checksum(path: Path) -> int:
    with path.open("rb") as file:
        return reduce(lambda crc, block: zlib.crc32(block, crc), iter(partial(file.read, 1 << 22), b""), 0)
