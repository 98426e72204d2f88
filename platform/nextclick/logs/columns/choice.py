"""The roles that have been given out so far, and the fields that are left."""

import shlex
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from nextclick.errors import UserError
from nextclick.logs.columns.sample import Sample
from nextclick.logs.fields import Field
from nextclick.logs.names import ROLES, Usual, column_option, plain, spelled_like, usual
from nextclick.logs.options import NO_COLUMN, LogOptions, option_name

WHO = ("session", "visitor", "user")


class NoSuchColumn(UserError):
    """The option may be meant for another file."""

    role = ""


class Choice:
    def __init__(self, source: str, sample: Sample, options: LogOptions) -> None:
        self.source, self.sample, self.options = source, sample, options
        self.fields = list(dict.fromkeys([*sample.fields, *sample.expected]))
        self.given = {role: name for role in ROLES if (name := column_option(role, options)) is not None}
        self.has_item = np.ones(len(sample.table), bool)
        self.roles: dict[str, list[Field]] = {}
        for role, name in self.given.items():
            if name != NO_COLUMN:
                self.roles[role] = self._named(role, name)

    @property
    def free(self) -> list[Field]:
        taken = {field.name for fields in self.roles.values() for field in fields}
        return [field for field in self.fields if field.name not in taken]

    def first_of(self, *roles: str) -> Field | None:
        return next((self.roles[role][0] for role in roles if role in self.roles), None)

    def usual(self, field: Field) -> Usual | None:
        aliases = self.sample.vendor.aliases if self.sample.vendor else {}
        return usual(aliases.get(plain(field.name), field.name))

    def standing(self, field: Field) -> tuple[int, int]:
        """Lower is better: the rank of its name, then how deep it lies."""
        found = self.usual(field)
        return found.rank if found else 0, field.name.count(".")

    def outranks(self, field: Field, usual_name: str) -> bool:
        return self.standing(field)[0] < self.standing(Field(usual_name, ()))[0]

    def usual_for(self, role: str) -> list[Field]:
        """The free fields with one of the role's names, the best first."""
        places = {field: found.place for field in self.free if (found := self.usual(field)) and found.role == role}
        return sorted(places, key=lambda field: (self.standing(field), places[field]))

    def share(self, field: Field) -> float:
        """Of the records with an item, those that fill it."""
        return float(self.sample.filled(field)[self.has_item].mean())

    def best(
        self,
        role: str,
        candidates: list[Field],
        demerits: Callable[[Field], tuple],
        conflict: Callable[[Field, Field], bool],
    ) -> Field:
        """Stops where two are as good. In a vendor's export, the order of the usual names settles that."""
        marks = {field: (demerits(field), self.standing(field)) for field in candidates}
        best = min(candidates, key=marks.__getitem__)
        tied = [field for field in candidates if marks[field] == marks[best] and field.name != best.name]
        rivals = [field for field in tied if conflict(best, field)]
        if rivals and not self.sample.vendor:
            names = [field.name for field in self.fields if field in (best, *rivals)]
            self.stop(f"the {role} column could be {' or '.join(names)}. Add --{role}-column {shlex.quote(names[0])}.")
        return best

    def message(self, problem: str) -> str:
        return "\n".join([f"{self.source}: {problem}", "Its columns, with their first values:", *self.sample.listing()])

    def stop(self, problem: str) -> NoReturn:
        raise UserError(self.message(problem))

    def _named(self, role: str, wanted: str) -> list[Field]:
        names = dict.fromkeys(field.name for field in self.fields)
        option = f"{option_name(role)}-column {wanted}"
        if wanted not in names and wanted.isdecimal() and 1 <= int(wanted) <= len(self.sample.fields):
            found = [self.sample.fields[int(wanted) - 1]]
        else:
            matching = spelled_like(wanted, names)
            found = [field for field in self.fields if field.name in matching or field.path == (wanted,)]
        if not found:
            error = NoSuchColumn(self.message(f"{option} matches no column."))
            error.role = role
            raise error
        depth = min(field.name.count(".") for field in found)
        found = [field for field in found if field.name.count(".") == depth]
        if len({field.name for field in found}) > 1:
            self.stop(f"{option} matches several columns.")
        if found[0] not in self.free:
            self.stop(f"{option} names a column that another option names too.")
        return found
