"""Which rows are variants of one product, and what they inherit."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.columns import Columns
from nextclick.catalogue.names import named
from nextclick.items.table import NO_ROW
from nextclick.logs.cells import NO_TEXT, Mask, as_mask
from nextclick_models.sessions import Ints


@dataclass(frozen=True)
class Variants:
    groups: pa.Array  # null for a product without variants
    parents: Ints  # the row that stands for the whole product, where the export has one; else NO_ROW
    heads: Ints  # the parent, or else the group's first row, or else the row itself

    @property
    def has_parent(self) -> Mask:
        return self.parents != NO_ROW

    @property
    def is_head(self) -> Mask:
        return self.heads == np.arange(len(self.heads))

    def any_variant(self, flags: Mask) -> Mask:
        """For each row, whether it is the parent of a row that has the flag."""
        return np.bincount(self.parents[flags & self.has_parent], minlength=len(flags)) > 0

    def inherited(self, values: pa.Array) -> pa.Array:
        """An empty cell takes its head's."""
        if not values.null_count or self.is_head.all():
            return values
        return values.take(np.where(as_mask(values.is_valid()), np.arange(len(values)), self.heads))


def first_rows(labels: pa.Array) -> Ints:
    """For each row, the first that has the same label. A row without one is its own first."""
    found = _rows_in(labels, labels)
    return np.where(found == NO_ROW, np.arange(len(labels)), found)


def find_variants(columns: Columns, id_column: str) -> Variants:
    count = len(columns.table)
    names = columns.roles["group"]
    if not names and "group" not in columns.given:  # beside a variant's own id, a product's id is repeated
        candidates = [name for name in named("productid", columns.roles["id"]) if name != id_column]
        names = [name for name in candidates if (first_rows(columns.ids(name)) != np.arange(count)).any()]
    groups = columns.ids(names[0]) if names else pa.nulls(count, pa.string())
    parents = np.full(count, NO_ROW)
    if columns.roles["parent"]:
        references = columns.ids(name := columns.roles["parent"][0])
        references = pc.if_else(pc.equal(references, "0"), NO_TEXT, references)  # WordPress's word for none
        groups, parents = (
            pc.coalesce(references, groups),
            _referred_rows(references, columns, "sku" not in name.lower()),
        )
    elif columns.roles["variants"]:
        parents = _listing_rows(
            columns.text("variants"), columns.ids((named("sku", columns.roles["id"]) or [id_column])[0])
        )
    if (has_parent := parents != NO_ROW).any():
        products = np.where(has_parent, parents, np.arange(count))
        labels = pc.coalesce(columns.ids(id_column), *map(columns.ids, columns.roles["id"])).take(products)
        groups = pc.if_else(np.isin(products, parents), labels, groups)
        parents = np.where(parents == np.arange(count), NO_ROW, parents)
    heads = np.where(parents == NO_ROW, first_rows(groups), parents)
    heads[parents[parents != NO_ROW]] = parents[parents != NO_ROW]
    return Variants(groups, parents, heads)


def _rows_in(labels: pa.Array, column: pa.Array) -> Ints:
    return pc.index_in(labels, column, skip_nulls=True).fill_null(NO_ROW).to_numpy().astype(np.int64)


def _referred_rows(references: pa.Array, columns: Columns, may_be_ids: bool) -> Ints:
    """A reference is in whichever id column has most of them. WooCommerce's is a SKU, or else id:123."""
    by_id = named("id", columns.roles["id"])
    candidates = [name for name in columns.roles["id"] if may_be_ids or name not in by_id]
    found = [_rows_in(references, columns.ids(name)) for name in candidates]
    rows = max(found, key=lambda own: (own != NO_ROW).sum(), default=np.full(len(references), NO_ROW))
    if by_id:
        (numbers,) = pc.extract_regex(references, r"^id:(?P<id>.+)").flatten()
        rows = np.where(rows == NO_ROW, _rows_in(numbers, columns.ids(by_id[0])), rows)
    return rows


def _listing_rows(listings: pa.Array, skus: pa.Array) -> Ints:
    """Magento's parent lists its variants: sku=A,size=S|sku=B,size=M."""
    entries = pc.split_pattern(listings, "|")
    (listed,) = pc.extract_regex(pc.list_flatten(entries), r"^(?:sku=)?(?P<sku>[^,]*)").flatten()
    listers = np.append(pc.list_parent_indices(entries).to_numpy(), NO_ROW)
    return listers[_rows_in(skus, listed)]
