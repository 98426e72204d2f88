"""Which field plays which role, by its name and by what it holds."""

import shlex
from typing import NoReturn

import numpy as np
import pyarrow.compute as pc

from nextclick.errors import UserError
from nextclick.logs import contents
from nextclick.logs.cells import as_text
from nextclick.logs.fields import Each, Field, Split, depth_of, read_paths, shared_lists
from nextclick.logs.layout import Layout
from nextclick.logs.lists import list_separator
from nextclick.logs.names import ROLES, Usual, column_option, plain, spelled_like, usual
from nextclick.logs.options import DEFAULT_GAP, NO_COLUMN, LogOptions, option_name
from nextclick.logs.sample import Sample
from nextclick.logs.times import DATE, TIME_OF_DAY

WHO = ("session", "visitor", "user")
_AMOUNTS = ("total", "price", "quantity")
_ITEM_LISTS = ("products", "items")
_UNIX_TIME = r"^1\d{9}(\d{3}){0,3}(\.\d+)?$"
_UNIX_TIME_OF_THE_NINETIES = r"^[6-9]\d{8}$"
_NEARLY_ALL = 0.9
_NOBODY = ("-1", "guest", "Guest", "anonymous", "Anonymous", "unknown", "00000000-0000-0000-0000-000000000000")


class NoItemColumn(UserError):
    """Later records may have one."""


class NoSuchColumn(UserError):
    """The option may be meant for another file."""

    role = ""


def choose_layout(source: str, sample: Sample, options: LogOptions) -> Layout:
    return _Choice(source, sample, options).make()


def _rank(name: str) -> int:
    found = usual(name)
    assert found
    return found.rank


class _Choice:
    def __init__(self, source: str, sample: Sample, options: LogOptions) -> None:
        self.source, self.sample, self.options = source, sample, options
        self.given = {role: name for role in ROLES if (name := column_option(role, options)) is not None}
        self.roles: dict[str, list[Field]] = {}
        self.has_item = np.ones(len(sample.table), bool)

    def make(self) -> Layout:
        for role, name in self.given.items():
            if name != NO_COLUMN:
                self.roles[role] = self._named(role, name)
        self._choose_items()
        for role in "session", "user", "time", "offset":
            if role not in self.given:
                self._choose_one(role)
        self._choose_visitor()
        self._pair_date_and_offset()
        self._choose_event()
        self._choose_order()
        self._choose_history()
        record_is_session = self._record_is_session()
        self._require_roles(record_is_session)
        self._choose_extras()
        all_are_purchases = not {"event", "order"} & {*self.roles, *self.given} and self._lists_order_lines()
        self._expect_other_item_fields()
        return Layout(
            roles={role: tuple(fields) for role, fields in self.roles.items()},
            shown=self._shown(),
            vendor=self.sample.vendor,
            record_is_session=record_is_session,
            all_are_purchases=all_are_purchases,
            joins_visitor=self._has_visitor_halves(),
            keeps_spelling=self._needs_spelling(),
            placeholders=self._placeholders(),
        )

    @property
    def _free(self) -> list[Field]:
        taken = {field.name for fields in self.roles.values() for field in fields}
        fields = dict.fromkeys([*self.sample.fields, *self.sample.expected])
        return [field for field in fields if field.name not in taken]

    def _usual(self, field: Field) -> Usual | None:
        aliases = self.sample.vendor.aliases if self.sample.vendor else {}
        return usual(aliases.get(plain(field.name), field.name))

    def _standing(self, field: Field) -> tuple[int, int]:
        found = self._usual(field)
        return found.rank if found else 0, field.name.count(".")

    def _usual_for(self, role: str) -> list[Field]:
        """The best name first."""
        ranked = [(found, field) for field in self._free if (found := self._usual(field)) and found.role == role]
        return [field for _, field in sorted(ranked, key=lambda pair: (self._standing(pair[1]), pair[0].place))]

    def _share(self, field: Field) -> float:
        """Of the records that have an item."""
        return float(self.sample.filled(field)[self.has_item].mean())

    def _named(self, role: str, wanted: str) -> list[Field]:
        fields = list(dict.fromkeys([*self.sample.fields, *self.sample.expected]))
        names = dict.fromkeys(field.name for field in fields)
        option = f"{option_name(role)}-column {wanted}"
        if wanted not in names and wanted.isdecimal() and 1 <= int(wanted) <= len(self.sample.fields):
            found = [self.sample.fields[int(wanted) - 1]]
        else:
            found = [field for field in fields if field.name in spelled_like(wanted, names)]
        if not found:
            error = NoSuchColumn(self._message(f"{option} matches no column."))
            error.role = role
            raise error
        found.sort(key=lambda field: field.name.count("."))
        if len({field.name for field in found if field.name.count(".") == found[0].name.count(".")}) > 1:
            self._stop(f"{option} matches several columns.")
        if found[0] not in self._free:
            self._stop(f"{option} names a column that another option names too.")
        return [field for field in found if field.name == found[0].name]

    def _choose_one(self, role: str) -> None:
        candidates = self._usual_for(role)
        if not candidates:
            return
        fullest = max(map(self._share, candidates))

        def demerits(field: Field) -> tuple:
            share = self._share(field)
            if role == "time":  # the time of each event in a list is better than that of the whole list
                depth = depth_of(shared_lists([field.path, self.roles["item"][0].path]))
                own = depth if self._standing(field)[0] <= _rank("time") else 0
                return share < _NEARLY_ALL * fullest, not contents.holds_times(self.sample, field), -own
            is_sparse = share == 0 if role == "user" else share < fullest / 2
            return is_sparse, contents.never_repeats(self.sample, field)

        best, *others = sorted(candidates, key=demerits)
        rivals = [
            field
            for field in others
            if (demerits(field), self._standing(field)) == (demerits(best), self._standing(best))
            and field.name != best.name
            and not self.sample.ids(field).equals(self.sample.ids(best))
        ]
        self._refuse_doubt(role, best, rivals)
        self.roles[role] = [best, *(field for field in others if field.name == best.name and role != "time")]

    def _refuse_doubt(self, role: str, best: Field, rivals: list[Field]) -> None:
        """In a vendor's export, the order of the usual names settles it."""
        if rivals and not self.sample.vendor:
            names = [field.name for field in self.sample.fields if field in (best, *rivals)]
            self._stop(f"the {role} column could be {' or '.join(names)}. Add --{role}-column {shlex.quote(names[0])}.")

    def _choose_items(self) -> None:
        """A view may keep its item in one field, and an order its items in another."""
        sample = self.sample
        candidates = self._usual_for("item")
        expected = [field for field in candidates if field in sample.expected]
        if "item" in self.given:
            chosen, expected = self.roles.get("item", []), []
            candidates = [field for field in self._free if chosen and field.leaf == chosen[0].leaf]
        else:
            chosen = self._best_item(candidates or self._usual_for("history"), bool(expected))
        if not chosen:
            raise NoItemColumn(
                self._message(
                    "no item column is recognised. Add --item-column with its name or position, "
                    "or --format sessions if each line is one session's items."
                )
            )
        self.has_item = sample.filled(chosen[0])
        for field in candidates:
            is_elsewhere = all(field.parent != other.parent for other in chosen)
            adds_items = (sample.filled(field) & ~self.has_item).any() or field.is_list != chosen[0].is_list
            is_surely_item = field.leaf == chosen[0].leaf or self._standing(field)[0] <= _rank("item")
            if field.name == chosen[0].name or (is_elsewhere and adds_items and is_surely_item):
                chosen = list(dict.fromkeys([*chosen, field]))
                self.has_item = self.has_item | sample.filled(field)
        chosen.sort(key=lambda field: field.is_list)  # an event's own item comes before the cart around it
        self.roles["item"] = [self._as_list(field) for field in dict.fromkeys([*chosen, *expected])]
        if not self.has_item.any():
            self.has_item = ~self.has_item

    def _best_item(self, candidates: list[Field], vendor_has_items: bool) -> list[Field]:
        sample = self.sample
        if vendor_has_items:
            candidates = [field for field in candidates if self._standing(field)[0] < _rank("page_id")]
        if not candidates:
            return []

        def demerits(field: Field) -> tuple:
            is_record_text = sample.mostly(field, r'^(\[\s*)?\{\s*"')
            return not sample.filled(field).any(), is_record_text, contents.never_repeats(sample, field)

        best, *others = sorted(candidates, key=demerits)
        rivals = [
            field
            for field in others
            if (demerits(field), self._standing(field)) == (demerits(best), self._standing(best))
            and field.name != best.name
            and (field.parent == best.parent or (sample.filled(field) & sample.filled(best)).any())
        ]
        self._refuse_doubt("item", best, rivals)
        return [best]

    def _as_list(self, field: Field) -> Field:
        if self.sample.mostly(field, r"""^(\[\s*)?\{\s*["'][^"']*["']\s*:"""):
            self._stop(
                f"column {field.name} holds records, not ids. Name a field inside it with --item-column; "
                "records in a cell must be written as JSON."
            )
        separator = None if field.is_list else list_separator(field.name, self.sample.ids(field))
        return self._split(field, separator) if separator else field

    def _split(self, field: Field, separator: str) -> Field:
        return self.sample.add(Field(field.name, (*field.path, Split(separator))))

    def _has_visitor_halves(self) -> bool:
        halves = self.sample.vendor.visitor_halves if self.sample.vendor else ()
        return bool(halves) and [field.name for field in self.roles.get("visitor", ())] == list(halves)

    def _choose_visitor(self) -> None:
        if "visitor" in self.given:
            return
        sample, halves = self.sample, self.sample.vendor.visitor_halves if self.sample.vendor else ()
        others = [fields[0] for role in ("session", "user") if (fields := self.roles.get(role))]
        found = [field for name in halves for field in sample.fields if field.name == name]
        if not found:
            found = [field for field in self._usual_for("visitor") if contents.may_be_visitors(sample, field, others)]
            found.sort(key=lambda field: self._share(field) == 0)
        has_guests = "user" in self.roles and self._share(self.roles["user"][0]) < 1 / 2
        if not found and has_guests and "user" not in self.given:
            found = [field for field in self._usual_for("user") if self._share(field) > _NEARLY_ALL][:1]
        if found:
            self.roles["visitor"] = found

    def _pair_date_and_offset(self) -> None:
        if "offset" in self.given or "time" not in self.roles:
            if "offset" not in self.given:
                self.roles.pop("offset", None)
            return
        time, dates = self.roles["time"][0], self._usual_for("time")
        clocks = [field for field in dates if self.sample.mostly(field, TIME_OF_DAY)]
        if "time" not in self.given and dates and self.sample.mostly(time, TIME_OF_DAY):
            self.roles |= {"time": dates[:1], "offset": [time]}
        elif (clocks and not self.sample.mostly(time, r"\d:\d\d|^\d{9}")) or (clocks and self._is_date(time)):
            self.roles["offset"] = clocks[:1]
        elif not self._is_date(time):
            self.roles.pop("offset", None)

    def _is_date(self, field: Field) -> bool:
        return plain(field.name).endswith("date")

    def _choose_event(self) -> None:
        """A column such as `type` may as well be about the product, so it has to hold known names."""
        if "event" in self.given:
            return
        sample, options = self.sample, self.options
        found: list[Field] = []
        for field in self._usual_for("event"):
            is_clearly_named = self._standing(field)[0] < _rank("type") and not found
            known = contents.share_of_event_names(sample, field, options)
            if (is_clearly_named and sample.filled(field).any()) or field in sample.expected or known >= 1 / 2:
                found.append(field)
        if not found and options.events:
            found = self._usual_for("event")[:1]
        found = found or [field for field in self._free if contents.holds_event_names(sample, field, options)][:1]
        if found:
            self.roles["event"] = found
        if labels := [field for field in self._usual_for("label") if contents.holds_flags(sample, field)]:
            self.roles["label"] = labels[:1]

    def _choose_order(self) -> None:
        """An order is a session where nothing else makes one. Without event types, it marks the purchases."""
        orders = [field for field in self._usual_for("order") if self._share(field) > 0][:1]
        if not orders:
            return
        cuts_by_gap = "session" in self.given or self.options.session_gap != DEFAULT_GAP
        if "session" not in self.roles and not cuts_by_gap and self._share(orders[0]) > _NEARLY_ALL:
            self.roles["session"] = orders
        if not {"event"} & {*self.roles, *self.given}:
            self.roles["order"] = orders

    def _choose_history(self) -> None:
        """Earlier items beside each row's item. Where a session has several rows, they only repeat those rows."""
        found = self._usual_for("history")[:1]
        owner = next((self.roles[role][0] for role in WHO if role in self.roles), None)
        if found and not self.roles["item"][0].is_list and not (owner and contents.repeats(self.sample, owner)):
            self.roles["history"] = [self._as_list(found[0])]
        # Lists of times or types may stand beside a list of items.
        if isinstance(step := self.roles["item"][0].path[-1], Split):
            for role in {"time", "event"} & self.roles.keys():
                first = self.roles[role][0]
                if not first.is_list and contents.is_list_beside(self.sample, first, self.roles["item"][0], step):
                    self.roles[role] = [self._split(first, step.separator)]

    def _record_is_session(self) -> bool:
        """A list of items is a session, unless it belongs to one event or its elements say whose they are."""
        if "session" in self.roles or ("session" in self.given and {"user", "visitor"} & self.roles.keys()):
            return False
        if "history" in self.roles:
            return True
        if not all(field.is_list for field in self.roles["item"]):
            return False
        is_one_event = "event" in self.roles and not self.roles["event"][0].is_list
        return not is_one_event and not any(self.roles[role][0].is_list for role in WHO if role in self.roles)

    def _require_roles(self, record_is_session: bool) -> None:
        if not record_is_session and not set(WHO) & self.roles.keys():
            self._stop("no session or user column is recognised. Add --session-column or --user-column.")
        if "offset" in self.roles and "time" not in self.roles:
            self._stop("--offset-column needs a column of dates. Add --time-column.")
        if "time" not in self.given and "time" not in self.roles:
            self._ask_about_unnamed_times()
        if not record_is_session and set(WHO) & {*self.roles, *self.given} == {"user"} and "user" not in self.given:
            self._ask_about_guests()
        for field in (field for fields in self.roles.values() for field in fields):
            if self.sample.table.column_names.count(field.column) > 1:
                self._stop(f"several columns are named {field.column!r}.")

    def _ask_about_unnamed_times(self) -> None:
        """Such a column may as well be a product's release date, and file order may as well be wrong."""
        for field in self._free:
            older = f"|{_UNIX_TIME_OF_THE_NINETIES}" if field.name.isdecimal() else ""
            if self.sample.mostly(field, f"{DATE}|{_UNIX_TIME}{older}"):
                self._stop(
                    f"column {field.name} seems to hold times. Add --time-column {shlex.quote(field.name)} to order "
                    "clicks by it, or --time-column none to keep file order."
                )

    def _ask_about_guests(self) -> None:
        user = self.roles["user"][0]
        if self._share(user) >= 1 / 2:
            return
        for field in self._free:
            is_full = self._share(field) > _NEARLY_ALL and not self._usual(field)
            if is_full and contents.groups_rows_like_visitors(self.sample, field, user, self.roles["item"][0]):
                self._stop(
                    f"{1 - self._share(user):.0%} of the first rows have no {user.name}, so each would be a session "
                    f"of one click. Add --visitor-column {shlex.quote(field.name)} if that column tells guests apart, "
                    "or --visitor-column none."
                )

    def _choose_extras(self) -> None:
        sample = self.sample
        if "value" not in self.given:
            for role in *_AMOUNTS, "value":
                if found := self._usual_for(role):
                    self.roles[role] = found
        elif found := self._usual_for("quantity"):
            self.roles["quantity"] = found
        if "event_id" not in self.given:
            owner = next((self.roles[role][0] for role in WHO if role in self.roles), None)
            if found := [field for field in self._usual_for("event_id") if contents.names_events(sample, field, owner)]:
                self.roles["event_id"] = found[:1]
        if found := self._usual_for("crawler"):
            self.roles["crawler"] = found
        if not self._may_have_purchases():
            for role in *_AMOUNTS, "value":
                self.roles.pop(role, None)

    def _may_have_purchases(self) -> bool:
        return bool({"event", "order"} & self.roles.keys()) or ("event" not in self.given and self._lists_order_lines())

    def _lists_order_lines(self) -> bool:
        has_value = self.given.get("value", NO_COLUMN) != NO_COLUMN
        return has_value or ("quantity" in self.roles and bool({"price", "total"} & self.roles.keys()))

    def _expect_other_item_fields(self) -> None:
        """JSON leaves out what an event lacks, so the first records may show no order, or nothing but orders."""
        first = self.roles["item"][0]
        in_json = (self.sample.is_json and first.path[0] != first.path[-1]) or contents.is_embedded(first)
        if not in_json or "event" not in self.roles or not isinstance(first.path[-1], str):
            return
        if not any(isinstance(step, Each) and step.key for step in first.path):
            self.roles["item"] += [field for field in self._item_fields_beside(first) if self._is_new(field)]
        for item in self.roles["item"] if "value" not in self.given else ():
            for role in "price", "quantity":
                name = f"{item.parent}.{role}".lstrip(".")
                if isinstance(item.path[-1], str) and self._is_new(field := Field(name, (*item.path[:-1], role))):
                    self.roles.setdefault(role, []).append(field)

    def _item_fields_beside(self, item: Field) -> list[Field]:
        if item.path[-3:-1] in [(name, Each()) for name in _ITEM_LISTS]:
            outer = f"{item.parent.rpartition('.')[0]}.{item.leaf}".lstrip(".")
            return [Field(outer, (*item.path[:-3], item.path[-1]))] if usual(item.leaf) else []
        return [
            Field(f"{item.parent}.{name}.{item.leaf}".lstrip("."), (*item.path[:-1], name, Each(), item.path[-1]))
            for name in _ITEM_LISTS
        ]

    def _is_new(self, field: Field) -> bool:
        known = [*self.sample.fields, *(other for fields in self.roles.values() for other in fields)]
        is_listed = field.is_list and any(other.parent == field.parent for other in self.sample.fields)
        return not is_listed and all(other.name.lower() != field.name.lower() for other in known)

    def _needs_spelling(self) -> bool:
        """Whether the fast JSON parser would change an id that is written as a number, such as 1.50 or 1e5."""
        fields = [field for role in ("item", *WHO) for field in self.roles.get(role, ()) if field in self.sample.fields]
        fields = [field for field in fields if self.sample.is_json or contents.is_embedded(field)]
        fields = [
            field
            for field in fields
            if pc.any(pc.match_substring_regex(self.sample.ids(field), r"^-?\d+[.eE]")).as_py()
        ]
        fast = read_paths(self.sample.table, [field.path for field in fields])
        return any(not as_text(fast[field.path].array).equals(as_text(self.sample.values[field].array)) for field in fields)

    def _placeholders(self) -> dict[str, tuple[str, ...]]:
        if "missing_ids" in self.options.model_fields_set:
            return {}
        found = dict.fromkeys(("user", "visitor"), _NOBODY) | {"session": ()}
        if "visitor" in self.roles:
            found["session"] = ("-1",)
        visit = next((self.roles[role][0] for role in ("visitor", "session") if role in self.roles), None)
        if visit and "user" in self.roles and contents.zero_is_nobody(self.sample, self.roles["user"][0], visit):
            found["user"] = (*_NOBODY, "0")
        return found

    def _shown(self) -> dict[str, str]:
        """Fields that are only expected stay out, and so do the empty ones of a role that has others."""
        shown = {}
        for role in dict.fromkeys([*ROLES, *self.roles]):
            fields = self.roles.get(role, [])
            filled = [field for field in fields if field in self.sample.values and self.sample.filled(field).any()]
            if named := filled or (fields[:1] if role not in _AMOUNTS else []):
                shown[role] = " or ".join(dict.fromkeys(field.name for field in named))
        return shown

    def _message(self, problem: str) -> str:
        return "\n".join([f"{self.source}: {problem}", "Its columns, with their first values:", *self.sample.listing()])

    def _stop(self, problem: str) -> NoReturn:
        raise UserError(self._message(problem))
