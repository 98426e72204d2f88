"""Giving out the roles: who, when, what kind of event, and what was paid."""

import shlex

from nextclick.logs.cells import as_text, share_matching
from nextclick.logs.columns import contents, items
from nextclick.logs.columns.choice import WHO, Choice
from nextclick.logs.columns.sample import Sample
from nextclick.logs.fields import Field, depth_of, read_paths, shared_lists
from nextclick.logs.layout import Layout
from nextclick.logs.names import ROLES, plain
from nextclick.logs.options import DEFAULT_GAP, NO_COLUMN, LogOptions
from nextclick.logs.times import DATE, TIME_OF_DAY
from nextclick_models.clicks import Kind

_AMOUNTS = ("total", "price", "quantity")
_UNIX_TIME = r"^1\d{9}(\d{3}){0,3}(\.\d+)?$"
_UNIX_TIME_OF_THE_NINETIES = r"^[6-9]\d{8}$"
_HALF, _NEARLY_ALL = 0.5, 0.9
_NOBODY = ("-1", "guest", "Guest", "anonymous", "Anonymous", "unknown", "00000000-0000-0000-0000-000000000000")


def choose_layout(source: str, sample: Sample, options: LogOptions) -> Layout:
    choice = Choice(source, sample, options)
    items.choose_items(choice)
    for role in "session", "user", "time", "offset":
        _choose_one(choice, role)
    _choose_visitor(choice)
    _pair_date_and_offset(choice)
    _choose_event(choice)
    _choose_order(choice)
    items.choose_history(choice)
    items.split_lists_beside_items(choice)
    record_is_session = _record_is_session(choice)
    _require_roles(choice, record_is_session)
    items.ask_about_events_without_items(choice)
    all_are_purchases = _choose_amounts(choice)
    _choose_marks(choice)
    items.expect_other_items(choice)
    return Layout(
        roles={role: tuple(fields) for role, fields in choice.roles.items()},
        shown=_shown(choice),
        vendor=sample.vendor,
        record_is_session=record_is_session,
        kind=Kind.PURCHASE if all_are_purchases else Kind.VIEW,
        keeps_spelling=_needs_spelling(choice),
        placeholders=_placeholders(choice),
    )


def _choose_one(choice: Choice, role: str) -> None:
    sample, candidates = choice.sample, choice.usual_for(role)
    if role in choice.given or not candidates:
        return
    fullest = max(map(choice.share, candidates))

    def demerits(field: Field) -> tuple:
        share = choice.share(field)
        if role != "time":
            return share == 0 if role == "user" else share < _HALF * fullest, contents.never_repeats(sample, field)
        # The time of each event in a list is better than that of the whole list. A product's own date is not.
        depth = depth_of(shared_lists([field.path, choice.roles["item"][0].path]))
        own_depth = depth if choice.outranks(field, "created_at") else 0
        return share < _NEARLY_ALL * fullest, not contents.holds_times(sample, field), -own_depth

    best = choice.best(role, candidates, demerits, lambda one, other: not sample.ids(one).equals(sample.ids(other)))
    choice.roles[role] = [best, *(field for field in candidates if field.name == best.name and field != best)]


def _choose_visitor(choice: Choice) -> None:
    if "visitor" in choice.given:
        return
    sample, user = choice.sample, choice.first_of("user")
    halves = sample.vendor.visitor_halves if sample.vendor else ()
    found = [field for field in choice.free if field.name in halves]
    if not found:
        others = [field for field in (choice.first_of("session"), user) if field]
        found = [field for field in choice.usual_for("visitor") if contents.may_be_visitors(sample, field, others)]
        found.sort(key=lambda field: choice.share(field) == 0)
    if not found and user and choice.share(user) < _HALF and "user" not in choice.given:
        found = [field for field in choice.usual_for("user") if choice.share(field) > _NEARLY_ALL][:1]
    if found:
        choice.roles["visitor"] = found


def _pair_date_and_offset(choice: Choice) -> None:
    if "offset" in choice.given:
        return
    sample, time, others = choice.sample, choice.first_of("time"), choice.usual_for("time")
    clocks = [field for field in others if sample.mostly(field, TIME_OF_DAY)]
    if time and "time" not in choice.given and others and sample.mostly(time, TIME_OF_DAY):
        choice.roles |= {"time": others[:1], "offset": [time]}
    elif time and clocks and not sample.mostly(time, r"(0[1-9]|[1-9]\d?):\d\d|^\d{9}"):  # it has no time of day
        choice.roles["offset"] = clocks[:1]
    elif not (time and (sample.vendor or plain(time.name).endswith("date"))):
        choice.roles.pop("offset", None)


def _choose_event(choice: Choice) -> None:
    """A column such as `type` may as well be about the product, so it has to hold known names."""
    if "event" in choice.given:
        return
    sample, options = choice.sample, choice.options
    known = {field: contents.share_of_types(sample, field, options) for field in choice.usual_for("event")}
    found = [
        field
        for field, share in known.items()
        if share >= _HALF or field in sample.expected or (choice.outranks(field, "type") and sample.filled(field).any())
    ]
    found.sort(key=lambda field: (known[field] < _HALF, choice.share(field) < _HALF))
    if not found and (options.events or options.event_kinds):
        found = choice.usual_for("event")[:1]
    found = found or [field for field in choice.free if contents.holds_types(sample, field, options)][:1]
    if found:
        choice.roles["event"] = found
    if labels := [field for field in choice.usual_for("label") if contents.holds_flags(sample, field)]:
        choice.roles["label"] = labels[:1]
    if flags := choice.usual_for("impression"):
        choice.roles["impression"] = flags[:1]


def _choose_order(choice: Choice) -> None:
    """An order is a session where nothing else makes one. Without event types, it marks the purchases."""
    orders = [field for field in choice.usual_for("order") if choice.share(field) > 0][:1]
    # A tracker's order belongs to the visit that led to it.
    visitor = choice.first_of("visitor")
    is_tracked = visitor and choice.share(visitor) > _NEARLY_ALL and {"time", "event"} <= choice.roles.keys()
    cuts_by_gap = "session" in choice.given or choice.options.session_gap != DEFAULT_GAP or is_tracked
    if orders and "session" not in choice.roles and not cuts_by_gap and choice.share(orders[0]) > _NEARLY_ALL:
        choice.roles["session"] = orders
    if orders and not _has_types(choice):
        choice.roles["order"] = orders


def _has_types(choice: Choice) -> bool:
    return "event" in choice.roles or "event" in choice.given


def _record_is_session(choice: Choice) -> bool:
    """A list of items is a session, unless it belongs to one event or its elements say whose they are."""
    roles = choice.roles
    if "session" in roles or ("session" in choice.given and choice.first_of(*WHO)):
        return False
    if "history" in roles:
        return True
    is_one_event = "event" in roles and not roles["event"][0].lists
    has_owners_inside = any(roles[role][0].lists for role in WHO if role in roles)
    return all(field.lists for field in roles["item"]) and not is_one_event and not has_owners_inside


def _require_roles(choice: Choice, record_is_session: bool) -> None:
    roles, given = choice.roles, choice.given
    if not record_is_session and not choice.first_of(*WHO):
        choice.stop("no session or user column is recognised. Add --session-column or --user-column.")
    if "offset" in roles and "time" not in roles:
        choice.stop("--offset-column needs a column of dates. Add --time-column.")
    if "time" not in given and "time" not in roles:
        _ask_about_unnamed_times(choice)
    if not record_is_session and roles.keys() & WHO == {"user"} and not given.keys() & WHO:
        _ask_about_guests(choice, roles["user"][0])
    for field in (field for fields in roles.values() for field in fields):
        if choice.sample.table.column_names.count(field.column) > 1:
            choice.stop(f"several columns are named {field.column!r}.")


def _ask_about_unnamed_times(choice: Choice) -> None:
    """Such a column may as well be a product's release date, and file order may as well be wrong."""
    for field in choice.free:
        older = f"|{_UNIX_TIME_OF_THE_NINETIES}" if field.name.isdecimal() else ""
        if choice.sample.mostly(field, f"{DATE}|{_UNIX_TIME}{older}"):
            choice.stop(
                f"column {field.name} seems to hold times. Add --time-column {shlex.quote(field.name)} to order "
                "clicks by it, or --time-column none to keep file order."
            )


def _ask_about_guests(choice: Choice, user: Field) -> None:
    if choice.share(user) >= _HALF:
        return
    for field in choice.free:
        is_full = choice.share(field) > _NEARLY_ALL and not choice.usual(field)
        if is_full and contents.groups_rows_like_visitors(choice.sample, field, user, choice.roles["item"][0]):
            choice.stop(
                f"{1 - choice.share(user):.0%} of the first rows have no {user.name}, so each would be a session of "
                f"one click. Add --visitor-column {shlex.quote(field.name)} if that column tells guests apart, "
                "or --visitor-column none."
            )


def _choose_amounts(choice: Choice) -> bool:
    """Returns whether the rows are order lines: they have no types, but a quantity and a price."""
    wanted = ("quantity",) if "value" in choice.given else (*_AMOUNTS, "value")
    found = {role: fields for role in wanted if (fields := choice.usual_for(role))}
    has_value = choice.given.get("value", NO_COLUMN) != NO_COLUMN
    is_priced = has_value or ("quantity" in found and bool(found.keys() & {"price", "total"}))
    are_order_lines = is_priced and not _has_types(choice) and "order" not in choice.roles
    if are_order_lines or choice.first_of("event", "order"):
        choice.roles |= found
    return are_order_lines


def _choose_marks(choice: Choice) -> None:
    """What cleaning goes by."""
    owner = choice.first_of(*WHO)
    ids = [field for field in choice.usual_for("event_id") if contents.names_events(choice.sample, field, owner)]
    if ids and "event_id" not in choice.given:
        choice.roles["event_id"] = ids[:1]
    if agents := choice.usual_for("crawler"):
        choice.roles["crawler"] = agents


def _needs_spelling(choice: Choice) -> bool:
    """Whether the fast JSON parsers would change an id that is written as a number, such as 1.50 or 1e5."""
    sample = choice.sample
    ids = [field for role in ("item", *WHO) for field in choice.roles.get(role, ()) if field in sample.fields]
    ids = [field for field in ids if sample.is_in_json(field) and share_matching(sample.ids(field), r"^-?\d+[.eE]")]
    fast = read_paths(sample.table, [field.path for field in ids])
    return any(not as_text(fast[field.path].array).equals(as_text(sample.values[field].array)) for field in ids)


def _placeholders(choice: Choice) -> dict[str, tuple[str, ...]]:
    if choice.options.missing_ids != LogOptions().missing_ids:
        return {}
    user, visit = choice.first_of("user"), choice.first_of("visitor", "session")
    zero = ("0",) if user and contents.zero_is_nobody(choice.sample, user, visit) else ()
    return {"user": _NOBODY + zero, "visitor": _NOBODY, "session": ("-1",) if "visitor" in choice.roles else ()}


def _shown(choice: Choice) -> dict[str, str]:
    """Fields that are only expected stay out, and so do the empty ones of a role that has others."""
    sample, shown = choice.sample, {}
    for role in dict.fromkeys([*ROLES, *choice.roles]):
        fields = choice.roles.get(role, [])
        filled = [field for field in fields if field in sample.values and sample.filled(field).any()]
        if named := filled or (fields[:1] if role not in _AMOUNTS else []):
            shown[role] = " or ".join(dict.fromkeys(field.name for field in named))
    return shown
