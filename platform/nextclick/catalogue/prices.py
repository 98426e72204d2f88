"""Prices as shops write them: 9.99, 1.299,00 €, $1,299 or 9 EUR."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nextclick.catalogue.values import first_value, map_distinct, text_of
from nextclick.logs.cells import Column, Mask, as_array, as_mask, as_text

_CURRENCY = r"[\p{L}\p{Sc}]{1,4}\.?"
_PRICE = (
    rf"^(?P<before>{_CURRENCY}(?: \p{{Sc}})?)?[\s\p{{Zs}}]*"
    r"(?P<number>\d+(?:[.,]\d+|['’\p{Zs}]\d{3})*|[.,]\d+)(?:[.,][-–]*)?"
    rf"[\s\p{{Zs}}]*(?P<after>{_CURRENCY})?$"
)
_DOUBTFUL = r"^[1-9]\d{0,2}[.,]\d{3}$"


class Prices(NamedTuple):
    amounts: NDArray[np.float64]  # NaN where there is none
    currencies: pa.Array
    notes: list[str]


def read_prices(name: str, column: Column) -> Prices:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        amounts = as_array(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return Prices(amounts, pa.nulls(len(column), pa.string()), [])
    encoded = first_value(text_of(column)).dictionary_encode()
    before, number, after = pc.extract_regex(pc.utf8_normalize(encoded.dictionary, "NFKC"), _PRICE).flatten()
    number = pc.replace_substring_regex(number, r"[^\d.,]", "")
    doubtful = as_mask(pc.match_substring_regex(number, _DOUBTFUL))
    sure = number.filter(~doubtful)
    with_comma = _has_decimal_comma(sure)
    votes = int(with_comma.sum()) - int(_has_decimal_comma(_swap_marks(sure)).sum())
    has_comma = np.where(doubtful, votes > 0, _has_decimal_comma(number))
    number = pc.replace_substring(pc.if_else(has_comma, _swap_marks(number), number), ",", "")
    readable = as_mask(pc.match_substring_regex(number, r"^\d*\.?\d+$"))
    values = pc.if_else(readable, number, None).cast(pa.float64())

    notes = []
    if not readable.all():
        example = encoded.dictionary[int(readable.argmin())].as_py()
        notes.append(f"{name} has cells such as {example!r:.60} that are no price, so their items have none")
    if doubtful.any() and not votes:
        row = int(doubtful.argmax())
        notes.append(f"{name} {encoded.dictionary[row].as_py()!r} is read as {values[row].as_py():g}: write decimals")
    currencies = pc.coalesce(as_text(after), as_text(before))
    return Prices(values.take(encoded.indices).to_numpy(zero_copy_only=False), currencies.take(encoded.indices), notes)


def _has_decimal_comma(numbers: pa.Array) -> Mask:
    """Its only comma is its last mark, or it has several points."""
    return as_mask(pc.match_substring_regex(numbers, r"^[\d.]*,\d+$|^\d+(\.\d{3}){2,}$"))


def _swap_marks(numbers: pa.Array) -> pa.Array:
    for old, new in (",", "_"), (".", ","), ("_", "."):
        numbers = pc.replace_substring(numbers, old, new)
    return numbers


def currency_in(name: str) -> str | None:
    """Of a column such as Price (EUR) or price_usd."""
    found = re.search(r"[(\[]([A-Z]{3}|[€$£¥])[)\]]|(?i:price[ _](eur|usd|gbp))$", name)
    return found and (found[1] or found[2]).upper()


def on_sale_now(starts: pa.Array, ends: pa.Array) -> Mask:
    """An end may be a whole period, as START/END. A date that cannot be read means no sale."""
    now = datetime.now(UTC)

    def has_begun(start: str) -> bool:
        return (moment := _moment(start)) is not None and moment <= now

    def goes_on(end: str) -> bool:
        if end.count("/") == 1:
            return has_begun(end.partition("/")[0]) and goes_on(end.partition("/")[2])
        last_day = timedelta() if ":" in end else timedelta(days=1)
        return (moment := _moment(end)) is not None and now - last_day <= moment

    begun, going_on = map_distinct(starts, has_begun, pa.bool_()), map_distinct(ends, goes_on, pa.bool_())
    return as_mask(pc.and_(begun.fill_null(True), going_on.fill_null(True)))


def _moment(text: str) -> datetime | None:
    try:
        moment = dateutil.parser.parse(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
