"""What was paid for each item of an order."""

import numpy as np
from numpy.typing import NDArray

from nextclick.logs.cells import as_amounts
from nextclick.logs.fields import Field
from nextclick.logs.layout import EventRows, Layout

Amounts = NDArray[np.float64]
_DECIMALS = 6  # so that 6 times 2.55 is 15.3


def line_values(rows: EventRows, layout: Layout) -> Amounts:
    """A line's own total, else its price times its quantity, else an equal share of its event's value."""
    quantities = np.nan_to_num(line_amounts(rows, layout, "quantity"), nan=1)
    values = _first_known(line_amounts(rows, layout, "total"), line_amounts(rows, layout, "price") * quantities)
    for field in layout.roles.get("value", ()):
        _, event, lines = np.unique(rows.places(field.path), return_inverse=True, return_counts=True)
        values = _first_known(values, as_amounts(rows.cells(field)) / lines[event])
    return values.round(_DECIMALS)


def line_amounts(rows: EventRows, layout: Layout, role: str) -> Amounts:
    amounts = np.full(len(rows), np.nan)
    for item in layout.roles["item"]:
        fields = [field for field in layout.roles.get(role, ()) if _describes(field, item)]
        if fields and (own := rows.comes_from(item)).any():
            for field in sorted(fields, key=lambda field: field.parent != item.parent):
                amounts[own] = _first_known(amounts[own], as_amounts(rows.where(own).cells(field)))
    return amounts


def _describes(field: Field, item: Field) -> bool:
    """The price beside a list of items is that of the whole order."""
    return field.lists == item.lists and (field.parent == item.parent or not field.lists or not field.parent)


def _first_known(preferred: Amounts, other: Amounts) -> Amounts:
    return np.where(np.isnan(preferred), other, preferred)
