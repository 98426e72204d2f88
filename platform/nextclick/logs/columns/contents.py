"""Tests of what a field holds, on a source's first records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nextclick.logs.cells import share_matching
from nextclick.logs.columns.sample import Sample
from nextclick.logs.fields import Field, Split, take_step
from nextclick.logs.kinds import is_skipped, is_wrapper, kind_of, type_spelling
from nextclick.logs.options import LogOptions
from nextclick.logs.times import DATE, TIME_OF_DAY
from nextclick_models.clicks import Kind

TRUE, FALSE = r"(?i)^(1(\.0)?|t|true|yes)$", r"(?i)^(0(\.0)?|-1(\.0)?|f|false|no)$"
_ENOUGH_ROWS = 200  # to expect a repeat among ids that do repeat
_MOST_EVENT_TYPES = 50
_FAR_MORE = 5  # times


def repeats(sample: Sample, field: Field) -> bool:
    ids = sample.ids(field)
    return sample.distinct(field) < len(ids) - ids.null_count


def never_repeats(sample: Sample, field: Field) -> bool:
    """As the id of a row does not."""
    return sample.distinct(field) >= _ENOUGH_ROWS and not repeats(sample, field)


def holds_times(sample: Sample, field: Field) -> bool:
    return sample.mostly(field, rf"{DATE}|^[+-]?[\d.,]+([eE]\+?\d+)?$") or sample.mostly(field, TIME_OF_DAY)


def holds_flags(sample: Sample, field: Field) -> bool:
    true, false = (share_matching(sample.ids(field), pattern) for pattern in (TRUE, FALSE))
    return bool(true > 0 and false > 0 and np.isclose(true + false, 1))


def share_of_types(sample: Sample, field: Field, options: LogOptions) -> float:
    counts = pc.value_counts(sample.ids(field).drop_null()).to_pylist()
    named = [*(pair.rpartition("=")[0] for pair in options.event_kinds), *options.events]
    own = set(map(type_spelling, [*named, *(sample.vendor.kinds if sample.vendor else ())]))
    known = sum(
        count["counts"]
        for count in counts
        if kind_of(name := count["values"]) is not None
        or is_skipped(name)
        or is_wrapper(name)
        or type_spelling(name) in own
    )
    return known / max(1, sum(count["counts"] for count in counts))


def holds_types(sample: Sample, field: Field, options: LogOptions) -> bool:
    """Whatever the field is called. The names of pages, such as search and cart, have no view among them."""
    if not 1 < sample.distinct(field) <= _MOST_EVENT_TYPES or share_of_types(sample, field, options) < 0.9:
        return False
    names = sample.ids(field).unique().drop_null().to_pylist()
    return bool(options.event_kinds) or any(kind_of(name) == Kind.VIEW for name in names)


def may_be_visitors(sample: Sample, field: Field, others: list[Field]) -> bool:
    """Not a kind of device or a tenant, which has few values, and not an id for each request."""
    for other in others:
        if never_repeats(sample, field) and sample.distinct(other) < sample.filled(other).sum() / 2:
            return False
        both = _pairs(sample, field, other)
        if pc.count_distinct(both["second"]).as_py() > _ENOUGH_ROWS / 10 * pc.count_distinct(both["first"]).as_py():
            return False
    return True


def groups_rows_like_visitors(sample: Sample, field: Field, user: Field, item: Field) -> bool:
    """Its values repeat, but not often. Each has one user at most, and is not tied to one item."""
    distinct, rows = sample.distinct(field), sample.filled(field).sum()
    if not max(2, rows / _ENOUGH_ROWS) <= distinct < rows or sample.mostly(field, DATE):
        return False
    with_user, with_item = _pairs(sample, field, user), _pairs(sample, field, item)
    return len(with_user) <= 1.1 * pc.count_distinct(with_user["first"]).as_py() and len(with_item) > 1.1 * distinct


def names_events(sample: Sample, field: Field, owner: Field | None) -> bool:
    """A counter within each session, or the code of a type, recurs among strangers."""
    distinct, rows = sample.distinct(field), sample.filled(field).sum()
    if not distinct or (rows >= _ENOUGH_ROWS and distinct < rows / 20):
        return False
    if owner is None:
        return True
    both = _pairs(sample, field, owner)
    values, owners = (pc.count_distinct(both[name]).as_py() for name in ("first", "second"))
    is_an_owners_id = values == owners and distinct < rows
    return len(both) <= 1.01 * values and not is_an_owners_id


def zero_is_nobody(sample: Sample, user: Field, visit: Field | None) -> bool:
    """Some shops give guests the id 0. In other logs it is the first user's."""
    if visit:
        visitors = _pairs(sample, user, visit)["first"]
    else:  # each run of a user's rows stands for a visit
        visitors = pc.run_end_encode(sample.per_record(user)).values.drop_null()
    counted = pc.value_counts(visitors).to_pylist()
    visits = {count["values"]: count["counts"] for count in counted}
    of_zero = visits.pop("0", 0) + visits.pop("0.0", 0)
    return of_zero >= _FAR_MORE * max(visits.values(), default=of_zero + 1)


def is_list_beside(sample: Sample, field: Field, items: Field, split: Split) -> bool:
    elements, of_items = take_step(sample.values[field], split), sample.values[items]
    return len(elements.array) > len(sample.table) and np.array_equal(elements.ancestors(0), of_items.ancestors(0))


def _pairs(sample: Sample, first: Field, second: Field) -> pa.Table:
    """The distinct pairs of values that records have."""
    both = pa.table({"first": sample.per_record(first), "second": sample.per_record(second)}).drop_null()
    return both.group_by(["first", "second"], use_threads=False).aggregate([])
