"""From a catalogue's rows to its items. An odd row costs its own item, and never the whole file."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.columns import USUAL_MATCHES, Columns, choose_id, find_columns
from nextclick.catalogue.fields import read_fields
from nextclick.catalogue.names import TOTALS, VARIANT_DETAILS, named
from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.report import SHOWN_ODD_ROWS, CatalogueReport
from nextclick.catalogue.sources import CatalogueSource, RawCatalogue, read_raw
from nextclick.catalogue.stock import Stock, read_stock
from nextclick.catalogue.values import text_of, word
from nextclick.catalogue.variants import Variants, find_variants, first_rows
from nextclick.errors import UserError
from nextclick.items.table import Ids, ItemTable, id_array
from nextclick.logs.cells import Mask, as_mask, rounded_ids
from nextclick.logs.files import reading
from nextclick.logs.formats.text import UNDECODED
from nextclick_models.sessions import Ints

_ENCODING_ADVICE = "save it as UTF-8, or add --catalogue-encoding, such as cp1252"


class Catalogue(NamedTuple):
    items: ItemTable
    report: CatalogueReport


def read_catalogue(
    source: CatalogueSource, options: CatalogueOptions | None = None, known_ids: Ids | None = None
) -> Catalogue:
    """`known_ids` are the items of the log or the model. They decide which column is the id."""
    options = options or CatalogueOptions()
    raw = read_raw(source, options)
    with reading(raw.name):
        return _catalogue(raw, options, id_array([] if known_ids is None else known_ids))


def _catalogue(raw: RawCatalogue, options: CatalogueOptions, known: pa.Array) -> Catalogue:
    columns = find_columns(raw.name, raw.table, options)
    id_column = choose_id(columns, known)
    ids, flaws = _ids(raw, columns, id_column, known)
    variants = find_variants(columns, id_column)
    stock = read_stock(columns, variants, _mask(list(flaws), len(ids)))
    is_offer = _offers(columns, ids, id_column, variants)
    flaws = {row: flaw for row, flaw in (_stock_flaws(raw, columns, ids, stock) | flaws).items() if is_offer[row]}
    rows = np.flatnonzero(is_offer & as_mask(ids.is_valid()))
    available = stock.available & ~_mask(list(flaws), len(ids))
    contradicted = _contradicted(columns, id_column, ids, rows, available)
    _check_odd_share(raw, ids, flaws, int(is_offer.sum()), len(rows))
    flaws = dict.fromkeys(contradicted, "listed both as available and as not") | flaws

    fields, notes = read_fields(columns, variants, id_column)
    # A log may name a product on its page and a variant in the cart, so a clicked group is an item as well.
    is_clicked_group = as_mask(pc.is_in(variants.groups, known)) & ~as_mask(pc.is_in(variants.groups, ids))
    group_rows = np.flatnonzero(is_offer & is_clicked_group)
    labels = pa.concat_arrays([ids.take(rows), variants.groups.take(group_rows)])
    rows = np.concatenate([rows, group_rows])
    items = _merged(labels, rows, fields, available, ids.take(np.array(contradicted, np.int64)))

    matched = pc.sum(pc.is_in(known, items["item_id"]), min_count=0).as_py()
    if matched < USUAL_MATCHES * min(len(known), len(items)):
        notes.append(f"{id_column} has only {matched:,} of the {len(known):,} clicked items")
    if any(pc.any(pc.match_substring(items[name], UNDECODED)).as_py() for name in ("title", "category", "brand")):
        notes.append(f"some text is not UTF-8: {_ENCODING_ADVICE}")
    used = {role: names[0] for role, names in columns.roles.items() if names} | {"id": id_column}
    report = CatalogueReport(
        name=raw.name,
        columns={"id": id_column, **used},
        items=len(items),
        unavailable=int((~items.available()).sum()),
        known_items=len(known),
        matched=matched,
        odd_rows=len(flaws),
        first_odd_rows=_described(raw, ids, flaws),
        notes=notes,
    )
    return Catalogue(items, report)


def _mask(rows: list[int], count: int) -> Mask:
    mask = np.zeros(count, bool)
    mask[rows] = True
    return mask


def _ids(raw: RawCatalogue, columns: Columns, id_column: str, known: pa.Array) -> tuple[pa.Array, dict[int, str]]:
    """Each row's id, and why some rows cannot be trusted."""
    ids, flaws = columns.ids(id_column), dict(raw.flaws)
    if raw.shifted:  # the cell too many may stand before the id
        from_end = pa.array([raw.shifted[row].get(id_column, "").strip() for row in sorted(raw.shifted)], pa.string())
        is_shifted = _mask(list(raw.shifted), len(ids))
        from_start = ids.filter(is_shifted)
        is_better = pc.and_not(pc.is_in(from_end, known), pc.is_in(from_start, known))
        ids = pc.replace_with_mask(ids, pa.array(is_shifted), pc.if_else(is_better, from_end, from_start))
    undecoded = as_mask(pc.match_substring(ids, UNDECODED))
    if undecoded.any():
        place = f"{raw.name}, {raw.unit} {raw.lines[undecoded.argmax()]}"
        if undecoded.sum() > 1:
            raise UserError(f"{place}: {id_column} is not UTF-8 text: {_ENCODING_ADVICE}.")
        flaws[int(undecoded.argmax())] = f"{id_column} is not UTF-8 text: {_ENCODING_ADVICE}"
    rounded = rounded_ids(columns.table[id_column])
    flaws |= dict.fromkeys(np.flatnonzero(rounded).tolist(), f"{id_column} has lost digits: save ids as text")
    unnamed = ~_has_any(columns, [id_column, *columns.roles["id"], *columns.roles["group"], *columns.roles["parent"]])
    return ids, dict.fromkeys(np.flatnonzero(unnamed).tolist(), f"no {id_column}") | flaws


def _has_any(columns: Columns, names: list[str]) -> Mask:
    found = np.zeros(len(columns.table), bool)
    for name in names:
        found |= as_mask(text_of(columns.table[name]).is_valid())
    return found


def _offers(columns: Columns, ids: pa.Array, id_column: str, variants: Variants) -> Mask:
    """Leaves out a repeated header, a last row of totals, and rows that only add an image or a translation."""
    is_offer = np.ones(len(ids), bool) if id_column.isdecimal() else ~as_mask(pc.equal(ids, id_column))
    is_offer[-1] &= word(ids[-1].as_py() or "") not in TOTALS.split()
    if not variants.is_head.all():
        own = [name for role in ("id", "available", "quantity", "price") for name in columns.roles[role]]
        is_offer &= variants.is_head | _has_any(
            columns, own if id_column in columns.roles["group"] else [id_column, *own]
        )
    if translation := named(columns.vendor.translation or "", columns.table.column_names):
        is_translation = _has_any(columns, translation)
        is_offer &= ~(is_translation & as_mask(pc.is_in(ids, ids.filter(~is_translation))))
    return is_offer


def _stock_flaws(raw: RawCatalogue, columns: Columns, ids: pa.Array, stock: Stock) -> dict[int, str]:
    if not (names := columns.roles["available"] + columns.roles["quantity"]):
        return {}
    flaws = dict.fromkeys(np.flatnonzero(stock.empty).tolist(), f"{names[0]} is empty")
    unclear = np.flatnonzero(stock.unclear)
    cells = pc.coalesce(*(text_of(columns.table[name].take(unclear)) for name in names)).to_pylist()
    for row, cell in zip(unclear.tolist(), cells, strict=True):
        flaws[row] = f"{names[0]} {cell!r:.60} is not a flag, a count or a word such as in stock"
    if 2 * len(raw.short) < len(ids):  # otherwise its writer leaves out empty cells at the end
        flaws |= {
            row: "a cell is missing, so its count may be another column's" for row in raw.short if stock.counted[row]
        }
    if raw.short and raw.short[-1] == len(ids) - 1 and raw.short[-1] in flaws:
        flaws[raw.short[-1]] = "the last row is incomplete, so the file may have been cut short"
    return flaws


def _contradicted(columns: Columns, id_column: str, ids: pa.Array, rows: Ints, available: Mask) -> list[int]:
    """Unavailable rows beside an available one of the same id, where nothing shows them to be different variants."""
    if id_column in columns.roles["group"]:
        return []
    is_offered = as_mask(pc.is_in(ids.take(rows), ids.take(rows[available[rows]])))
    if not (is_offered & ~available[rows]).any():
        return []
    names = dict.fromkeys([id_column, *columns.roles["id"], *named(VARIANT_DETAILS, columns.table.column_names)])
    details = [text_of(columns.table[name].take(rows)) for name in names if name != id_column]
    variant = pc.binary_join_element_wise(ids.take(rows), *details, "\n", null_handling="replace")
    is_offered = as_mask(pc.is_in(variant, variant.filter(available[rows])))
    return rows[is_offered & ~available[rows]].tolist()


def _check_odd_share(raw: RawCatalogue, ids: pa.Array, flaws: dict[int, str], offers: int, with_id: int) -> None:
    """Where most rows are odd, the fault is in how the file is read."""
    if len(flaws) > max(1, offers / 2):
        raise UserError(
            "\n  ".join([f"{raw.name}: {len(flaws):,} of {offers:,} rows are odd:", *_described(raw, ids, flaws)])
            + "\nMend them, or name other columns, as in --catalogue-columns available=COLUMN or available=none."
        )
    if not with_id:
        raise UserError(f"{raw.name} has no row with an id.")


def _merged(labels: pa.Array, rows: Ints, fields: dict[str, pa.Array], available: Mask, barred: pa.Array) -> ItemTable:
    """An item for each label, with its first row's fields. It is available if any of its rows is."""
    firsts = first_rows(labels)
    kept = np.flatnonzero(firsts == np.arange(len(labels)))
    is_available = np.bincount(firsts[available[rows]], minlength=len(labels))[kept] > 0
    ids = labels.take(kept)
    if not np.array_equal(rows[kept], np.arange(len(available))):
        for name in fields:  # one at a time, so that there are never two copies of them all
            fields[name] = fields[name].take(rows[kept])
    return ItemTable.from_fields(
        {"item_id": ids, "available": is_available & ~as_mask(pc.is_in(ids, barred)), **fields}
    )


def _described(raw: RawCatalogue, ids: pa.Array, flaws: dict[int, str]) -> list[str]:
    def described(row: int) -> str:
        item = f" ({ids[row].as_py():.60})" if ids[row].is_valid else ""
        return f"{raw.unit} {raw.lines[row]}{item}: {flaws[row]}"

    return list(map(described, sorted(flaws)[:SHOWN_ODD_ROWS]))
