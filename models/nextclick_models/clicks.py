"""Clicks as aligned columns. Code that slices, joins or filters them names no column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Kind(IntEnum):
    """What a shopper did with an item. The numbers are stored in datasets and event logs."""

    VIEW = 0
    CART = 1
    PURCHASE = 2
    REMOVE = 3
    IMPRESSION = 4


CLICK_KINDS = (Kind.VIEW, Kind.CART, Kind.PURCHASE)  # only these enter a session

# Each column beside `item`, with the value, and so the type, that it has where a source says nothing.
DEFAULTS: dict[str, np.generic] = {
    "time": np.float64("nan"),  # Unix seconds
    "kind": np.int8(Kind.VIEW),
    "value": np.float64("nan"),  # of a purchase
}


@dataclass(frozen=True)
class Clicks:
    """Row i of each column is about click i. Only `item` has to be present."""

    columns: Mapping[str, NDArray]

    @classmethod
    def join(cls, parts: Sequence["Clicks"]) -> "Clicks":
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return cls({name: np.concatenate([part.column(name) for part in parts]) for name in names})

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: slice | NDArray) -> "Clicks":
        return Clicks({name: values[rows] for name, values in self.columns.items()})

    @property
    def items(self) -> NDArray[np.int64]:
        return self.columns["item"]

    def column(self, name: str) -> NDArray:
        if name in self.columns:
            return self.columns[name]
        return np.full(len(self), DEFAULTS[name])

    def with_columns(self, **columns: NDArray) -> "Clicks":
        return Clicks({**self.columns, **columns})
