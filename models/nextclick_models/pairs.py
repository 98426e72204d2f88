"""A pair of integers as one int64 key, so that pairs can be sorted, searched and counted like numbers."""

from typing import Any, TypeVar

Keys = TypeVar("Keys", bound=Any)  # an int, or an int64 NumPy array or tensor

_SECOND_BITS = 32
_SECOND_MASK = 2**_SECOND_BITS - 1


def pack_pairs(first: Keys, second: Any) -> Keys:
    """Keys that sort by `first` and then by `second`, for 0 <= first < 2³¹ and 0 <= second < 2³². Arrays broadcast."""
    return first << _SECOND_BITS | second


def unpack_pairs(keys: Keys) -> tuple[Keys, Keys]:
    return keys >> _SECOND_BITS, keys & _SECOND_MASK
