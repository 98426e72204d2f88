"""Raw ids at the edge, integers inside."""

from collections.abc import Iterable
from numbers import Integral

import numpy as np

from nextclick.errors import UserError
from nextclick_models.sessions import UNKNOWN, Ints

Id = str | int


def spelling(value: Id) -> str:
    """Ids are text. An integer stands for its decimal spelling; a float has no single one."""
    if isinstance(value, str):
        return value
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    raise UserError(f"An id must be text or an integer, but {value!r} is a {type(value).__name__}.")


def spellings(values: Iterable[Id], argument: str) -> list[str]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise UserError(f"{argument} must be a list of ids, such as [{values!r}].")
    return [spelling(value) for value in values]


class Vocabulary:
    def __init__(self, ids: list[str]) -> None:
        self.ids = ids
        self.numbers = {text: number for number, text in enumerate(ids)}

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: Iterable[str]) -> "Vocabulary":
        new = [text for text in dict.fromkeys(ids) if text not in self.numbers]
        return Vocabulary(self.ids + new) if new else self

    def known(self, ids: Iterable[str]) -> list[int]:
        return [self.numbers[text] for text in ids if text in self.numbers]

    def encode(self, ids: Iterable[str]) -> Ints:
        return np.fromiter((self.numbers.get(text, UNKNOWN) for text in ids), np.int64)
