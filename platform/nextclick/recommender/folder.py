"""Versioned model folders. A version is written whole, then renamed into place, then made current."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from nextclick.errors import UserError
from nextclick.recommender.card import FORMAT_VERSION, ModelCard
from nextclick.recommender.files import write_whole
from nextclick.recommender.manifests import read_manifest
from nextclick.recommender.recommender import Recommender
from nextclick.recommender.vocabulary import Vocabulary
from nextclick_models.contract import Model
from nextclick_models.registry import MODELS, model_type

CURRENT = "current.json"
VERSIONS = "versions"
REPORT = "report.html"  # of the latest training run
CARD, WEIGHTS, ITEMS, USERS = "model.json", "weights.safetensors", "items.parquet", "users.parquet"


class _Current(BaseModel):
    format_version: int = FORMAT_VERSION
    version: int


def publish(
    folder: Path, model: Model, card: ModelCard, items: pa.Array, users: pa.Array, extras: Mapping[str, bytes]
) -> int:
    """Add a version and make it current. Earlier versions stay. `extras` are further files, by name."""
    versions = folder / VERSIONS
    versions.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=versions) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        write_whole(draft / WEIGHTS, save({name: value.contiguous() for name, value in model.state_dict().items()}))
        write_whole(draft / ITEMS, _parquet("item_id", items))
        write_whole(draft / USERS, _parquet("user_id", users))
        write_whole(draft / CARD, card.model_dump_json(indent=2).encode())
        for name, content in extras.items():
            write_whole(draft / name, content)
        version = 1 + max((int(path.name) for path in versions.iterdir() if path.name.isdecimal()), default=0)
        draft.rename(version_folder(folder, version))
    write_whole(folder / CURRENT, _Current(version=version).model_dump_json().encode())
    return version


def current_version(folder: Path) -> int:
    if not (folder / CURRENT).is_file():
        reason = f"it has no {CURRENT}" if folder.exists() else "it does not exist"
        raise UserError(f"{folder} is not a model folder: {reason}. `nextclick train LOG --out FOLDER` makes one.")
    return read_manifest(folder / CURRENT, _Current, FORMAT_VERSION).version


def read_card(folder: Path, version: int) -> ModelCard:
    return read_manifest(version_folder(folder, version) / CARD, ModelCard, FORMAT_VERSION)


def load(folder: str | Path, version: int | None = None) -> Recommender:
    """Open a model folder's current version, or the given one, on the CPU."""
    folder = Path(folder)
    version = current_version(folder) if version is None else version
    path, card = version_folder(folder, version), read_card(folder, version)
    if card.model not in MODELS:
        raise UserError(f"{path} holds a {card.model!r} model, which this nextclick does not have: upgrade it.")
    kind = model_type(card.model)
    try:
        model = kind(kind.settings_type.model_validate(card.settings))
        model.restore(load_file(path / WEIGHTS))
        items, users = (Vocabulary(pq.ParquetFile(path / file).read()[0].to_pylist()) for file in (ITEMS, USERS))
    except (OSError, RuntimeError, SafetensorError, ValidationError, pa.ArrowInvalid) as error:
        raise UserError(f"{path} is damaged: {error}") from error
    if len(items) != model.item_count:
        raise UserError(f"{path} is damaged: it names {len(items)} items but has weights for {model.item_count}.")
    return Recommender(model.eval(), items, users, card, version)


def version_folder(folder: Path, version: int) -> Path:
    return folder / VERSIONS / f"{version:06d}"


def _parquet(column: str, ids: pa.Array) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({column: ids}), sink)
    return sink.getvalue().to_pybytes()
