"""XML feeds: Google Merchant's RSS and Atom, and any list of item, entry, product or offer elements.

Items are parsed apart from the rest of the document, so that a malformed one spoils only itself.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from xml.etree.ElementTree import Element, ParseError, fromstring

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from nextclick.catalogue.records import Record
from nextclick.catalogue.values import BETWEEN_VALUES
from nextclick.errors import UserError
from nextclick.logs.formats.text import TextFile

MAX_ITEM_CHARACTERS = 4_000_000

_PIECE_BYTES = 1 << 16  # the garbage collector is slow on larger trees
_FIRST_ITEM = re.compile(r"<!--.*?(?:-->|\Z)|<(item|entry|product|offer)(?=[\s>])", re.DOTALL | re.IGNORECASE)
_NAMESPACE = re.compile(r"""\s(xmlns:[\w.-]+)\s*=\s*("[^"<]*"|'[^'<]*')""")
_SIMPLE_ELEMENT = re.compile(r"<(?:\w+:)?(\w+)>(?:<!\[CDATA\[)?([^<\]]*)")
_MERCHANT = "{http://base.google.com/ns/1.0}"


def declared_encoding(start: str) -> str | None:
    found = re.match(r"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""", start)
    return found[1] if found and not found[1].lower().startswith("utf") else None


def read_items(file: TextFile) -> Iterator[Record]:
    tag, namespaces, text = "", "", ""
    for piece in file.pieces(_PIECE_BYTES):
        text += piece
        if not tag and (first := next((found for found in _FIRST_ITEM.finditer(text) if found[1]), None)):
            tag, namespaces, text = first[1], _namespaces(text[: first.start()], file), text[first.start() :]
        if tag:
            items, end, text = text.rpartition(f"</{tag}>")
            if end:
                yield from _records(items + end, tag, namespaces)
        if len(text) > MAX_ITEM_CHARACTERS:
            raise UserError(f"{file.path} has over {MAX_ITEM_CHARACTERS:,} characters in one item, which is the limit.")
    if not tag:
        raise UserError(f"{file.path} is XML or HTML without any item, entry, product or offer element.")
    if re.search(rf"<{tag}[\s>]", re.sub(r"(?s)<!--.*?(-->|\Z)", "", text)) or "</" not in text:
        raise UserError(f"{file.path} is cut short: its XML lacks an end tag.")


def _namespaces(opening: str, file: TextFile) -> str:
    """Checks what stands before the first item, which is the only place where entities can be declared."""
    try:
        DefusedXMLParser().feed(opening.lstrip())
    except DefusedXmlException as error:
        raise UserError(f"{file.path} declares XML entities, which are not read.") from error
    except ParseError as error:
        raise UserError(f"{file.path} is not valid XML: {error}.") from error
    return " ".join(f"{name}={address}" for name, address in dict(_NAMESPACE.findall(opening)).items())


def _records(text: str, tag: str, namespaces: str) -> list[Record]:
    def parsed(items: str) -> list[Record]:
        return [Record(_cells(item)) for item in fromstring(f"<_ {namespaces}>{items}</_>") if _name(item.tag) == tag]

    with suppress(ParseError):
        return parsed(text)
    records = []
    for item in re.split(rf"(?=<{tag}[\s>])", text)[1:]:
        try:
            records += parsed("".join(item.partition(f"</{tag}>")[:2]))
        except ParseError as error:
            salvaged = dict(reversed(_SIMPLE_ELEMENT.findall(item)))
            records.append(Record(salvaged, f"not valid XML ({str(error).partition(':')[0]})"))
    return records


def _cells(item: Element) -> dict[str, str]:
    """Merchant's own elements win over those of RSS and Atom. Nested ones, such as shipping, get dotted names."""
    general = {_name(name): value for name, value in item.attrib.items()}
    merchant: dict[str, str] = {}
    for child in item:
        cells, name = merchant if child.tag.startswith(_MERCHANT) else general, _name(child.tag)
        if len(child):
            for inner in child:
                cells.setdefault(f"{name}.{_name(inner.tag)}", inner.text or "")
        elif text := child.text or (child.get("rel", "alternate") == "alternate" and child.get("href")):
            cells[name] = cells[name] + BETWEEN_VALUES + text if name in cells else text
    return general | merchant


@lru_cache(maxsize=4096)
def _name(tag: str) -> str:
    return tag.rpartition("}")[2]
