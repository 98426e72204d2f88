"""Times as they are written -> Unix nanoseconds, with null for what is no time."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs.cells import NO_TEXT, Column, as_array, as_text, share_matching
from nextclick.logs.options import LogOptions

TIME_OF_DAY = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?$"
_YEAR_LAST = r"^(?P<first>\d{1,2})[./-] ?(?P<second>\d{1,2})[./-] ?(?P<year>\d{4}|\d\d)\b,?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
DATE = (
    rf"^\d{{4}}[./-]\d\d?[./-]\d|^\d{{8}}T\d|^\d\d?[./-] ?\d\d?[./-] ?\d\d"
    rf"|\d[a-z.]*[ /-]?{_MONTH}[ ,./-]*\d\d|{_MONTH}\.?[ -]+\d\d?\D.*\d{{4}}"
)
_NUMBER = r"^[+-]?\d{1,19}([.,]\d{0,18})?$|^[+-]?\d([.,]\d{1,18})?[eE]\+?(0?\d|1[0-8])$"
_DAY_DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1, "excel": 86400 * 10**9}
_EXCEL_DAYS_BEFORE_1970 = 25569
_EXCEL_DAYS = (32874, 54789)  # from 1990 to 2050
_LATEST = 9 * 10**18  # in the year 2255, just short of where 64 bits end
_WORDS = {
    "s": "Unix seconds",
    "ms": "Unix milliseconds",
    "us": "Unix microseconds",
    "ns": "Unix nanoseconds",
    "excel": "spreadsheet day numbers",
    "written": "written dates",
    "typed": "typed dates",
}


@dataclass(frozen=True)
class TimeReader:
    form: str  # a key of _WORDS, or a strptime pattern
    date_order: str | None = None

    @classmethod
    def of(cls, source: str, sample: Column, options: LogOptions) -> "TimeReader":
        if _is_typed(sample):
            return cls("typed")
        return cls(options.time_format or _form_of(source, as_text(sample)), options.date_order)

    def __str__(self) -> str:
        order = {"dmy": ", day first", "mdy": ", month first", None: ""}[self.date_order]
        words = _WORDS.get(self.form, self.form)
        return words + order if self.form == "written" else words

    def needs_date_order(self, sample: Column) -> bool:
        return self.form == "written" and not self.date_order and share_matching(as_text(sample), _YEAR_LAST) > 0

    def read(self, column: Column) -> pa.Array:
        if _is_typed(column):
            return _typed(as_array(column))
        text = as_text(column)
        if self.form == "excel":
            days = _numbers(text, 10**12, shift=_EXCEL_DAYS_BEFORE_1970).cast(pa.float64(), safe=False)
            # A day number's last digits are rounding error: spreadsheets keep milliseconds.
            return _numbers(as_text(pc.round(pc.multiply(days, 86400e3 / 1e12))), _NANOSECONDS["ms"])
        if self.form in _NANOSECONDS:
            return _numbers(text, _NANOSECONDS[self.form])
        distinct = text.dictionary_encode()
        if "%" in self.form:
            return _by_pattern(distinct.dictionary, self.form).take(distinct.indices)
        return _written(distinct.dictionary, self.date_order).take(distinct.indices)


def read_offsets(column: Column) -> pa.Array:
    """Milliseconds, or a time of day."""
    if pa.types.is_duration(column.type):
        return as_array(column).cast(pa.duration("ns")).cast(pa.int64())
    text = as_text(column)
    clock = pc.if_else(pc.match_substring_regex(text, TIME_OF_DAY), text, NO_TEXT)
    on_day_zero = pc.binary_join_element_wise("1970-01-01", clock, " ")
    return pc.coalesce(_numbers(text, _NANOSECONDS["ms"]), TimeReader("written").read(on_day_zero))


def settle_date_order(source: str, columns: Iterable[Column]) -> str:
    """Reads on until a number above 12 shows which of the two is the day."""
    example = ""
    for column in columns:
        text = as_text(column)
        dates = text.filter(pc.match_substring_regex(text, _YEAR_LAST))
        parts = pc.extract_regex(dates, _YEAR_LAST)
        first, second = (parts.field(name).cast(pa.int64()).to_numpy() for name in ("first", "second"))
        day_first, month_first = ((first > 12) & (second <= 12)).sum(), ((second > 12) & (first <= 12)).sum()
        if day_first != month_first:
            return "dmy" if day_first > month_first else "mdy"
        example = example or (dates[0].as_py() if len(dates) else "")
    raise UserError(
        f"{source}: no date shows whether {example!r} has the day or the month first. "
        "Add --date-order dmy or --date-order mdy."
    )


def _is_typed(column: Column) -> bool:
    return pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)


def _form_of(source: str, text: pa.Array) -> str:
    if share_matching(text, _NUMBER) <= share_matching(text, DATE):
        return "written"
    for digits, pattern in ("", "%Y%m%d"), (r"[0-2]\d[0-5]\d[0-5]\d", "%Y%m%d%H%M%S"):
        if share_matching(text, f"{_DAY_DIGITS}{digits}$") > 0.95:
            return pattern
    numbers = np.abs(_number_text(text).drop_null().cast(pa.float64()).to_numpy())
    if _EXCEL_DAYS[0] < numbers.min() and numbers.max() < _EXCEL_DAYS[1]:
        raise UserError(
            f"{source}: times such as {numbers[0]} may be a spreadsheet's day numbers, or seconds. "
            "Add --time-format excel or --time-format s."
        )
    typical = np.median(numbers)
    return next((unit for unit in ("s", "ms", "us") if typical * _NANOSECONDS[unit] < _LATEST), "ns")


def _number_text(text: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.if_else(pc.match_substring_regex(text, _NUMBER), text, NO_TEXT), ",", ".")


def _numbers(text: pa.Array, scale: int, shift: int = 0) -> pa.Array:
    """(number - shift) * scale, in exact arithmetic: a float has too few digits for nanoseconds."""
    short = (pc.max(pc.binary_length(text)).as_py() or 0) < 19
    if short and pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
        numbers, factor = text.cast(pa.int64()), pa.scalar(scale)
    else:
        exact = pc.CastOptions(pa.decimal256(37, 18), allow_decimal_truncate=True)
        numbers, factor = pc.cast(_number_text(text), options=exact), pa.scalar(Decimal(scale))
    numbers = pc.subtract(numbers, shift) if shift else numbers
    in_range = pc.if_else(pc.less(pc.abs(numbers), _LATEST // scale), numbers, pa.scalar(None, numbers.type))
    return pc.multiply(in_range, factor).cast(pa.int64(), safe=False)


def _typed(times: pa.Array) -> pa.Array:
    if pa.types.is_date(times.type):
        times = times.cast(pa.timestamp("ms"))
    scale, ticks = _NANOSECONDS[times.type.unit], times.cast(pa.int64())
    return pc.multiply(pc.if_else(pc.less(pc.abs(ticks), _LATEST // scale), ticks, None), scale)


def _written(text: pa.Array, date_order: str | None) -> pa.Array:
    for zone in "UTC", None:  # Arrow reads clean ISO times many times faster than pandas, but all or none
        try:
            text[:10].cast(pa.timestamp("ns", zone))  # a cast that fails on every value is slow
            return text.cast(pa.timestamp("ns", zone)).cast(pa.int64())
        except pa.ArrowInvalid:
            continue
    from pandas.tseries.api import guess_datetime_format

    text = pc.if_else(pc.match_substring_regex(text, DATE), text, NO_TEXT)  # pandas would take "now" and "2016"
    # Year-first dates leave pandas no order to guess. With none settled, a year-last date is a bad row.
    year_first = {"dmy": r"\3-\2-\1", "mdy": r"\3-\1-\2", None: "?"}[date_order]
    text = pc.replace_substring_regex(text, r"^(\d\d?[./-] ?\d\d?[./-] ?)(\d\d)\b", r"\120\2")
    text = pc.replace_substring_regex(text, _YEAR_LAST, year_first)
    text = pc.replace_substring_regex(text, r"(/\d{4}):", r"\1 ")  # as web servers write it
    text = pc.replace_substring_regex(text, r"(:\d\d),(\d)", r"\1.\2")
    text = pc.replace_substring_regex(text, r" ?(UTC|GMT) ?([+-]\d+:?\d*)( \(.*\))?$", r" \2")
    text = pc.replace_substring_regex(text, r" ?(UTC|GMT)$", "")
    text = pc.if_else(pc.starts_with(text, "?"), NO_TEXT, text)
    times = _by_pattern(text, "ISO8601")
    if len(unread := text.filter(times.is_null()).drop_null()):
        with warnings.catch_warnings(action="ignore"):
            usual = guess_datetime_format(unread[0].as_py())
        for pattern in filter(None, (usual, "mixed")):  # "mixed" reads one value at a time
            times = pc.coalesce(times, _by_pattern(pc.if_else(times.is_null(), text, NO_TEXT), pattern))
    return times


def _by_pattern(text: pa.Array, pattern: str) -> pa.Array:
    import pandas as pd

    try:
        return _typed(pa.array(pd.to_datetime(text.to_pandas(), format=pattern, utc=True, errors="coerce")))
    except ValueError as error:
        raise UserError(f"--time-format {pattern} cannot be used: {error}") from error
