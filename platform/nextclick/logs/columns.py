"""Which column plays which role."""

import shlex
from typing import NoReturn

import pyarrow as pa

from nextclick.errors import UserError
from nextclick.logs.cells import as_text, share_matching
from nextclick.logs.names import ROLES, column_option, plain, spelled_like, usual_for
from nextclick.logs.options import DEFAULT_GAP, NO_COLUMN, LogOptions
from nextclick.logs.times import DATE, TIME_OF_DAY

Columns = dict[str, str]  # role -> name

_UNIX_TIME = r"^1\d{9}(\d{3}){0,3}(\.\d+)?$"


def choose_columns(source: str, sample: pa.Table, options: LogOptions) -> Columns:
    return _Choice(source, sample, options).make()


class _Choice:
    def __init__(self, source: str, sample: pa.Table, options: LogOptions) -> None:
        self.source, self.sample, self.options = source, sample, options
        self.columns: Columns = {}

    def make(self) -> Columns:
        given = {role: name for role in ROLES if (name := column_option(role, self.options)) is not None}
        for role, name in given.items():
            if name != NO_COLUMN:
                self.columns[role] = self._given(role, name)
        for role in ROLES:
            if role not in given:
                self._recognise(role)
        if "offset" not in given:
            self._pair_date_and_offset(may_move_time="time" not in given)
        self._require_roles()
        if "time" not in given and "time" not in self.columns:
            self._ask_about_unnamed_times()
        for name in self.columns.values():
            if self.sample.column_names.count(name) > 1 or pa.types.is_nested(self.sample[name].type):
                self._stop(f"column {name!r} does not hold one plain value a row.")
        return self.columns

    @property
    def _free(self) -> list[str]:
        return [name for name in self.sample.column_names if name not in self.columns.values()]

    def _given(self, role: str, wanted: str) -> str:
        names = self.sample.column_names
        if wanted not in names and wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            found = [names[int(wanted) - 1]]
        else:
            found = spelled_like(wanted, names)
        if len(found) != 1:
            self._stop(f"--{role}-column {wanted} matches {'several columns' if found else 'no column'}.")
        if found[0] not in self._free:
            self._stop(f"--{role}-column {wanted} names a column that another option names too.")
        return found[0]

    def _recognise(self, role: str) -> None:
        found = usual_for(role, self._free)
        if len(found) == 1:
            self.columns[role] = found[0]
        elif found and (role != "event" or self.options.events):
            self._stop(f"the {role} column could be {' or '.join(found)}. Add --{role}-column {shlex.quote(found[0])}.")

    def _pair_date_and_offset(self, may_move_time: bool) -> None:
        time = self.columns.get("time")
        dates = usual_for("time", self._free)
        if time and may_move_time and len(dates) == 1 and self._mostly(time, TIME_OF_DAY):
            self.columns |= {"time": dates[0], "offset": time}
        elif time and len(dates) == 1 and self._mostly(dates[0], TIME_OF_DAY):
            self.columns["offset"] = dates[0]
        elif "offset" in self.columns and not (time and plain(time).endswith("date")):
            del self.columns["offset"]

    def _require_roles(self) -> None:
        if "item" not in self.columns:
            self._stop(
                "no item column is recognised. Add --item-column with its name or position, "
                "or --format sessions if each line is one session's items."
            )
        if not {"session", "user"} & self.columns.keys():
            self._stop("no session or user column is recognised. Add --session-column or --user-column.")
        if self.options.events and "event" not in self.columns:
            self._stop("--events needs a column of event types. Add --event-column.")
        if "offset" in self.columns and "time" not in self.columns:
            self._stop("--offset-column needs a column of dates. Add --time-column.")
        if self.options.session_gap != DEFAULT_GAP:
            if "session" in self.columns:
                self._stop(
                    f"--session-gap has no effect while sessions come from {self.columns['session']!r}. Add "
                    "--session-column none to cut each user's clicks by the gap, or name that column as --user-column."
                )
            if "time" not in self.columns:
                self._stop("--session-gap needs times. Add --time-column.")

    def _ask_about_unnamed_times(self) -> None:
        """Such a column may as well be a product's release date, and file order may as well be wrong."""
        for name in self._free:
            if self._mostly(name, f"{DATE}|{_UNIX_TIME}"):
                self._stop(
                    f"column {name} seems to hold times. Add --time-column {shlex.quote(name)} to order clicks by it, "
                    "or --time-column none to keep file order."
                )

    def _mostly(self, name: str, pattern: str) -> bool:
        return share_matching(self._text(self.sample.column_names.index(name)), pattern) > 0.5

    def _text(self, position: int) -> pa.Array:
        try:
            return as_text(self.sample.column(position)[:1000])
        except pa.ArrowException:  # lists and raw bytes
            return pa.array([], pa.string())

    def _stop(self, problem: str) -> NoReturn:
        listed = []
        for position, name in enumerate(self.sample.column_names[:50]):
            values = ", ".join(value[:30] for value in self._text(position).drop_null()[:3].to_pylist())
            label = "" if name == str(position + 1) else f"{name[:60]}: "
            listed.append(f"  {position + 1}. {label}{values}")
        raise UserError("\n".join([f"{self.source}: {problem}", "Its columns, with their first values:", *listed]))
