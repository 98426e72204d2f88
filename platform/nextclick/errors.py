"""The error that a user can mend."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

Options = TypeVar("Options", bound=BaseModel)


class UserError(ValueError):
    """Bad input or options. The message names the cause; commands print it alone and exit with status 2."""

    @classmethod
    def of(cls, error: ValidationError) -> "UserError":
        problems = (": ".join([*map(str, problem["loc"]), problem["msg"]]) for problem in error.errors())
        return cls("; ".join(problems))


def parsed(kind: type[Options], values: Mapping[str, object]) -> Options:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UserError.of(error) from error
