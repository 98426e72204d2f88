"""How to read a catalogue. Commands import this at start-up, so it stays light."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

from nextclick.logs.options import LogOptions

# What a column can hold. docs/catalogue.md describes each.
Role = Literal[
    "id",
    "title",
    "description",
    "category",
    "subcategory",
    "brand",
    "price",
    "sale_price",
    "on_sale",
    "sale_start",
    "sale_end",
    "currency",
    "tags",
    "available",
    "sold_out",
    "quantity",
    "backorder",
    "tracked",
    "published",
    "status",
    "group",
    "parent",
    "variants",
    "image",
    "link",
]


class CatalogueOptions(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    """What is left unset is recognised from the catalogue."""

    catalogue_columns: tuple[tuple[Role, str], ...] = Field(
        (),
        description="The catalogue's columns, as FIELD=COLUMN with commas: id=SKU,available=Lager,brand=none.",
    )
    catalogue_delimiter: str | None = Field(None, description="The catalogue's delimiter, such as ; or tab.")
    catalogue_encoding: str | None = Field(None, description="The catalogue's encoding, such as cp1252.")

    @field_validator("catalogue_columns", mode="before")
    @classmethod
    def _parse_columns(cls, columns: object) -> object:
        if isinstance(columns, str):
            columns = [pair for pair in columns.split(",") if pair.strip()]
        if isinstance(columns, dict):
            return tuple(columns.items())
        if isinstance(columns, list | tuple):
            return tuple(_pair(pair) if isinstance(pair, str) else pair for pair in columns)
        return columns

    @field_validator("catalogue_delimiter")
    @classmethod
    def _parse_delimiter(cls, delimiter: str | None) -> str | None:
        return LogOptions(delimiter=delimiter).delimiter


def _pair(text: str) -> tuple[str, str]:
    role, equals, column = text.partition("=")
    if not (equals and column.strip()):
        raise ValueError(f"{text!r} is not FIELD=COLUMN, such as id=SKU")
    return role.strip().lower(), column.strip()
