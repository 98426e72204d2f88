"""A uniform sample of all the examples that a model has met. It holds raw ids, and so fits any version."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nextclick.datasets.folder import Dataset, PeriodName
from nextclick.errors import UserError
from nextclick.recommender.vocabulary import Vocabulary
from nextclick.storage.files import parquet_bytes, read_parquet
from nextclick.storage.paths import Location
from nextclick_models.sessions import UNKNOWN, Ints, Prefixes, offsets_of

RESERVOIR = "reservoir.parquet"
CAPACITY = 50_000
_PREFIX_CLICKS = 20
_SCHEMA = pa.schema({"user": pa.string(), "items": pa.list_(pa.string()), "target": pa.string()})


@dataclass(frozen=True)
class Reservoir:
    examples: pa.Table
    seen: int

    @classmethod
    def of_dataset(cls, dataset: Dataset, periods: Sequence[PeriodName], seed: int) -> "Reservoir":
        reservoir, random = cls(_SCHEMA.empty_table(), 0), np.random.default_rng(seed)
        ids = dataset.item_ids(), dataset.user_ids()
        for shard in (shard for period in periods for shard in dataset.manifest.periods[period].shards):
            reservoir = reservoir.offered(*dataset.sessions(shard).examples(), *ids, CAPACITY, random)
        return reservoir

    @classmethod
    def read(cls, path: Location) -> "Reservoir":
        try:
            table = read_parquet(path)
        except (OSError, pa.ArrowInvalid) as error:
            raise UserError(f"Cannot read the reservoir {path}: {error}") from error
        return cls(table.cast(_SCHEMA), int(table.schema.metadata[b"seen"]))

    def to_bytes(self) -> bytes:
        return parquet_bytes(self.examples.replace_schema_metadata({"seen": str(self.seen)}))

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, rows: slice) -> "Reservoir":
        return Reservoir(self.examples[rows], self.seen)

    def offered(
        self,
        prefixes: Prefixes,
        targets: Ints,
        item_ids: pa.Array,
        user_ids: pa.Array,
        capacity: int,
        random: np.random.Generator,
    ) -> "Reservoir":
        """The same in distribution as letting the t-th example replace a random one with probability size / t."""
        size = min(capacity, len(self) + len(targets) if len(self) == self.seen else len(self))
        entering = _drawn_from_first(len(targets), self.seen, size, random)
        rows = random.choice(len(targets), entering, replace=False)
        chosen = prefixes[rows].latest(_PREFIX_CLICKS)
        columns = [
            user_ids.take(pa.array(chosen.users, mask=chosen.users == UNKNOWN)),
            pa.ListArray.from_arrays(offsets_of(chosen.lengths), item_ids.take(chosen.flat_items()[0])),
            item_ids.take(targets[rows]),
        ]
        kept = self.sample(size - entering, random).examples
        return Reservoir(pa.concat_tables([kept, pa.table(columns, schema=_SCHEMA)]), self.seen + len(targets))

    def sample(self, count: int, random: np.random.Generator) -> "Reservoir":
        """In a random order."""
        rows = random.choice(len(self), min(count, len(self)), replace=False)
        return Reservoir(self.examples.take(rows), self.seen)

    def encoded(self, items: Vocabulary, users: Vocabulary) -> tuple[Prefixes, Ints]:
        """The examples that make sense in a vocabulary. After a rollback it may lack some of their items."""
        prefixes = Prefixes.of(
            [items.known(prefix) for prefix in self.examples["items"].to_pylist()],
            users.encode(self.examples["user"].to_pylist()).tolist(),
        )
        targets = items.encode(self.examples["target"].to_pylist())
        usable = (prefixes.lengths > 0) & (targets != UNKNOWN)
        return prefixes[usable], targets[usable]


def _drawn_from_first(first: int, second: int, count: int, random: np.random.Generator) -> int:
    """Hypergeometric. NumPy's own refuses a billion."""
    return int((random.choice(first + second, count, replace=False) < first).sum())
