"""A prepared dataset on disk: its manifest, and reading it back without Ray."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from nextclick.errors import UserError
from nextclick.storage.files import read_parquet
from nextclick.storage.manifests import read_manifest
from nextclick.storage.paths import Location
from nextclick_models.clicks import Clicks
from nextclick_models.sessions import Sessions, offsets_of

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

    file: str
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
    files: str = ""  # the folder, beside the manifest, that has all the other files
    fingerprint: str
    has_times: bool
    unordered: bool = False  # a row holds one user's items, and periods are random shares of those
    test_is_separate: bool  # the test period is a log of its own, never to be learned from
    options: dict[str, object]
    steps: list[Step]
    periods: dict[PeriodName, Period]


@dataclass(frozen=True)
class Dataset:
    path: Location
    manifest: DatasetManifest

    @staticmethod
    def exists(path: Location) -> bool:
        return (path / MANIFEST).is_file()

    @classmethod
    def open(cls, path: Location) -> "Dataset":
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

    @property
    def files(self) -> Location:
        return self.path / self.manifest.files

    def item_ids(self) -> pa.Array:
        return read_parquet(self.files / ITEMS, ["item_id"])[0].combine_chunks()

    def user_ids(self) -> pa.Array:
        return read_parquet(self.files / USERS)[0].combine_chunks()

    def sessions(self, shard: Shard) -> Sessions:
        timed = self.manifest.has_times
        table = read_parquet(self.files / shard.file, ["items", "user", *["times"] * timed])
        offsets = offsets_of(pc.list_value_length(table["items"]).to_numpy())
        if timed:
            clock = pc.list_flatten(table["times"]).to_numpy()[offsets[1:] - 1] / 1e9
        else:
            clock = shard.first_session + np.arange(shard.sessions, dtype=float)
        items = pc.list_flatten(table["items"]).to_numpy().astype(np.int64)
        return Sessions(Clicks({"item": items}), offsets, table["user"].to_numpy().astype(np.int64), clock)
