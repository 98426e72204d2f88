"""Each row's fields, in the item table's types."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.columns import Columns
from nextclick.catalogue.names import PRIVATE
from nextclick.catalogue.options import Role
from nextclick.catalogue.prices import currency_in, on_sale_now, read_prices
from nextclick.catalogue.stock import count_in, is_yes
from nextclick.catalogue.values import (
    BETWEEN_VALUES,
    categories_of,
    description_of,
    field_of,
    first_address,
    first_value,
    holds_text,
    map_distinct,
    tags_of,
    text_of,
    unescaped,
)
from nextclick.catalogue.variants import Variants
from nextclick.items.table import CATEGORY_SEPARATOR, SCHEMA
from nextclick.logs.cells import as_mask
from nextclick.logs.names import plain

_ALSO_FIELDS: tuple[Role, ...] = ("id", "subcategory", "on_sale", "quantity", "status")  # still worth filtering on


def read_fields(columns: Columns, variants: Variants, id_column: str) -> tuple[dict[str, pa.Array], list[str]]:
    """The fields by name, and what is worth telling about them."""
    categories = categories_of(_category_text(columns), columns.vendor)
    prices, currencies, notes = _prices(columns, variants)
    fields = {
        "title": unescaped(first_value(columns.text("title"))),
        "description": _descriptions(columns),
        "category": pc.list_element(categories, 0),
        "categories": categories,
        "brand": unescaped(first_value(columns.text("brand"))),
        "price": prices,
        "currency": currencies,
        "tags": tags_of(columns.text("tags")),
        "image": first_address(columns.text("image")),
        "link": first_value(columns.text("link")),
    }
    fields = {name: variants.inherited(values) for name, values in fields.items()}
    return fields | {"group": variants.groups} | _own_fields(columns, variants, id_column), notes


def _descriptions(columns: Columns) -> pa.Array:
    """Those with a usual name were cleaned as they were read. A million may pass the 2 GB of a plain string array."""
    cleaned = [columns.table[name] for name in columns.roles["description"]]
    if "description" in columns.given:
        cleaned = [pa.chunked_array([description_of(column)]) for column in cleaned]
    large = [column.cast(pa.large_string()).combine_chunks() for column in cleaned]
    return pc.coalesce(*large, pa.nulls(len(columns.table), pa.large_string()))


def _category_text(columns: Columns) -> pa.Array:
    """The paths of every category column, with the columns of lower levels appended to the first."""
    if not columns.roles["category"]:
        return columns.text("subcategory")
    main, *others = columns.texts("category")
    if "path" in plain(columns.roles["category"][0]):
        main = pc.replace_substring(main, BETWEEN_VALUES, CATEGORY_SEPARATOR)
    for level in columns.texts("subcategory"):
        main = pc.coalesce(pc.binary_join_element_wise(main, level, CATEGORY_SEPARATOR), main)
    return pc.binary_join_element_wise(main, *others, BETWEEN_VALUES, null_handling="replace")


def _prices(columns: Columns, variants: Variants) -> tuple[pa.Array, pa.Array, list[str]]:
    """What a shopper pays today. A parent without a price has its cheapest variant's."""
    amounts, currencies, notes = np.full(len(columns.table), np.nan), columns.text("currency"), []
    on_sale = on_sale_now(columns.text("sale_start"), columns.text("sale_end"))
    on_sale = on_sale & as_mask(map_distinct(columns.text("on_sale"), is_yes, pa.bool_()).fill_null(True))
    for name in columns.roles["price"][:1] + columns.roles["sale_price"][:1]:
        found = read_prices(name, columns.table[name])
        applies = on_sale & (found.amounts > 0) if name in columns.roles["sale_price"] else True
        amounts = np.where(applies, np.fmin(amounts, found.amounts), amounts)
        currencies = pc.coalesce(currencies, found.currencies, pa.scalar(currency_in(name), pa.string()))
        notes += found.notes
    cheapest = np.full(len(amounts), np.nan)
    np.fmin.at(cheapest, variants.parents[variants.has_parent], amounts[variants.has_parent])
    return pa.array(np.where(np.isnan(amounts), cheapest, amounts), from_pandas=True), currencies, notes


def _own_fields(columns: Columns, variants: Variants, id_column: str) -> dict[str, pa.Array]:
    used = {name for role, names in columns.roles.items() if role not in _ALSO_FIELDS for name in names}
    used -= set(columns.roles["status"])  # which may be what tells `published` too
    fields: dict[str, pa.Array] = {}
    for name, column in zip(columns.table.column_names, columns.table.columns, strict=True):
        if name in used or name == id_column or PRIVATE.fullmatch(plain(name)) or not holds_text(column.type):
            continue
        is_id = name in columns.roles["id"]
        if name in columns.roles["quantity"]:
            values = map_distinct(text_of(column), count_in, pa.float64())
        else:
            values = columns.ids(name) if is_id else field_of(column)
        filled = as_mask(values.is_valid())
        if filled.any():
            is_own = is_id or name in columns.roles["quantity"]
            describes_products = variants.has_parent.any() or not filled[~variants.is_head].any()
            label = re.sub(r"\W+", "_", re.sub(r":\w+$", "", name.removeprefix("g:")).casefold()).strip("_")
            while label in SCHEMA.names or label in fields:
                label += "_"
            fields[label] = variants.inherited(values) if describes_products and not is_own else values
    return fields
