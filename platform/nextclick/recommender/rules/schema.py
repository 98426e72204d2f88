"""The rules that a request or a placement may have, and their limits. They are data, and nothing evaluates them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, Discriminator, Field, GetPydanticSchema, Tag, ValidationError, model_validator
from pydantic_core import core_schema

from nextclick.errors import UserError, steps_to
from nextclick.recommender.vocabulary import MAX_ID_LENGTH, JsonId

MAX_CONDITIONS = 20  # in one `where`
MAX_VALUES = 1_000  # in all the conditions of a request together
MAX_BOOSTS = 20
MAX_BOOST = 10
MAX_PINS = 100
MAX_CAPS = 5
MAX_FIELDS = 50
MAX_DEPTH = 10_000  # paging ends here, and so does the search for items that fit under the caps
MAX_NAME_LENGTH = 200


class _Part(BaseModel, frozen=True, extra="forbid", strict=True, allow_inf_nan=False):
    pass


def _shape(value: object) -> str | None:
    """Picks one member of a union, so that an error speaks of that member alone."""
    if isinstance(value, Mapping | BaseModel):
        return "(object)"
    if isinstance(value, str | int | float) or getattr(value, "ndim", None) == 0:
        return "(value)"
    return None if value is None else "(list)"


def _by_shape(message: str) -> Discriminator:
    return Discriminator(_shape, custom_error_type="shape", custom_error_message=message)


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
_VALUE = core_schema.union_schema(
    [
        core_schema.str_schema(max_length=MAX_ID_LENGTH),
        core_schema.bool_schema(),
        core_schema.int_schema(),
        core_schema.float_schema(allow_inf_nan=False),
    ],
    custom_error_type="value",
    custom_error_message=f"A value is a number, true, false, or text of up to {MAX_ID_LENGTH} characters",
)
Value = Annotated[str | bool | int | float, GetPydanticSchema(lambda *_: _VALUE)]
_One = Annotated[Value, Tag("(value)")]
_Several = Annotated[list[Value], Field(max_length=MAX_VALUES, fail_fast=True), Tag("(list)")]
Place = Annotated[int, Field(ge=1, le=MAX_DEPTH)]


class Limits(_Part, serialize_by_alias=True):
    """Both bounds are included. An item without a value is outside any bounds, and passes `not`."""

    min: Value | None = None
    max: Value | None = None
    not_: Annotated[_One | _Several, _by_shape("Give a value, or a list of values")] | None = Field(None, alias="not")

    @model_validator(mode="before")
    @classmethod
    def _name_the_limits(cls, given: object) -> object:
        if isinstance(given, Mapping) and (unknown := given.keys() - {"min", "max", "not"}):
            raise ValueError(f"A condition takes min, max and not. There is no {min(map(str, unknown)):.60}")
        return given


Condition = Annotated[
    _One | _Several | Annotated[Limits, Tag("(object)")],
    _by_shape("A condition is a value, a list of values, or an object with min, max or not"),
]
Where = Annotated[dict[Name, Condition], Field(max_length=MAX_CONDITIONS)]
Pins = Annotated[
    Annotated[list[JsonId], Field(max_length=MAX_PINS, fail_fast=True), Tag("(list)")]
    | Annotated[dict[str, Place], Field(max_length=MAX_PINS), Tag("(object)")],
    _by_shape("Give a list of ids, or an object from ids to places"),
]


class Clause(NamedTuple):
    """One test of one field. Its values are text, which the field reads in its own way."""

    field: str
    values: tuple[str, ...] | None = None
    min: str | None = None
    max: str | None = None
    negated: bool = False


Clauses = tuple[Clause, ...]  # all must hold


class Boost(_Part):
    where: Where
    by: float = Field(ge=1 / MAX_BOOST, le=MAX_BOOST, description="An item's place is divided by this")

    @cached_property
    def clauses(self) -> Clauses:
        return clauses_of(self.where)


class Rules(_Part):
    where: Where = Field(
        default_factory=dict, description="Conditions on catalogue fields, all of which an item must meet"
    )
    boost: list[Boost] = Field(
        default_factory=list, max_length=MAX_BOOSTS, fail_fast=True, description="Move some items up or down"
    )
    pin: Pins = Field(default_factory=list, description="Items that come first, or each item's place from 1")
    max_per: dict[Name, Place] = Field(
        default_factory=dict, max_length=MAX_CAPS, description="At most this many items with the same value of a field"
    )
    one_variant: bool | None = Field(None, description="Of each product. Default: true, except for next-click")
    offset: int = Field(0, ge=0, lt=MAX_DEPTH, description="Skip this many items, for paging")
    why: bool = Field(False, description="Say why each item is in the list")
    fields: list[Name] = Field(
        default_factory=list, max_length=MAX_FIELDS, fail_fast=True, description="Catalogue fields to return"
    )

    @model_validator(mode="after")
    def _limit_the_values(self) -> Self:
        if (self.where or self.boost) and self.value_count > MAX_VALUES:
            raise ValueError(f"The conditions have {self.value_count:,} values in all. The limit is {MAX_VALUES:,}")
        return self

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """From Python's keywords or a file's text, whose types are looser than JSON's."""
        try:
            return cls.model_validate(dict(given), strict=False)
        except ValidationError as error:
            raise UserError("; ".join(dict.fromkeys(map(_problem, error.errors()[:3])))) from None

    @cached_property
    def clauses(self) -> Clauses:
        return clauses_of(self.where)

    @property
    def change_the_list(self) -> bool:
        """Beyond its variants, whose default depends on the scenario."""
        return bool(self.where or self.boost or self.pin or self.max_per or self.offset)

    @property
    def all_clauses(self) -> list[Clause]:
        """Those of the boosts too."""
        return [*self.clauses, *(clause for boost in self.boost for clause in boost.clauses)]

    @property
    def value_count(self) -> int:
        return sum(len(clause.values or ()) or 1 for clause in self.all_clauses)

    @property
    def places(self) -> dict[str, int]:
        """Each pinned item's place, from 1. Items with the same place follow one another, so a list leaves no gap."""
        return self.pin if isinstance(self.pin, dict) else dict.fromkeys(self.pin, 1)

    def named_fields(self) -> set[str]:
        """Every catalogue field that these rules read or return."""
        return {*(clause.field for clause in self.all_clauses), *self.max_per, *self.fields}


RULE_NAMES = frozenset(Rules.model_fields)
NO_RULES = Rules()


def clauses_of(where: Where) -> Clauses:
    clauses = []
    for field, condition in where.items():
        if not isinstance(condition, Limits):
            clauses.append(Clause(field, _texts(condition)))
            continue
        low, high = (None if bound is None else _text(bound) for bound in (condition.min, condition.max))
        if low is not None or high is not None:
            clauses.append(Clause(field, min=low, max=high))
        if condition.not_ is not None:
            clauses.append(Clause(field, _texts(condition.not_), negated=True))
    return tuple(clauses)


def _texts(values: Value | list[Value]) -> tuple[str, ...]:
    return tuple(map(_text, values if isinstance(values, list) else [values]))


def _text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _problem(problem: Mapping[str, Any]) -> str:
    path = ".".join(steps_to(problem["loc"]))
    if problem["type"] == "extra_forbidden":
        return f"There is no option {path}"
    return ": ".join(filter(None, [path, problem["msg"].removeprefix("Value error, ")]))
