"""A prepared dataset on disk: its manifest, and reading it back without Ray."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from nextclick.errors import UserError
from nextclick.recommender.manifests import read_manifest
from nextclick_models.sessions import Ints, Sessions, offsets_of

FORMAT_VERSION = 1
MANIFEST = "dataset.json"
ITEMS = "items.parquet"  # item_id, then one column of click counts for each period; row i is item i
USERS = "users.parquet"  # user_id; row i is user i

PeriodName = Literal["train", "validation", "test"]
PERIODS: tuple[PeriodName, ...] = ("train", "validation", "test")


class Shard(BaseModel, frozen=True):
    """A Parquet file of consecutive sessions, one a row, in the order in which they ended.

    Columns: session_id string, user int32 (-1 for none), items list<int32>, and times list<int64> in Unix
    nanoseconds where the log has times.
    """

    file: str  # relative to the dataset's folder
    first_session: int  # how many sessions of the dataset come before this shard's
    sessions: int
    clicks: int

    @property
    def examples(self) -> int:
        return self.clicks - self.sessions


class Period(BaseModel, frozen=True):
    """Ids are numbered by the period that first has them, so each period's vocabulary extends the one before."""

    shards: list[Shard]
    items: int  # vocabulary sizes once this period is taken in
    users: int
    fingerprint: str

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)


class Step(BaseModel, frozen=True):
    name: str
    dropped_rows: int
    remaining_rows: int


class DatasetManifest(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    has_times: bool
    unordered: bool = False  # a row holds one user's items, and periods are random shares of those
    test_is_separate: bool  # the test period is a log of its own, never to be learned from
    options: dict[str, object]
    steps: list[Step]
    periods: dict[PeriodName, Period]


@dataclass(frozen=True)
class Dataset:
    path: Path
    manifest: DatasetManifest

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / MANIFEST).is_file()

    @classmethod
    def open(cls, path: Path) -> "Dataset":
        if not cls.exists(path):
            raise UserError(f"{path} is not a prepared dataset: it has no {MANIFEST}.")
        return cls(path.resolve(), read_manifest(path / MANIFEST, DatasetManifest, FORMAT_VERSION))

    def examples(self, period: PeriodName) -> int:
        """Clicks that can be predicted: in a session, all but the first."""
        own = self.manifest.periods[period]
        return sum(shard.clicks for shard in own.shards) if self.manifest.unordered else own.examples

    def describe(self) -> str:
        periods = self.manifest.periods
        examples = ", ".join(f"{self.examples(name):,} {name}" for name in PERIODS)
        return f"{periods['test'].items:,} items; examples: {examples}; fingerprint {self.manifest.fingerprint}"

    def item_ids(self) -> pa.Array:
        return pq.read_table(self.path / ITEMS, columns=["item_id"])["item_id"].combine_chunks()

    def user_ids(self) -> pa.Array:
        return pq.read_table(self.path / USERS)["user_id"].combine_chunks()

    def item_clicks(self, period: PeriodName) -> Ints:
        """How often the period clicks each item of its vocabulary."""
        clicks = pq.read_table(self.path / ITEMS, columns=[period])[period].to_numpy()
        return clicks[: self.manifest.periods[period].items].astype(np.int64)

    def sessions(self, shard: Shard) -> Sessions:
        timed = self.manifest.has_times
        table = pq.ParquetFile(self.path / shard.file).read(["items", "user", *["times"] * timed], use_threads=False)
        offsets = offsets_of(pc.list_value_length(table["items"]).to_numpy())
        if timed:
            clock = pc.list_flatten(table["times"]).to_numpy()[offsets[1:] - 1] / 1e9
        else:
            clock = shard.first_session + np.arange(shard.sessions, dtype=float)
        items = pc.list_flatten(table["items"]).to_numpy().astype(np.int64)
        return Sessions(items, offsets, table["user"].to_numpy().astype(np.int64), clock)
