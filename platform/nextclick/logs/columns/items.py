"""The fields that hold items. A view may keep its item in one, and an order its items in another."""

import shlex

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs.cells import as_mask
from nextclick.logs.columns import contents
from nextclick.logs.columns.choice import WHO, Choice
from nextclick.logs.columns.lists import list_separator
from nextclick.logs.fields import Each, Field, Split, is_looked_up
from nextclick.logs.kinds import needs_item
from nextclick.logs.names import usual

_ITEM_LISTS = ("products", "items")
_FEW_EVENTS = 3
_RECORD = r"""^(\[\s*)?\{\s*["'][^"']*["']\s*:"""


class NoItemColumn(UserError):
    """Later records may have one."""


def choose_items(choice: Choice) -> None:
    sample = choice.sample
    candidates = choice.usual_for("item")
    expected = [field for field in candidates if field in sample.expected]
    if "item" in choice.given:
        chosen, expected = choice.roles.get("item", []), []
        candidates = [field for field in choice.free if chosen and field.leaf == chosen[0].leaf]
    else:
        chosen = _best(choice, candidates or choice.usual_for("history"), expected)
    if not chosen:
        advice = (
            "Add --item-column with its name or position, or --format sessions if each line is one session's items."
        )
        raise NoItemColumn(choice.message(f"no item column is recognised. {advice}"))
    first, has_item = chosen[0], sample.filled(chosen[0])
    # Where an event has both a SKU and a product id, the one that the other events have is taken.
    for field in sorted(candidates, key=lambda field: field.leaf != first.leaf):
        is_elsewhere = all(field.parent != other.parent for other in chosen)
        is_surely_item = field.leaf == first.leaf or choice.outranks(field, "shop_item_id")
        is_other_form = field.lists != first.lists and (field.leaf == first.leaf or not _has_twin(field, chosen))
        adds_items = (sample.filled(field) & ~has_item).any() or is_other_form
        if field.name == first.name or (is_elsewhere and is_surely_item and adds_items and _holds_ids(choice, field)):
            chosen.append(field)
            has_item = has_item | sample.filled(field)
    chosen.sort(key=lambda field: field.lists)  # an event's own item comes before the cart around it
    choice.roles["item"] = [_as_list(choice, field) for field in dict.fromkeys([*chosen, *expected])]
    if has_item.any():
        choice.has_item = has_item


def choose_history(choice: Choice) -> None:
    """Earlier items beside each row's item. Where a session has several rows, they only repeat those rows."""
    found, owner = choice.usual_for("history"), choice.first_of(*WHO)
    if found and not choice.roles["item"][0].lists and not (owner and contents.repeats(choice.sample, owner)):
        choice.roles["history"] = [_as_list(choice, found[0])]


def split_lists_beside_items(choice: Choice) -> None:
    """A cell of items may have their times or types in another cell."""
    items = choice.roles["item"][0]
    for role in "time", "event":
        field, step = choice.first_of(role), items.path[-1]
        if field and isinstance(step, Split) and contents.is_list_beside(choice.sample, field, items, step):
            choice.roles[role] = [choice.sample.add(Field(field.name, (*field.path, step)))]


def expect_other_items(choice: Choice) -> None:
    """JSON leaves out what an event lacks, so the first records may show no order, or nothing but orders."""
    first, roles = choice.roles["item"][0], choice.roles
    if "event" not in roles or not choice.sample.is_in_json(first) or not isinstance(first.path[-1], str):
        return
    if not is_looked_up(first.path):
        roles["item"] += [field for field in _beside(first) if _is_new(choice, field)]
    if "value" in choice.given:
        return
    for item in roles["item"]:
        if item.path[1:] and isinstance(item.path[-1], str):
            for role in "price", "quantity":
                if _is_new(choice, field := Field(_dotted(item.parent, role), (*item.path[:-1], role))):
                    roles.setdefault(role, []).append(field)


def ask_about_events_without_items(choice: Choice) -> None:
    """A tracker drops an item now and then. Where it seems to drop most, they are in another field."""
    sample, items = choice.sample, choice.roles["item"]
    if "item" in choice.given or not (sample.vendor or sample.is_json):
        return
    lacks_item = ~np.any([sample.filled(field) for field in items], axis=0)
    for field in choice.roles.get("event", ()):
        types = sample.per_record(field)
        names = [name for name in types.unique().drop_null().to_pylist() if needs_item(name)]
        about_products = as_mask(pc.is_in(types, pa.array(names, pa.string())))
        if (lacking := (about_products & lacks_item).sum()) > max(_FEW_EVENTS, about_products.sum() / 2):
            choice.stop(
                f"{lacking:,} of the first {about_products.sum():,} events such as {names[0]} have no "
                f"{items[0].name}. Add --item-column with the field that has their items, or "
                f"--item-column {shlex.quote(items[0].name)} to go on without them."
            )


def _best(choice: Choice, candidates: list[Field], expected: list[Field]) -> list[Field]:
    sample = choice.sample
    if expected:
        candidates = [field for field in candidates if choice.outranks(field, "page_id")]
    if sample.is_json:
        candidates = [field for field in candidates if sample.filled(field).any() or field in expected]

    def demerits(field: Field) -> tuple:
        is_empty = not sample.filled(field).any()
        is_narrower = any(_is_narrower(choice, field, other, candidates) for other in candidates)
        return sample.mostly(field, _RECORD), is_empty, contents.never_repeats(sample, field), is_narrower

    def conflict(one: Field, other: Field) -> bool:
        return one.parent == other.parent or bool((sample.filled(one) & sample.filled(other)).any())

    return [choice.best("item", candidates, demerits, conflict)] if candidates else []


def _is_narrower(choice: Choice, field: Field, other: Field, candidates: list[Field]) -> bool:
    """Whether the id beside it is also in events that have no other, as where an order lists only SKUs."""
    if other.parent != field.parent or other.leaf == field.leaf or not choice.outranks(other, "item"):
        return False
    filled = choice.sample.filled
    own, others = (
        np.any([filled(one) for one in candidates if one.leaf == leaf], axis=0) for leaf in (field.leaf, other.leaf)
    )
    return bool((others & ~own & ~filled(other)).any() and not (own & ~others).any())


def _has_twin(field: Field, chosen: list[Field]) -> bool:
    """Whether another id of the same list's elements is chosen."""
    return bool(field.lists) and any(other.lists == field.lists for other in chosen)


def _holds_ids(choice: Choice, field: Field) -> bool:
    return bool(choice.sample.filled(field).any()) and not choice.sample.mostly(field, _RECORD)


def _as_list(choice: Choice, field: Field) -> Field:
    if choice.sample.mostly(field, _RECORD):
        choice.stop(
            f"column {field.name} holds records, not ids. Name a field inside it with --item-column; "
            "records in a cell must be written as JSON."
        )
    is_element = not isinstance(field.path[-1], str)
    separator = None if is_element else list_separator(field.name, choice.sample.ids(field))
    return choice.sample.add(Field(field.name, (*field.path, Split(separator)))) if separator else field


def _beside(item: Field) -> list[Field]:
    """For one item, the usual lists beside it. For such a list, the one item."""
    key = item.path[-1]
    if item.path[-3:-1] in [(name, Each()) for name in _ITEM_LISTS]:
        outer = Field(_dotted(item.parent.rpartition(".")[0], item.leaf), (*item.path[:-3], key))
        return [outer] if usual(item.leaf) and item.path[:-3] else []
    return [Field(_dotted(item.parent, name, item.leaf), (*item.path[:-1], name, Each(), key)) for name in _ITEM_LISTS]


def _is_new(choice: Choice, field: Field) -> bool:
    known = [*choice.sample.fields, *(other for fields in choice.roles.values() for other in fields)]
    is_in_known_list = field.lists and any(other.parent == field.parent for other in choice.sample.fields)
    return not is_in_known_list and all(other.name.lower() != field.name.lower() for other in known)


def _dotted(*names: str) -> str:
    return ".".join(filter(None, names))
