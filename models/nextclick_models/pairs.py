"""A pair of integers as one int64 key, so that pairs can be sorted, searched and counted like numbers."""

from typing import Any

_SECOND_BITS = 32
_SECOND_MASK = 2**_SECOND_BITS - 1


def pack_pairs[Keys: Any](first: Keys, second: Any) -> Keys:  # an int, or an int64 array or tensor
    """Keys that sort by `first` and then by `second`, for 0 <= first < 2³¹ and 0 <= second < 2³². Arrays broadcast."""
    return first << _SECOND_BITS | second


def unpack_pairs[Keys: Any](keys: Keys) -> tuple[Keys, Keys]:
    return keys >> _SECOND_BITS, keys & _SECOND_MASK
