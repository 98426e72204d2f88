"""Cells of any type as text, and text as ids."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Column = pa.Array | pa.ChunkedArray
Mask = NDArray[np.bool_]

NO_TEXT = pa.scalar(None, pa.string())


def as_array(column: Column) -> pa.Array:
    array = column
    if isinstance(column, pa.ChunkedArray):
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(array.type, pa.JsonType):
        return array.storage
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def as_mask(flags: Column) -> Mask:
    return pc.fill_null(flags, False).to_numpy(zero_copy_only=False)


def is_text(array: pa.Array) -> bool:
    return array.type in (pa.string(), pa.large_string())


def as_text(column: Column) -> pa.Array:
    """Trimmed, with null for an empty cell. A whole float or decimal is spelled as its integer."""
    array = as_array(column)
    if pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if pa.types.is_floating(array.type):
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        integers = array.cast(pa.int64(), safe=False).cast(pa.string())
        return pc.if_else(whole, integers, pc.if_else(pc.is_nan(array), NO_TEXT, array.cast(pa.string())))
    if pa.types.is_decimal(array.type):
        return pc.replace_substring_regex(array.cast(pa.string()), r"\.0+$|(\.\d*[1-9])0+$|^(0)E-\d+$", r"\1\2")
    if isinstance(array.type, pa.UuidType):
        return pa.array([value and str(value) for value in array.to_pylist()], pa.string())
    text = pc.utf8_trim_whitespace(array.cast(pa.string()))
    return pc.if_else(pc.equal(text, ""), NO_TEXT, text)


def share_matching(text: pa.Array, pattern: str) -> float:
    """Of the cells that are not empty."""
    return pc.mean(pc.match_substring_regex(text, pattern)).as_py() or 0.0


def as_ids(column: Column, missing: Sequence[str], written_as_floats: bool = False) -> pa.Array:
    text = as_text(column)
    if pa.types.is_integer(column.type) and not any(name.lstrip("-").isdecimal() for name in missing):
        return text
    if written_as_floats and pc.any(pc.ends_with(text, ".0")).as_py():
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    return pc.if_else(pc.is_in(text, pa.array(missing, pa.string())), NO_TEXT, text)


def may_be_written_as_floats(ids: pa.Array) -> bool:
    """Among integers, 12.0 is what pandas makes of 12. Beside an id such as 12.5, it is an id of its own."""
    return share_matching(ids, r"^-?\d+\.(\d*[1-9]\d*|00+)$") == 0


def rounded_ids(column: Column) -> Mask:
    """Floats too large to hold every digit of an integer, and the text that a spreadsheet makes of them: 2.1E+18."""
    array = as_array(column)
    if pa.types.is_floating(array.type):
        values = array.to_numpy(zero_copy_only=False)
        return np.abs(values) > 2.0 ** (np.finfo(values.dtype).nmant + 1)
    if is_text(array) and b"+" in bytes(pa.concat_arrays([array]).buffers()[2] or b""):  # far quicker than the pattern
        return as_mask(pc.match_substring_regex(array, r"^\s*\d([.,]\d+)?[eE]\+[1-9]\d\s*$"))
    return np.zeros(len(array), bool)


def as_amounts(column: Column) -> NDArray[np.float64]:
    """Prices and quantities, with NaN for none. Text may have a currency sign, thousands and a decimal comma."""
    text = pc.replace_substring_regex(as_text(column), r"^[^\d-]*[^\d.-]|[\s'’\x{a0}]|\D+$", "")
    has_decimal_comma = pc.match_substring_regex(text, r",(\d\d?|\d{4,})$")
    with_point = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    text = pc.if_else(has_decimal_comma, with_point, pc.replace_substring(text, ",", ""))
    numbers = pc.if_else(pc.match_substring_regex(text, r"^-?\d*\.?\d+([eE][+-]?\d\d?)?$"), text, NO_TEXT)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)
