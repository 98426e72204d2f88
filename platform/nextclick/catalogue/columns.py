"""Which of a catalogue's columns holds what."""

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.names import (
    ABOUT_LACK,
    ABOUT_STOCK,
    IN_STOCK,
    OUT_OF_STOCK,
    USUAL,
    FeedVendor,
    named,
    vendor_of,
)
from nextclick.catalogue.options import CatalogueOptions, Role
from nextclick.catalogue.values import holds_text, is_list, text_of, word
from nextclick.errors import UserError
from nextclick.logs.cells import NO_TEXT, as_ids, as_text, may_be_written_as_floats, share_matching
from nextclick.logs.names import plain, spelled_like
from nextclick.logs.options import NO_COLUMN

# Shares of the log's items, or of the catalogue's where it has fewer.
FEWEST_MATCHES = 0.2
USUAL_MATCHES = 0.5

_MAX_ATTRIBUTES = 100
_SAMPLE_ROWS = 1_000
_SHOWN_COLUMNS, _SHOWN_IDS = 50, 3
_MOSTLY = 0.9
_COUNT = r"^-?\d+(\.0+)?$"
_ON = r"(?i)^(1(\.0+)?|true|yes|t|y)$"
_FLAG = rf"{_ON}|^(0(\.0+)?|false|no|f|n)$"


@dataclass
class Columns:
    source: str
    table: pa.Table
    vendor: FeedVendor
    roles: dict[Role, list[str]]  # the best column first
    given: set[Role]  # by an option
    _ids: dict[str, pa.Array] = field(default_factory=dict)

    def texts(self, role: Role) -> list[pa.Array]:
        return [text_of(self.table[name]) for name in self.roles[role]]

    def text(self, role: Role) -> pa.Array:
        """In each row, the best of the role's cells that is not empty."""
        return pc.coalesce(*self.texts(role), pa.nulls(len(self.table), pa.string()))

    def ids(self, name: str) -> pa.Array:
        """Spelled as a log's would be."""
        if name not in self._ids:
            text = as_text(self.table[name])
            if self.vendor.has_apostrophes:
                text = pc.utf8_ltrim(text, "'")
            self._ids[name] = as_ids(text, (), may_be_written_as_floats(text))
        return self._ids[name]

    def error(self, problem: str) -> UserError:
        names = ", ".join(name[:40] for name in self.table.column_names[:_SHOWN_COLUMNS])
        return UserError(f"{self.source} {problem}. Its columns: {names}.")


def find_columns(source: str, table: pa.Table, options: CatalogueOptions) -> Columns:
    vendor = vendor_of(table.column_names)
    table = _with_attributes(table, vendor)
    columns = Columns(source, table, vendor, {}, {role for role, _ in options.catalogue_columns})
    chosen: dict[Role, list[str]] = {role: [] for role in columns.given}
    for role, wanted in options.catalogue_columns:
        if wanted.lower() != NO_COLUMN:
            chosen[role].append(_column_called(wanted, role, columns))
    taken = {name for role, names in chosen.items() if role != "id" for name in names}
    free = [name for name in table.column_names if name not in taken and _has_values(table[name])]
    columns.roles = {role: named(vendor.names.get(role, usual), free) for role, usual in USUAL.items()} | chosen
    roles = columns.roles
    roles["id"] = [name for name in roles["id"] if not is_list(table[name].type)]
    if "tracked" not in chosen:  # an empty cell says something there
        roles["tracked"] = named(USUAL["tracked"], table.column_names)
    if "sold_out" not in chosen.keys() | vendor.names.keys():
        roles["sold_out"] += [name for name in free if name not in roles["sold_out"] and _marks_lack(name, table[name])]
    if "published" not in chosen:
        roles["published"] += [name for name in roles["status"] if _is_switch(table[name])]
    if columns.given & {"available", "quantity"}:
        roles["available"], roles["quantity"] = chosen.get("available", []), chosen.get("quantity", [])
    elif not (roles["available"] or roles["quantity"]):
        used = {name for role, names in roles.items() if role != "status" for name in names}
        roles["available"] = [name for name in free if name not in used and _holds_stock(name, table[name])]
        if len(roles["available"]) > 1:
            first, second, *_ = roles["available"]
            raise columns.error(f"may have its stock in {first} or {second}: add --catalogue-columns available=COLUMN")
        if roles["available"] and share_matching(text_of(table[roles["available"][0]]), _COUNT) > _MOSTLY:
            roles["available"], roles["quantity"] = [], roles["available"]  # so that backorders are allowed for
    for role in "available", "quantity":
        roles[role] = roles[role][:1]
    return columns


def _has_values(column: pa.ChunkedArray) -> bool:
    return holds_text(column.type) and column.null_count < len(column)


def _column_called(wanted: str, role: Role, columns: Columns) -> str:
    names = columns.table.column_names
    found = spelled_like(wanted, names)
    if not found and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        found = [names[int(wanted) - 1]]
    if len(found) != 1 or not holds_text(columns.table[found[0]].type):
        raise columns.error(f"has no single column of values for --catalogue-columns {role}={wanted}")
    return found[0]


def _holds_stock(name: str, column: pa.ChunkedArray) -> bool:
    """It has words such as "sold out", or counts and flags under a name that speaks of stock."""
    sample = text_of(column.drop_null()[:_SAMPLE_ROWS])
    words = [word(cell) for cell in sample.drop_null().to_pylist()]
    stock_words = {*IN_STOCK.split(), *OUT_OF_STOCK.split()}
    if sum(one in stock_words for one in words) > _MOSTLY * len(words):
        return True
    return bool(ABOUT_STOCK.match(plain(name))) and share_matching(sample, f"{_COUNT}|{_FLAG}") > _MOSTLY


def _marks_lack(name: str, column: pa.ChunkedArray) -> bool:
    return bool(ABOUT_LACK.match(plain(name))) and share_matching(text_of(column), _FLAG) > _MOSTLY


def _is_switch(status: pa.ChunkedArray) -> bool:
    """A status of 1 and 0 is on and off. Among other codes, or alone, 0 may mean anything."""
    text = text_of(status)
    return share_matching(text, _FLAG) > _MOSTLY and share_matching(text, _ON) > 0


def _with_attributes(table: pa.Table, vendor: FeedVendor) -> pa.Table:
    """With a column for each attribute, such as colour, in place of the columns that hold their names and values."""
    names = table.column_names
    attributes: dict[str, list[pa.Array]] = {}
    replaced = []
    for name, following in zip(names, [*names[1:], None], strict=True):
        if vendor.attribute_name and following and re.fullmatch(vendor.attribute_name, plain(name)):
            replaced += [name, following]
            labels = pc.fill_null_forward(pc.utf8_lower(text_of(table[name])))  # Shopify names it once a product
            values = text_of(table[following])
            for label in pc.unique(labels.drop_null())[:_MAX_ATTRIBUTES].to_pylist():
                attributes.setdefault(label, []).append(pc.if_else(pc.equal(labels, label), values, NO_TEXT))
        elif plain(name) == vendor.attribute_list:
            replaced.append(name)
            pairs = text_of(table[name])
            sample = pairs[:: max(1, len(pairs) // _SAMPLE_ROWS)].drop_null().to_pylist()
            labels = dict.fromkeys(label for cell in sample for label in re.findall(r"(?:^|,)(\w+)=", cell))
            for label in list(labels)[:_MAX_ATTRIBUTES]:
                found = pc.extract_regex(pairs, rf'(?s)(?:^|,){label}="?(?P<value>.*?)"?(?:,\w+=|$)')
                attributes[label] = found.flatten()
    table, existing = table.drop_columns(replaced), set(map(plain, names))
    for label, values in list(attributes.items())[:_MAX_ATTRIBUTES]:
        if plain(label) not in existing:
            table = table.append_column(label, pc.coalesce(*values))
    return table


def choose_id(columns: Columns, known: pa.Array) -> str:
    """The column with most of the known ids. A usual name is preferred, since counts also look like ids."""
    usual = columns.roles["id"] if "id" in columns.given else columns.roles["id"] + columns.roles["group"]
    if usual and not len(known):
        return usual[0]

    def matches(name: str) -> int:
        return pc.sum(pc.is_in(known, columns.ids(name)), min_count=0).as_py()

    def is_enough(name: str) -> bool:
        fewest = FEWEST_MATCHES * min(len(known), pc.count_distinct(columns.ids(name)).as_py())
        return matches(name) >= (1 if "id" in columns.given else max(1, fewest))

    def may_be_ids(name: str) -> bool:
        column = columns.table[name]
        if name in other_roles or is_list(column.type) or not _has_values(column):
            return False
        sample = text_of(column[:_SAMPLE_ROWS])
        return 2 * pc.count_distinct(sample).as_py() > len(sample)

    if usual and is_enough(best := max(usual, key=matches)):
        return best
    other_roles = {name for role, names in columns.roles.items() if role not in ("title", "link") for name in names}
    others = [] if "id" in columns.given else list(filter(may_be_ids, columns.table.column_names))
    if others and is_enough(best := max(others, key=matches)):
        return best
    if not (len(known) and usual + others):
        raise columns.error("has no column such as id or sku: add --catalogue-columns id=NAME")
    best = max(usual + others, key=matches)
    raise columns.error(
        f"lists only {matches(best):,} of the {len(known):,} clicked items. They have ids such as {_examples(known)}, "
        f"and its nearest column, {best}, has {_examples(columns.ids(best))}. Export it with the log's ids, or name "
        "their column: --catalogue-columns id=NAME"
    )


def _examples(ids: pa.Array) -> str:
    return ", ".join(f"{value!r:.40}" for value in ids.drop_null()[:_SHOWN_IDS].to_pylist())
