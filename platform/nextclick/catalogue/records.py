"""Records of JSON or XML as rows of text."""

import json
import re
from typing import NamedTuple

from nextclick.catalogue.values import BETWEEN_VALUES
from nextclick.logs.formats.json_text import decode
from nextclick.logs.formats.rows import cell_text

VARIANTS = "variants"  # the list of a product's variants, as in Shopify's products.json

_JSON_PAIR = re.compile(r'"(\w+)"\s*:\s*(?:"([^"\\]*)"|([\w.-]+))')
_DEEPEST_FIELD = 5


class Record(NamedTuple):
    cells: dict
    flaw: str | None = None


def json_record(text: str) -> Record:
    """Of one that is malformed, whatever can be made out, in the hope of its id."""
    try:
        record = decode(text)
    except json.JSONDecodeError as error:
        pairs = reversed(_JSON_PAIR.findall(text))
        return Record({key: quoted or bare for key, quoted, bare in pairs}, f"not valid JSON ({error.msg})")
    if not isinstance(record, dict):
        return Record({}, "not a JSON object")
    variants = record.pop(VARIANTS) if isinstance(record.get(VARIANTS), list) else None
    cells: dict = _flat(record, "", _DEEPEST_FIELD)
    cells.pop(VARIANTS, None)
    if variants is not None:
        cells[VARIANTS] = [_flat(one, "", _DEEPEST_FIELD) for one in variants if isinstance(one, dict)]
    return Record(cells)


def _flat(record: dict, prefix: str, depth: int) -> dict[str, str]:
    """Nested fields get dotted names. Of a list of objects, such as images, the first is taken."""
    cells = {}
    for key, value in record.items():
        name = prefix + _storable(key)
        if isinstance(value, list) and value and isinstance(value[0], dict):
            value = value[0]
        if isinstance(value, str):
            cells[name] = _storable(value)
        elif isinstance(value, dict):
            cells |= _flat(value, f"{name}.", depth - 1) if depth else {}
        elif isinstance(value, list):
            cells[name] = _storable(BETWEEN_VALUES.join(one for one in value if isinstance(one, str)))
        else:
            cells[name] = cell_text(value)
    return cells


def _storable(text: str) -> str:
    """JSON can hold half of an emoji. Arrow cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()
