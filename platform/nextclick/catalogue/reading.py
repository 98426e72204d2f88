"""Reading a shop's catalogue file."""

import os
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeAlias, Union

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.catalogue.options import CatalogueOptions
from nextclick.catalogue.report import CatalogueReport
from nextclick.errors import UserError
from nextclick.items.table import Ids, ItemTable
from nextclick.logs.cells import as_ids, as_mask, as_text, may_be_written_as_floats, rounded_ids, share_matching
from nextclick.logs.files import open_file, reading
from nextclick.logs.formats.rows import Reader
from nextclick.logs.formats.tables import InMemory
from nextclick.logs.formats.text import UNDECODED
from nextclick.logs.names import plain, usual_for
from nextclick.logs.options import LogOptions
from nextclick.storage.paths import PathLike, Remote, locate

if TYPE_CHECKING:
    import pandas as pd

SCHEMA = pa.schema({"item_id": pa.string(), "title": pa.string(), "category": pa.string(), "available": pa.bool_()})

_NAMES = {
    "title": "title name productname itemname producttitle itemtitle",
    "category": "category categoryname productcategory producttype",
    "available": "available isavailable availability instock isinstock stock stockstatus",
}
_YES = r"^(true|t|yes|y|available|in[ _]?stock|\+?0*[1-9]\d*(\.0+)?)$"
_NO = r"^(false|f|no|n|unavailable|not[ _]available|out[ _]?of[ _]?stock|sold[ _]?out|discontinued|(0+|-\d+)(\.0+)?)$"
_FLAG = r"(?i)^(true|false|yes|no|0|1|in[ _]?stock|out[ _]?of[ _]?stock)$"


CatalogueSource: TypeAlias = Union[PathLike, "pd.DataFrame"]


class Catalogue(NamedTuple):
    items: ItemTable
    report: CatalogueReport


def read_catalogue(
    source: CatalogueSource, options: CatalogueOptions | None = None, known_ids: Ids | None = None
) -> Catalogue:
    """`known_ids` are the items of the log or the model."""
    if isinstance(source, str | os.PathLike | Remote):
        if not (path := locate(source)).is_file():
            raise UserError(f"The catalogue {path} is not a file.")
        name, readers = str(path), open_file(path, LogOptions(header=True))
    else:
        name, readers = "The DataFrame", [InMemory("The DataFrame", lambda: source, LogOptions())]
    table = _read(name, readers)
    items = ItemTable.from_fields(dict(zip(table.column_names, table.columns, strict=True)))
    report = CatalogueReport(name=name, columns={}, items=len(items), unavailable=int((~items.available()).sum()))
    return Catalogue(items, report)


def _read(path: str, readers: list[Reader]) -> pa.Table:
    """A row for each item. One bad row refuses the file, since skipping it could offer something that is sold out."""
    with reading(path):
        batches = [rows for reader in readers for rows in reader.batches()]
    if bad := next((row for rows in batches for row in rows.bad), None):
        raise UserError(f"{path}, line {bad.line}: {bad.reason}.")
    if not any(len(rows.lines) for rows in batches):
        raise UserError(f"The catalogue {path} has no rows.")
    table = pa.concat_tables([rows.table for rows in batches], promote_options="default")
    lines, names = np.concatenate([rows.lines for rows in batches]), _columns(path, table)

    def refuse(faulty: np.ndarray, role: str, complaint: str) -> None:
        if faulty.any():
            row = int(faulty.argmax())
            raise UserError(f"{path}, line {lines[row]}: {names[role]} {cells[role][row].as_py() or ''!r} {complaint}.")

    with reading(path):
        cells = {role: as_text(table[name]) for role, name in names.items()}
    for role, text in cells.items():
        refuse(as_mask(pc.match_substring(text, UNDECODED)), role, "is not UTF-8 text: save the file as UTF-8")
    ids = as_ids(cells["item_id"], (), may_be_written_as_floats(cells["item_id"]))
    refuse(as_mask(ids.is_null()) | rounded_ids(table[names["item_id"]]), "item_id", "is not a whole id")
    available = np.ones(len(ids), bool)
    if "available" in cells:
        available, sold_out = (
            as_mask(pc.match_substring_regex(cells["available"], p, ignore_case=True)) for p in (_YES, _NO)
        )
        refuse(~available & ~sold_out, "available", "is not true, false, yes, no, in stock, out of stock or a count")
    item = ids.dictionary_encode().indices.to_numpy()
    first = np.unique(item, return_index=True)[1]
    refuse(available != available[first][item], "item_id", "is listed both as available and as not")
    texts = [cells.get(role, pa.nulls(len(ids), pa.string())) for role in ("title", "category")]
    return pa.table([ids, *texts, available], schema=SCHEMA).take(first)


def _columns(path: str, table: pa.Table) -> dict[str, str]:
    names = table.column_names

    def stop(problem: str) -> NoReturn:
        raise UserError(f"The catalogue {path} {problem}. Its columns: {', '.join(names[:50])}.")

    ids = [name for name in names if plain(name) == "id"]
    found = {"item_id": [name for name in names if plain(name) == "itemid"] or ids or usual_for("item", names)}
    for role, usual in _NAMES.items():
        found[role] = next(filter(None, ([name for name in names if plain(name) == one] for one in usual.split())), [])
    if len(found["item_id"]) != 1:
        stop("needs a header with one column named id or item_id")
    if len(found["available"]) > 1:
        stop("has several columns named available")
    if not found["available"]:
        for name, column in zip(names, table.columns, strict=True):
            is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
            is_flag = pa.types.is_boolean(column.type) or (is_text and share_matching(as_text(column), _FLAG) > 0.9)
            if is_flag and name not in found["item_id"]:
                stop(f"has no column named available. If {name!r} is that, rename it, and otherwise add one")
    return {role: own[0] for role, own in found.items() if own}
