"""How to read a log. Commands import this at start-up, so it stays light."""

import re
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field, field_validator

NO_COLUMN = "none"
DEFAULT_GAP = timedelta(minutes=30)
KIND_NAMES = ("view", "cart", "purchase", "remove", "impression", "skip")

Format = Literal["delimited", "sessions", "json", "parquet", "excel"]

_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def option_name(field: str) -> str:
    return "--" + field.replace("_", "-")


def duration_text(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:g}{unit}"


class LogOptions(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """What is left unset is recognised from the log. A column is a name, a position from 1, or "none"."""

    session_column: str | None = Field(None, description="Column of session ids: a name, a position from 1, or none.")
    item_column: str | None = Field(None, description="Column of item ids.")
    user_column: str | None = Field(None, description="Column of signed-in users' ids.")
    visitor_column: str | None = Field(None, description="Column of device or cookie ids, which guests have too.")
    time_column: str | None = Field(None, description="Column of times or dates. Without one, file order stands in.")
    offset_column: str | None = Field(
        None, description="Column to add to the time column: milliseconds, or a time of day."
    )
    event_column: str | None = Field(None, description="Column of event types.")
    value_column: str | None = Field(None, description="Column of what was paid for each purchased item.")
    event_id_column: str | None = Field(None, description="Column of event ids, by which repeats are found.")
    event_kinds: tuple[str, ...] = Field(
        (),
        description="What your own event types mean, such as look=view,paid=purchase. "
        f"The kinds are {', '.join(KIND_NAMES)}.",
    )
    events: tuple[str, ...] = Field(
        (), description="Event types or kinds that count as clicks, with commas. Default: view,cart,purchase."
    )
    clean: bool | None = Field(
        None,
        description="Leave out repeated events, reloads and crawlers. "
        "Default: yes, except with a preset, without times, and in a --test log.",
    )
    session_gap: timedelta = Field(
        DEFAULT_GAP,
        gt=timedelta(0),
        le=timedelta(days=36500),
        description="Without a session column, a longer pause starts a user's next session: 90s, 30m, 24h, 7d.",
    )
    time_format: str | None = Field(
        None, description="s, ms, us or ns for Unix times, excel for day numbers, or a pattern such as %d.%m.%Y %H:%M."
    )
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="Whether 01/02/2024 has the day or month first.")
    format: Format | None = Field(None, description="Kind of file; sessions is one session of items a line.")
    delimiter: str | None = Field(None, min_length=1, max_length=4, description="Such as ; or :: or tab.")
    header: bool | None = Field(None, description="Whether a row of column names comes first.")
    encoding: str | None = Field(None, description="Encoding of text files, such as cp1251.")
    missing_ids: tuple[str, ...] = Field(
        ("NA", "N/A", "#N/A", "NaN", "nan", "<NA>", "NULL", "null", "None", "\\N", "(not set)", "undefined"),
        description="Spellings that mean no id, with commas.",
    )
    max_bad_share: float = Field(0.01, ge=0, le=1, description="Share of unreadable rows above which the run stops.")

    @field_validator("session_gap", mode="before")
    @classmethod
    def _parse_gap(cls, gap: object) -> object:
        if not isinstance(gap, str) or gap.startswith("P"):  # pydantic writes durations as ISO 8601
            return gap
        parts = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]+)", gap.strip().lower())
        if not parts or parts[2] not in _SECONDS:
            raise ValueError(f"{gap!r} is not a duration such as 90s, 30m, 24h or 7d")
        return timedelta(seconds=float(parts[1]) * _SECONDS[parts[2]])

    @field_validator("event_kinds")
    @classmethod
    def _check_kinds(cls, pairs: tuple[str, ...]) -> tuple[str, ...]:
        for pair in pairs:
            name, _, kind = pair.rpartition("=")
            if not name.strip() or kind.strip().lower() not in KIND_NAMES:
                raise ValueError(f"{pair!r} is not NAME=KIND with one of {', '.join(KIND_NAMES)}")
        return pairs

    @field_validator("events", "event_kinds", "missing_ids", mode="before")
    @classmethod
    def _split_list(cls, names: object) -> object:
        if isinstance(names, dict):
            return [f"{name}={kind}" for name, kind in names.items()]
        return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names

    @field_validator("delimiter", mode="before")
    @classmethod
    def _parse_delimiter(cls, delimiter: object) -> object:
        if isinstance(delimiter, str) and (not delimiter.isascii() or re.search('["\n\r]', delimiter)):
            raise ValueError(f"{delimiter!r} cannot separate columns")
        return "\t" if delimiter in ("tab", "\\t") else delimiter

    @field_validator("time_format")
    @classmethod
    def _check_time_format(cls, form: str | None) -> str | None:
        if form not in (None, "s", "ms", "us", "ns", "excel") and "%" not in str(form):
            raise ValueError(f"{form!r} is not s, ms, us, ns, excel or a pattern such as %d.%m.%Y %H:%M")
        return form
