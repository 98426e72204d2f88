"""A model version joined with the catalogue: what a replica swaps in whole."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import as_array, as_mask
from nextclick.recommender.recommender import Query, Recommendations, Recommender
from nextclick.serving.catalogue import SCHEMA
from nextclick.serving.schema import MAX_LISTED


class Shop:
    def __init__(self, recommender: Recommender, catalogue: pa.Table | None, listed_only: bool) -> None:
        self.recommender, self._listed_only = recommender, listed_only
        self._catalogue = SCHEMA.empty_table() if catalogue is None else catalogue
        self._available = None
        if catalogue is not None and not (available := as_mask(self._items["available"])).all():
            self._available = available

    def warmed(self) -> "Shop":
        """An empty session skips the model, so this scores real ones too, along each path."""
        popular = [item for item, _ in self.recommender.recommend([], k=2)]
        self.answer([Query(popular), Query(popular, candidates=popular)])
        return self

    def answer(self, queries: list[Query]) -> list[Recommendations]:
        return self.recommender.answer(queries, self._available)

    def describe(self, ids: list[str]) -> list[dict]:
        return self._items.take(np.array(self.recommender.items.known(ids), np.int64)).to_pylist()

    def search(self, text: str) -> list[dict]:
        fields = (pc.match_substring(self._items[name], text, ignore_case=True) for name in SCHEMA.names[:3])
        rows = np.flatnonzero(np.any([as_mask(found) for found in fields], axis=0))
        clicks = self.recommender.model.clicks.numpy()[rows]
        return self._items.take(rows[np.argsort(-clicks, kind="stable")[:MAX_LISTED]]).to_pylist()

    @cached_property
    def _items(self) -> pa.Table:
        """Row i is the model's item i."""
        ids = pa.array(self.recommender.items.ids, pa.string())
        listed = self._catalogue.take(pc.index_in(ids, as_array(self._catalogue["item_id"])))
        available = listed["available"].fill_null(not self._listed_only)
        return pa.table([ids, listed["title"], listed["category"], available], schema=SCHEMA)
